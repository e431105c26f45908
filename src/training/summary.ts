import { readMeter } from '../parameter-server/rpc/traffic-meter.js';
import type { PipelineView } from './monitoring/view.js';
import type { Summary } from './run-contract.js';
import type { TrainingConfig } from './settings/training.js';
import type { Spent } from './workers/batch-result.js';

/** An online trainer's counts and figures, as they stand. */
export function summarize(view: PipelineView, { partition }: TrainingConfig): Summary {
  const { totals, meter } = view;
  const statuses = view.shardStatuses();
  return {
    ...totals.summary(),
    modelExamples: statuses.length > 0 ? Math.min(...statuses.map(({ examples }) => examples)) : undefined,
    keys: statuses.reduce((sum, { keys }) => sum + keys, 0),
    // Overlapping workers score rows that others have learned.
    ...(partition === 'overlap' && { progressive: undefined }),
    latePushes: totals.latePushes || undefined,
    time: Object.fromEntries(
      Object.entries(totals.spent).map(([phase, seconds]) => [phase, Number(seconds.toFixed(3))]),
    ) as Spent,
    wire: readMeter(meter),
  };
}
