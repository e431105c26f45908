import type { DefineMetric } from '../../base/metrics.js';
import type { Difference } from '../../learning/evaluation/comparison.js';
import { championStateIn, type ModelStanding, standingsIn } from '../../parameter-server/model-set.js';
import type { PipelineView } from '../../training/monitoring/view.js';

const DIFFERENCES: [name: string, field: keyof Difference, help: string][] = [
  ['loss_difference', 'mean', 'A challenger’s mean loss less the champion’s, on the same examples'],
  ['loss_difference_low', 'low', 'The low end of its interval, which holds at all times together'],
  ['loss_difference_high', 'high', 'The high end; below 0, the lead is significant'],
  ['compared_examples', 'examples', 'The examples that it is of'],
  ['unpaired_examples', 'unpaired', 'Examples left out of it, which only one of the two could read'],
];

export function defineContest(view: PipelineView, define: DefineMetric): void {
  const each = (name: string, help: string, read: (standing: ModelStanding) => number | undefined): void =>
    define(name, help, ['model'], () =>
      standingsIn(view.shardStatuses()).map((standing) => [{ model: standing.name }, read(standing)]),
    );
  each('model_champion', 'Whether the model is the champion', ({ champion }) => Number(champion));
  each('model_examples', 'Examples that it has learned', ({ examples }) => examples);
  each('model_keys', 'Its keys, on all shards', ({ keys }) => keys);
  for (const [name, field, help] of DIFFERENCES) each(name, help, ({ difference }) => difference?.[field]);
  define('promotions_total', 'Times that the champion has changed', [], () => {
    const { term, renewals = 0 } = championStateIn(view.shardStatuses());
    return view.shardStatuses()[0]?.contest && term - renewals;
  });
}
