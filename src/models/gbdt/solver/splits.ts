import type { Objective } from './objective.js';
import type { TreeSettings } from './settings.js';

/** Sums over a node's sampled rows, as integers in the objective's units. */
export interface GradientSums {
  gradient: number;
  hessian: number;
  rows: number;
}

export interface BinSplit {
  gain: number;
  /** The feature's index in the plan. */
  feature: number;
  /** For a numeric feature, the last bin on the left. For a categorical feature, all the bins on the left. */
  bins: number | number[];
  missingLeft: boolean;
  left: GradientSums;
}

/** The layout of a split candidate, in doubles. It must match ../assembly/splits.ts. */
export const CANDIDATE_DOUBLES = 11;
const GAIN = 0;
export const FEATURE = 1;
const BIN = 2;
const MISSING_LEFT = 3;
const SUMS = 4;
const CATEGORIES = 7;

export const sumsAt = (doubles: Float64Array, at: number): GradientSums => ({
  gradient: doubles[at],
  hessian: doubles[at + 1],
  rows: doubles[at + 2],
});

export const subtractSums = (all: GradientSums, part: GradientSums): GradientSums => ({
  gradient: all.gradient - part.gradient,
  hessian: all.hessian - part.hessian,
  rows: all.rows - part.rows,
});

/** Picks the best of the workers' candidates for one node. Workers own features in order, so a tie goes to the first feature. */
export function bestSplitOf(candidates: Float64Array[], node: number, isCategory: Uint8Array): BinSplit | undefined {
  const at = CANDIDATE_DOUBLES * node;
  const best = candidates.reduce((leader, other) => (other[at + GAIN] > leader[at + GAIN] ? other : leader));
  if (best[at + GAIN] === 0) return undefined;
  const feature = best[at + FEATURE];
  let bins: BinSplit['bins'] = best[at + BIN];
  if (isCategory[feature]) {
    const bits = new Uint8Array(best.buffer, best.byteOffset + 8 * (at + CATEGORIES), 32);
    bins = [];
    for (let bin = 1; bin < 256; bin++) if (bits[bin >> 3] & (1 << (bin & 7))) bins.push(bin);
  }
  return {
    gain: best[at + GAIN],
    feature,
    bins,
    missingLeft: best[at + MISSING_LEFT] === 1,
    left: sumsAt(best, at + SUMS),
  };
}

/** Writes 0 for each bin that goes left, and 1 for the others. */
export function writeSides({ bins, missingLeft }: BinSplit, sideOfBin: Uint8Array): void {
  sideOfBin.fill(1);
  if (typeof bins === 'number') sideOfBin.fill(0, missingLeft ? 0 : 1, bins + 1);
  else for (const bin of bins) sideOfBin[bin] = 0;
}

/** Returns what a leaf adds to a score, by a Newton step. */
export function leafValue(sums: GradientSums, objective: Objective, settings: TreeSettings): number {
  const gradient = sums.gradient * objective.gradientUnit;
  const curvature = sums.hessian * objective.hessianUnit + settings.l2;
  const shrunkGradient = Math.abs(gradient) - settings.l1;
  if (shrunkGradient <= 0 || curvature <= 0) return 0;
  return shrunkStep((-Math.sign(gradient) * shrunkGradient) / curvature, settings);
}

/** Caps a leaf's best step, applies the learning rate, and rounds the result as it is in the model file. */
export function shrunkStep(step: number, { learningRate, maxLeafValue }: TreeSettings): number {
  const capped = Math.sign(step) * Math.min(Math.abs(step), maxLeafValue);
  return Number((learningRate * capped).toPrecision(8));
}
