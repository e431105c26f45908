import { crc32 } from 'node:zlib';
import { failure } from '../../../base/errors.js';
import { bytesOf } from '../../../base/vectors.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { Chunk } from './chunks.js';

/** In the order of kernel/assembly/gbdt/gradients.ts. */
export const TREE_LOSSES = ['squared', 'logistic', 'softmax'];

/** Rows and Hessians share 63 bits, so more rows would leave a Hessian too few. */
const MAX_ROWS = 2 ** 27 - 1;
/** A residual is cut off at this many times the widest that it starts at. Only a fit that diverges gets there. */
const HEADROOM = 16;
/** The share that a class without rows starts at. */
const LEAST_SHARE = 1e-9;

/** What one process's training rows say of the labels. */
export interface LabelSummary {
  rows: number;
  weight: number;
  /** Of the weighted labels, or with several classes the weight of each. */
  sums: number[];
  /** Of a label less its row's offset. */
  lowest: number;
  highest: number;
  hasOffsets: boolean;
  /** Of the labels, and of the features' values. */
  checksum: number;
  valuesChecksum: number;
}

export interface Objective {
  loss: string;
  base: number[];
  /** What one of the whole numbers stands for in which sums are kept. */
  gradientUnit: number;
  hessianUnit: number;
  countBits: number;
  reach: number;
  /** Multiplies Hessians. The trees of a round move all classes at once, which overshoots without it (Friedman, 2001). */
  curvature: number;
}

const classCountOf = ({ loss, classes = [] }: ModelSpec): number => (loss === 'softmax' ? classes.length : 1);

export function summarizeLabels(chunks: Chunk[], spec: ModelSpec): LabelSummary {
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
      const share = weights ? weights[row] : 1;
      const residual = labels[row] - (offsets ? offsets[row] : 0);
      weight += share;
      if (isByClass) sums[labels[row]] += share;
      else sums[0] += share * labels[row];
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

/** Scores start at the mean label, unless `hasBias` is off or the rows bring starting scores of their own. */
export function objectiveOf(loss: string, parts: LabelSummary[], hasBias: boolean): Objective {
  const total = (of: (part: LabelSummary) => number): number => parts.reduce((sum, part) => sum + of(part), 0);
  const rows = total((part) => part.rows);
  const weight = total((part) => part.weight);
  if (rows > MAX_ROWS)
    throw failure(`Trees take at most ${MAX_ROWS} rows, and the data has ${rows}. Train on a sample.`);
  if (weight === 0) throw failure('Every example has a weight of 0, so there is nothing to fit. Check input.weight.');
  const logOf = (share: number): number => Math.log(Math.max(share, LEAST_SHARE));
  const base = parts[0].sums.map((_, index) => {
    if (!hasBias || parts.some((part) => part.hasOffsets)) return 0;
    const mean = total((part) => part.sums[index]) / weight;
    const score = loss === 'squared' ? mean : logOf(mean) - (loss === 'logistic' ? logOf(1 - mean) : 0);
    // Rounded, so that the order of the sum does not show.
    return Number(score.toPrecision(10));
  });
  const widest = Math.max(...parts.flatMap(({ lowest, highest }) => [base[0] - lowest, highest - base[0]]));
  const reach = loss === 'squared' ? HEADROOM * Math.max(widest, 1e-30) : 1;
  const curvature = base.length > 1 ? base.length / (base.length - 1) : 1;
  const countBits = 32 - Math.clz32(rows);
  // Sums stay below 2^53, which a double holds exactly, with a bit to spare for rounding up.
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

/** One row's squared error or log loss. Its scores lie `stride` apart. */
export function lossOf(loss: string, scores: Float64Array, row: number, stride: number, label: number): number {
  if (loss === 'squared') return (scores[row] - label) ** 2;
  if (loss === 'logistic') {
    const against = label === 1 ? -scores[row] : scores[row];
    return Math.max(against, 0) + Math.log1p(Math.exp(-Math.abs(against)));
  }
  let largest = -Infinity;
  let odds = 0;
  for (let at = row; at < scores.length; at += stride) largest = Math.max(largest, scores[at]);
  for (let at = row; at < scores.length; at += stride) odds += Math.exp(scores[at] - largest);
  return largest + Math.log(odds) - scores[label * stride + row];
}
