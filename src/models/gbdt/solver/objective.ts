import { crc32 } from 'node:zlib';
import { failure } from '../../../base/errors.js';
import { bytesOf } from '../../../base/vectors.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { RowChunk } from './chunks.js';

/** A loss's index here is its code in ../assembly/gradients.ts. */
export const TREE_LOSSES = ['squared', 'logistic', 'softmax'];

/** The row count and the Hessian share 63 bits, so more rows would leave the Hessian too little precision. */
const MAX_ROWS = 2 ** 27 - 1;
/** Residuals are clipped at this multiple of the largest initial residual. Only a diverging fit reaches that. */
const HEADROOM = 16;
/** The initial probability of a class that has no rows. */
const MIN_PROBABILITY = 1e-9;

/** Statistics of the labels of one process's training rows. */
export interface LabelSummary {
  rows: number;
  weight: number;
  /** The weighted sum of the labels, or with several classes the total weight of each class. */
  sums: number[];
  /** The range of the labels, after subtracting each row's offset. */
  lowest: number;
  highest: number;
  hasOffsets: boolean;
  /** Checksums of the labels and of the feature values, by which peers compare their data. */
  checksum: number;
  valuesChecksum: number;
}

/** The loss and its scaling. The names and order of these fields go into the digest of saved fits. */
export interface Objective {
  loss: string;
  base: number[];
  /** Sums are kept as integer multiples of these units. */
  gradientUnit: number;
  hessianUnit: number;
  countBits: number;
  /** The largest residual, beyond which a gradient is clipped. */
  reach: number;
  /** Multiplies Hessians. A round's trees move all classes at once, and would overshoot without it (Friedman, 2001). */
  curvature: number;
}

const classCountOf = ({ loss, classes = [] }: ModelSpec): number => (loss === 'softmax' ? classes.length : 1);

export function summarizeLabels(chunks: RowChunk[], spec: ModelSpec): LabelSummary {
  const sums = new Float64Array(classCountOf(spec));
  const isByClass = spec.loss === 'softmax';
  let rows = 0;
  let weight = 0;
  let lowest = Infinity;
  let highest = -Infinity;
  let checksum = 0;
  let valuesChecksum = 0;
  for (const { labels, weights, offsets, values } of chunks) {
    for (let row = 0; row < labels.length; row++) {
      const rowWeight = weights ? weights[row] : 1;
      const residual = labels[row] - (offsets ? offsets[row] : 0);
      weight += rowWeight;
      if (isByClass) sums[labels[row]] += rowWeight;
      else sums[0] += rowWeight * labels[row];
      if (residual < lowest) lowest = residual;
      if (residual > highest) highest = residual;
    }
    rows += labels.length;
    if (values?.length) valuesChecksum = crc32(bytesOf(values), valuesChecksum);
    if (labels.length > 0) checksum = crc32(bytesOf(labels), checksum);
  }
  return {
    rows,
    weight,
    sums: [...sums],
    lowest,
    highest,
    checksum,
    valuesChecksum,
    hasOffsets: chunks.some((chunk) => chunk.offsets),
  };
}

const powerOfTwoAbove = (value: number): number => 2 ** Math.ceil(Math.log2(value));

/** Scores start at the mean label, unless `hasBias` is off or the rows have offsets, which serve as initial scores. */
export function objectiveOf(loss: string, summaries: LabelSummary[], hasBias: boolean): Objective {
  const total = (of: (summary: LabelSummary) => number): number =>
    summaries.reduce((sum, summary) => sum + of(summary), 0);
  const rows = total((summary) => summary.rows);
  const weight = total((summary) => summary.weight);
  if (rows > MAX_ROWS)
    throw failure(`Trees take at most ${MAX_ROWS} rows, and the data has ${rows}. Train on a sample.`);
  if (weight === 0) throw failure('Every example has a weight of 0, so there is nothing to fit. Check input.weight.');
  const logOf = (probability: number): number => Math.log(Math.max(probability, MIN_PROBABILITY));
  const base = summaries[0].sums.map((_, index) => {
    if (!hasBias || summaries.some((summary) => summary.hasOffsets)) return 0;
    const mean = total((summary) => summary.sums[index]) / weight;
    let score = mean;
    if (loss === 'logistic') score = logOf(mean) - logOf(1 - mean);
    else if (loss !== 'squared') score = logOf(mean);
    // Rounding makes the result independent of the order of summation.
    return Number(score.toPrecision(10));
  });
  const largestResidual = Math.max(
    ...summaries.flatMap(({ lowest, highest }) => [base[0] - lowest, highest - base[0]]),
  );
  const reach = loss === 'squared' ? HEADROOM * Math.max(largestResidual, 1e-30) : 1;
  const curvature = base.length > 1 ? base.length / (base.length - 1) : 1;
  const countBits = 32 - Math.clz32(rows);
  // Sums stay below 2^53, so a double holds them exactly. One bit is spare for rounding up.
  const hessianBits = Math.min(52, 62 - countBits);
  return {
    loss,
    base,
    countBits,
    reach,
    curvature,
    gradientUnit: powerOfTwoAbove(weight * reach) / 2 ** 52,
    hessianUnit: powerOfTwoAbove(weight * (loss === 'squared' ? 1 : curvature / 4)) / 2 ** hessianBits,
  };
}

/** Returns one row's squared error or log loss. The row's scores for successive classes are `stride` apart. */
export function lossOf(loss: string, scores: Float64Array, row: number, stride: number, label: number): number {
  if (loss === 'squared') return (scores[row] - label) ** 2;
  if (loss === 'logistic') {
    const against = label === 1 ? -scores[row] : scores[row];
    return Math.max(against, 0) + Math.log1p(Math.exp(-Math.abs(against)));
  }
  let largest = -Infinity;
  let sumOfExps = 0;
  for (let at = row; at < scores.length; at += stride) largest = Math.max(largest, scores[at]);
  for (let at = row; at < scores.length; at += stride) sumOfExps += Math.exp(scores[at] - largest);
  return largest + Math.log(sumOfExps) - scores[label * stride + row];
}
