import type { Bins } from './bins.js';
import { CELL_BYTES } from './kernel.js';
import type { Plan } from './plan.js';
import type { TreeSettings } from './settings.js';
import type { Span } from './shared-arrays.js';
import { PROPOSAL_DOUBLES } from './splits.js';

export type Parallelism = 'feature' | 'data';

/** A feature that this share of the rows holds gets a byte in every row. */
const DENSE_SHARE = 0.25;
/** What a cell costs in a tree, against a stored value. Every node scans its cells, and only some levels add a row. */
const CELL_COST = 16;
/** The histograms that workers merge at once take about this much. */
const WAVE_BYTES = 4 << 20;

export const isDense = (plan: Plan, feature: number, rows: number): boolean =>
  plan.counts[feature] >= DENSE_SHARE * rows;

/** Workers that own rows merge cells for each node. Those that own features each repeat the work on every row. */
export function chooseParallelism({ starts }: Bins, rows: number, { maxLeaves }: TreeSettings): Parallelism {
  return starts[starts.length - 1] * maxLeaves < 4 * rows ? 'data' : 'feature';
}

/** The features on which each worker searches for splits: runs of about equal work. */
export function ownersOf(
  plan: Plan,
  { starts }: Bins,
  rows: number,
  workers: number,
  parallelism: Parallelism,
): Span[] {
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

/** How many histograms are built between two merges. */
export const waveOf = (cells: number): number => Math.max(2, Math.floor(WAVE_BYTES / (CELL_BYTES * (cells + 1))));

/** The most that a worker says in one exchange. */
export function longestMessage({ starts }: Bins, rows: number, parallelism: Parallelism, maxLeaves: number): number {
  const cells = starts[starts.length - 1];
  const bulk = parallelism === 'data' ? waveOf(cells) * cells * CELL_BYTES : Math.ceil(rows / 8) + 4 * maxLeaves;
  return Math.max(bulk, 8 * PROPOSAL_DOUBLES * maxLeaves);
}
