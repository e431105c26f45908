import type { DefineMetric } from '../../base/metrics.js';
import type { LossDifference } from '../../learning/evaluation/comparison.js';
import { championStateIn, type ModelStanding, standingsIn } from '../../parameter-server/model-set.js';
import type { PipelineView } from '../../training/monitoring/view.js';

const DIFFERENCES: [name: string, field: keyof LossDifference, help: string][] = [
  ['loss_difference', 'mean', 'A challenger’s mean loss minus the champion’s, on the same examples'],
  [
    'loss_difference_low',
    'low',
    'Lower bound of the anytime-valid confidence interval for a challenger’s loss difference',
  ],
  [
    'loss_difference_high',
    'high',
    'Upper bound of the confidence interval for a challenger’s loss difference; below 0, the challenger is significantly better',
  ],
  ['compared_examples', 'examples', 'Examples scored by both this challenger and the champion'],
  [
    'unpaired_examples',
    'unpaired',
    'Examples left out of the comparison because only this challenger or only the champion could read them',
  ],
];

export function defineComparisonMetrics(view: PipelineView, define: DefineMetric): void {
  const each = (name: string, help: string, read: (standing: ModelStanding) => number | undefined): void =>
    define(name, help, ['model'], () =>
      standingsIn(view.shardStatuses()).map((standing) => [{ model: standing.name }, read(standing)]),
    );
  each('model_champion', 'Whether the model is the champion', ({ champion }) => Number(champion));
  each('model_examples', 'Examples that the model has learned', ({ examples }) => examples);
  each('model_keys', 'Keys of the model, summed over all shards', ({ keys }) => keys);
  for (const [name, field, help] of DIFFERENCES) each(name, help, ({ difference }) => difference?.[field]);
  define('promotions_total', 'Times that the champion has changed', [], () => {
    const { term, renewals = 0 } = championStateIn(view.shardStatuses());
    return view.shardStatuses()[0]?.modelSet && term - renewals;
  });
}
