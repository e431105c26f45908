import type { Bins } from './bins.js';
import type { FeaturePlan } from './feature-plan.js';
import { CELL_BYTES } from './kernel.js';
import type { TreeSettings } from './settings.js';
import type { IndexRange } from './shared-arrays.js';
import { CANDIDATE_DOUBLES } from './splits.js';

/** Whether the workers divide the features or the rows among them. */
export type Parallelism = 'feature' | 'data';

/** A feature that at least this fraction of the rows have is stored densely, with a byte in every row. */
const DENSE_FRACTION = 0.25;
/** The cost of a histogram cell relative to a stored value. Every node scans all cells, but only some levels add a given row. */
const CELL_COST = 16;
/** The approximate size of the histograms that workers merge in one exchange. */
const MERGE_BATCH_BYTES = 4 << 20;

export const isDense = (plan: FeaturePlan, feature: number, rows: number): boolean =>
  plan.counts[feature] >= DENSE_FRACTION * rows;

/**
 * Data-parallel workers must merge histograms at every node, while feature-parallel workers each repeat the work on
 * every row. This picks the cheaper of the two.
 */
export function chooseParallelism({ starts }: Bins, rows: number, { maxLeaves }: TreeSettings): Parallelism {
  return starts[starts.length - 1] * maxLeaves < 4 * rows ? 'data' : 'feature';
}

/** Returns the range of features that each worker searches for splits. The ranges take about equal work. */
export function featureRangesOf(
  plan: FeaturePlan,
  { starts }: Bins,
  rows: number,
  workers: number,
  parallelism: Parallelism,
): IndexRange[] {
  const { length } = plan.counts;
  const costOf = (feature: number): number => {
    const stored = isDense(plan, feature, rows) ? rows : 2 * plan.counts[feature];
    return CELL_COST * (starts[feature + 1] - starts[feature]) + (parallelism === 'feature' ? stored : 0);
  };
  let total = 0;
  let done = 0;
  let next = 0;
  for (let feature = 0; feature < length; feature++) total += costOf(feature);
  return Array.from({ length: workers }, (_, worker) => {
    const from = next;
    while (next < length && done + costOf(next) / 2 <= (total * (worker + 1)) / workers) done += costOf(next++);
    return { from, to: next };
  });
}

/** Returns how many histograms are built between two merges. */
export const mergeBatchSize = (cells: number): number =>
  Math.max(2, Math.floor(MERGE_BATCH_BYTES / (CELL_BYTES * (cells + 1))));

/** Returns the most bytes that a worker sends in one exchange. */
export function maxMessageBytes({ starts }: Bins, rows: number, parallelism: Parallelism, maxLeaves: number): number {
  const cells = starts[starts.length - 1];
  const bulk =
    parallelism === 'data' ? mergeBatchSize(cells) * cells * CELL_BYTES : Math.ceil(rows / 8) + 4 * maxLeaves;
  return Math.max(bulk, 8 * CANDIDATE_DOUBLES * maxLeaves);
}
