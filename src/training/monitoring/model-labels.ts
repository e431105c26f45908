import type { Quality } from '../../learning/evaluation/window.js';
import type { ModelStanding } from '../../parameter-server/model-set.js';
import { championIn, standingsIn } from '../../parameter-server/model-set.js';
import type { PipelineView } from './view.js';
import { clusterQuality } from './view.js';

/** Returns the `model` label for figures that exist only for the champion. */
export const championName = (view: PipelineView): string => championIn(view.shardStatuses()) ?? view.name;

/** Returns each model's quality with its metric labels. The `role` label appears only if there are several models. */
export function labelledQualities(view: PipelineView): [labels: Record<string, string>, quality?: Partial<Quality>][] {
  const standings = standingsIn(view.shardStatuses());
  const roleOf = (isChampion: boolean): object =>
    standings.length > 1 ? { role: isChampion ? 'champion' : 'challenger' } : {};
  const champion = { model: championName(view), ...roleOf(true) };
  return [
    [{ ...champion, scope: 'process' }, view.totals.quality()],
    [{ ...champion, scope: 'cluster' }, clusterQuality(view)],
    ...standings
      .filter((standing) => !standing.champion)
      .map((standing): [Record<string, string>, ModelStanding] => [
        { model: standing.name, ...roleOf(false), scope: 'cluster' },
        standing,
      ]),
  ];
}
