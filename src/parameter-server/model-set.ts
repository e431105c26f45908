import { isDeepStrictEqual } from 'node:util';
import { quote, usageError } from '../base/errors.js';
import { suggest } from '../base/suggest.js';
import type { Difference } from '../learning/evaluation/comparison.js';
import type { Quality } from '../learning/evaluation/window.js';
import type { ChampionState, ModelEntry, Settings, Status } from './rpc/generated/shard.js';

/* The models of a pipeline, as its shards' settings and statuses tell of them. */

export const FIRST_CHAMPION: ChampionState = { champion: 0, term: 0 };

const plain = (message: unknown): unknown => JSON.parse(JSON.stringify(message ?? null));

/** A message that was decoded has fields that are there and undefined, and one from a checkpoint has none. */
export const isSame = (a: unknown, b: unknown): boolean => isDeepStrictEqual(plain(a), plain(b));

export const learnsAlike = (a: ModelEntry | undefined, b: ModelEntry): boolean =>
  a?.spec === b.spec && isSame(a.optimizer, b.optimizer);

/** The pipeline's own model first. Without a lineup it is the only one, and has the pipeline's name. */
export const modelEntriesOf = ({ lineup, model, spec, optimizer }: Settings): ModelEntry[] =>
  lineup?.entrants ?? [{ id: 0, name: model, type: '', spec, optimizer, generation: 0, before: [] }];

export const revisionOf = (settings: Settings | undefined): number => settings?.lineup?.revision ?? 0;

/** Of what several shards hold, the first with the newest lineup. */
export const newestSettings = (all: (Settings | undefined)[]): Settings | undefined =>
  all.reduce((best, other) => (!best || revisionOf(other) > revisionOf(best) ? other : best), undefined);

/** A shard that has restarted may have missed a promotion. */
export const latestChampion = (reigns: (ChampionState | undefined)[]): ChampionState =>
  reigns.reduce<ChampionState>((best, other) => (other && other.term > best.term ? other : best), FIRST_CHAMPION);

export const championStateIn = (statuses: (Status | undefined)[]): ChampionState =>
  latestChampion(statuses.map((status) => status?.contest?.reign));

export function championOf(settings: Settings, { champion }: ChampionState): ModelEntry {
  const entrants = modelEntriesOf(settings);
  return entrants.find(({ id }) => id === champion) ?? entrants[0];
}

export const unknownModel = (name: string, known: string[]): string =>
  `There is no model ${quote(name)}. ${suggest(name, known)}`;

/** The model of that name, or without one the champion. */
export function modelEntryNamed(settings: Settings, reign: ChampionState, name: string | undefined): ModelEntry {
  if (name === undefined) return championOf(settings, reign);
  const entrants = modelEntriesOf(settings);
  const found = entrants.find((entrant) => entrant.name === name);
  if (found) return found;
  const known = entrants.map((entrant) => entrant.name);
  throw usageError(unknownModel(name, known));
}

/** The champion's name, where there is a lineup. */
export const championIn = (statuses: (Status | undefined)[]): string | undefined =>
  statuses[0]?.contest?.standings.find(({ id }) => id === championStateIn(statuses).champion)?.name;

/** What one shard has given a model. */
export const examplesOf = ({ contest, examples }: Status, id: number): number =>
  contest ? (contest.standings.find((standing) => standing.id === id)?.examples ?? 0) : id === 0 ? examples : 0;

/** The records that the youngest model has had, on the shard that is furthest behind. */
export const leastRecords = (statuses: Status[]): number =>
  Math.min(
    ...statuses.flatMap((status) => [status, ...(status.contest?.standings ?? [])].map(({ records }) => records)),
  );

export interface ModelStanding extends Partial<Quality> {
  name: string;
  type: string;
  champion: boolean;
  examples: number;
  keys: number;
  /** From the champion's loss, since the last promotion or change of either's settings. */
  difference?: Difference;
}

/** How each model stands. It is empty for a pipeline without a lineup, and while shard 0 is unheard of. */
export function standingsIn(statuses: (Pick<Status, 'contest'> | undefined)[]): ModelStanding[] {
  const { contest } = statuses[0] ?? {};
  return (contest?.standings ?? []).map(({ id, name, type, quality, difference }) => {
    const shares = statuses.flatMap((status) => status?.contest?.standings.find((other) => other.id === id) ?? []);
    return {
      name,
      type,
      champion: id === contest?.reign?.champion,
      examples: Math.min(...shares.map(({ examples }) => examples)),
      keys: shares.reduce((sum, { keys }) => sum + keys, 0),
      ...(quality && JSON.parse(quality)),
      difference: difference ? JSON.parse(difference) : undefined,
    };
  });
}
