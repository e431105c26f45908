// The pinball loss has no curvature, so a Newton step cannot size a leaf. A leaf takes the quantile of its rows'
// residuals instead (Friedman, 2001).
import type { WorkerMemory } from './memory.js';
import type { RowRange } from './node-indexer.js';

/** A leaf's sums, one for each value of a digit, must fit in the message that holds its split candidate. */
const DIGIT_BITS = 3;
const DIGITS = 1 << DIGIT_BITS;
const FIRST_SHIFT = 30;
/** A leaf's most extreme row counts as at most this many of the labels' scales beyond the next one. */
const MAX_GAP = 10;

export interface Leaf {
  range: RowRange;
  /** The sampled rows that all workers together have in the leaf. */
  sums: { rows: number };
}

type RowArrays = Pick<WorkerMemory, 'order' | 'labels' | 'scores' | 'weights'>;
/** Adds up the numbers of all workers that hold different rows. */
type AllReduce = (numbers: Float64Array) => Float64Array;

/** Maps a float's bits to an integer whose unsigned order is that of the floats. */
const keyOf = (bits: number): number => (bits < 0 ? ~bits : bits | 0x80000000);
const bitsOf = (key: number): number => (key < 0 ? key & 0x7fffffff : ~key);

/** Returns the digit at which the running sum of the weights reaches `target`, and the weight of the digits before it. */
function digitAt(weights: Float64Array, target: number): [digit: number, before: number] {
  const last = weights.findLastIndex((weight) => weight > 0);
  let before = 0;
  let digit = 0;
  for (; digit < last && before + weights[digit] < target; digit++) before += weights[digit];
  return [digit, before];
}

/**
 * Returns the weighted quantile of each leaf's residuals, by radix selection. Each pass fixes one more digit of every
 * answer, so workers exchange only sums of weights, and the result does not depend on how the rows are divided.
 */
function select(rows: RowArrays, leaves: Leaf[], shares: number[], allReduce: AllReduce): Float32Array {
  const { order, labels, scores } = rows;
  const residuals = new Float32Array(order.length);
  const keys = new Int32Array(residuals.buffer);
  const weights = new Float32Array(order.length);
  for (const { range } of leaves) {
    for (let at = range.start; at < range.unsampled; at++) {
      residuals[at] = labels[order[at]] - scores[order[at]];
      keys[at] = keyOf(keys[at]);
      weights[at] = rows.weights[order[at]];
    }
  }
  // The rows that still match a leaf's answer are kept at the start of its range.
  const ends = leaves.map(({ range }) => range.unsampled);
  const answers = new Int32Array(leaves.length);
  const targets = new Float64Array(leaves.length);
  for (let shift = FIRST_SHIFT; shift >= 0; shift -= DIGIT_BITS) {
    const own = new Float64Array(DIGITS * leaves.length);
    for (const [leaf, { range }] of leaves.entries())
      for (let at = range.start; at < ends[leaf]; at++)
        own[DIGITS * leaf + ((keys[at] >>> shift) & (DIGITS - 1))] += weights[at];
    const all = allReduce(own);
    for (const [leaf, { range }] of leaves.entries()) {
      const sums = all.subarray(DIGITS * leaf, DIGITS * (leaf + 1));
      if (shift === FIRST_SHIFT) targets[leaf] = shares[leaf] * sums.reduce((sum, weight) => sum + weight);
      const [digit, before] = digitAt(sums, targets[leaf]);
      targets[leaf] -= before;
      answers[leaf] |= digit << shift;
      let kept = range.start;
      for (let at = range.start; at < ends[leaf]; at++) {
        if (((keys[at] >>> shift) & (DIGITS - 1)) !== digit) continue;
        keys[kept] = keys[at];
        weights[kept] = weights[at];
        kept++;
      }
      ends[leaf] = kept;
    }
  }
  // A leaf whose rows have no weight has no quantile.
  return new Float32Array(answers.map(bitsOf).buffer).map((value, leaf) => (targets[leaf] > 0 ? value : 0));
}

/** Returns each leaf's step. In a small leaf the quantile is the most extreme row, whose label may be wild. */
export function leafQuantiles(
  rows: RowArrays,
  leaves: Leaf[],
  quantile: number,
  labelScale: number,
  allReduce: AllReduce,
): number[] {
  const shares = leaves.map(() => quantile);
  const steps = [...select(rows, leaves, shares, allReduce)];
  const innerShares = leaves.map(({ sums }) => {
    const edge = Math.min(0.5, 1.5 / sums.rows);
    return Math.max(edge, Math.min(1 - edge, quantile));
  });
  if (innerShares.every((share) => share === quantile)) return steps;
  const inner = select(rows, leaves, innerShares, allReduce);
  const gap = MAX_GAP * labelScale;
  return steps.map((step, leaf) => Math.max(inner[leaf] - gap, Math.min(inner[leaf] + gap, step)));
}
