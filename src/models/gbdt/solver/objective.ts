import { crc32 } from 'node:zlib';
import { failure } from '../../../base/errors.js';
import { bytesOf } from '../../../base/vectors.js';
import { inferTarget, type LabelledRow } from '../../../learning/inference/infer-target.js';
import { shareOf } from '../../../learning/inference/statistics.js';
import { mix } from '../../../records/features/hash.js';
import { traitsOf } from '../../../records/loss-table.js';
import type { Loss, ModelSpec, Target } from '../../../records/spec.js';
import { type RowChunk, rowsIn } from './chunks.js';

/** The row count and the Hessian share 63 bits, so more rows would leave the Hessian too little precision. */
const MAX_ROWS = 2 ** 27 - 1;
/** Residuals are clipped at this multiple of the largest initial residual. Only a diverging fit reaches that. */
const HEADROOM = 16;
/** The initial probability of a class that has no rows. */
const MIN_PROBABILITY = 1e-9;
/** Under a log link, the bounds of a row's gradient and Hessian. */
const MAX_LOG_GRADIENT = 1000;
const MAX_LOG_HESSIAN = 10;
/** About this many of a process's rows are sampled for the objective's target. */
const TARGET_ROWS = 50_000;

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
  /** Rows from all over the data, if the loss needs a target. */
  sample: LabelledRow[];
}

/** The loss and its scaling. The names and order of these fields go into the digest of saved fits. */
export interface Objective {
  loss: Loss;
  base: number[];
  /** Sums are kept as integer multiples of these units. */
  gradientUnit: number;
  hessianUnit: number;
  countBits: number;
  /** The largest residual, beyond which a gradient is clipped. */
  reach: number;
  /** Multiplies Hessians. A round's trees move all classes at once, and would overshoot without it (Friedman, 2001). */
  curvature: number;
  /** The level and spread of the labels, under a log link and for a quantile. */
  target?: Target;
}

const classCountOf = ({ loss, classes = [] }: ModelSpec): number => (loss === 'softmax' ? classes.length : 1);

function needsTarget(loss: Loss): boolean {
  const { link, predicts } = traitsOf(loss);
  return link === 'log' || predicts === 'quantile';
}

/** Samples by a hash of the row's number, since a fixed stride could follow a cycle in the data. */
function sampleLabels(chunks: RowChunk[]): LabelledRow[] {
  const share = Math.min(1, TARGET_ROWS / rowsIn(chunks));
  const sample: LabelledRow[] = [];
  let number = 0;
  for (const { labels, weights, offsets } of chunks) {
    for (let row = 0; row < labels.length; row++, number++) {
      if ((mix(number) >>> 0) / 2 ** 32 >= share) continue;
      sample.push({ label: labels[row], weight: (weights?.[row] ?? 1) / share, offset: offsets?.[row] ?? 0 });
    }
  }
  return sample;
}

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
    sample: needsTarget(spec.loss) ? sampleLabels(chunks) : [],
  };
}

/** Returns the share of the sampled labels that are 0, or 0 if the loss takes no sample. */
export function zeroShareOf(summaries: LabelSummary[]): number {
  const sample = summaries.flatMap((summary) => summary.sample);
  return shareOf(sample, ({ label }) => label === 0) || 0;
}

const powerOfTwoAbove = (value: number): number => 2 ** Math.ceil(Math.log2(value));

/** Returns the largest gradient and Hessian that a row of weight 1 can have. */
function boundsOf(loss: Loss, largestResidual: number, curvature: number): [gradient: number, hessian: number] {
  if (loss === 'squared') return [HEADROOM * Math.max(largestResidual, 1e-30), 1];
  const { link, predicts } = traitsOf(loss);
  if (link === 'log') return [MAX_LOG_GRADIENT, MAX_LOG_HESSIAN];
  return [1, predicts === 'quantile' ? 1 : curvature / 4];
}

/**
 * Scores start at the target's center, if there is one. Otherwise they start at the mean label, unless `hasBias` is off
 * or the rows have offsets, which serve as initial scores.
 */
export function objectiveOf(loss: Loss, summaries: LabelSummary[], hasBias: boolean): Objective {
  const total = (of: (summary: LabelSummary) => number): number =>
    summaries.reduce((sum, summary) => sum + of(summary), 0);
  const rows = total((summary) => summary.rows);
  const weight = total((summary) => summary.weight);
  if (rows > MAX_ROWS)
    throw failure(`Trees take at most ${MAX_ROWS} rows, and the data has ${rows}. Train on a sample.`);
  if (weight === 0) throw failure('Every example has a weight of 0, so there is nothing to fit. Check input.weight.');
  const logOf = (probability: number): number => Math.log(Math.max(probability, MIN_PROBABILITY));
  const sample = summaries.flatMap((summary) => summary.sample);
  const target = needsTarget(loss) ? inferTarget(loss, sample, hasBias) : undefined;
  const base = summaries[0].sums.map((_, index) => {
    if (target) return target.center;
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
  const curvature = base.length > 1 ? base.length / (base.length - 1) : 1;
  const [reach, maxHessian] = boundsOf(loss, largestResidual, curvature);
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
    hessianUnit: powerOfTwoAbove(weight * maxHessian) / 2 ** hessianBits,
    ...(target && { target }),
  };
}

/** Returns one row's loss. The row's scores for successive classes are `stride` apart. */
export function lossOf(loss: Loss, scores: Float64Array, row: number, stride: number, label: number): number {
  const { labels, of, parameter } = traitsOf(loss);
  if (labels !== 'classes') return of(scores[row], label, parameter);
  let largest = -Infinity;
  let sumOfExps = 0;
  for (let at = row; at < scores.length; at += stride) largest = Math.max(largest, scores[at]);
  for (let at = row; at < scores.length; at += stride) sumOfExps += Math.exp(scores[at] - largest);
  return largest + Math.log(sumOfExps) - scores[label * stride + row];
}
