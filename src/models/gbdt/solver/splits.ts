import type { Objective } from './objective.js';
import type { TreeSettings } from './settings.js';

/** Of the sampled rows of a node, in the objective's units. All three are whole numbers. */
export interface Sums {
  gradient: number;
  hessian: number;
  rows: number;
}

export interface BinSplit {
  gain: number;
  /** By its number in the plan. */
  feature: number;
  /** For a number, the last bin on the left; for a category, the bins on the left. */
  bins: number | number[];
  missingLeft: boolean;
  left: Sums;
}

/** The layout of kernel/assembly/gbdt/splits.ts. */
export const PROPOSAL_DOUBLES = 11;
export const GAIN = 0;
export const FEATURE = 1;
export const BIN = 2;
export const MISSING_LEFT = 3;
export const SUMS = 4;
export const CATEGORIES = 7;

export const sumsAt = (doubles: Float64Array, at: number): Sums => ({
  gradient: doubles[at],
  hessian: doubles[at + 1],
  rows: doubles[at + 2],
});

export const without = (all: Sums, part: Sums): Sums => ({
  gradient: all.gradient - part.gradient,
  hessian: all.hessian - part.hessian,
  rows: all.rows - part.rows,
});

/** The best of the workers' proposals for one node. Workers own features in order, so a tie goes to the first feature. */
export function bestOf(proposals: Float64Array[], node: number, isCategory: Uint8Array): BinSplit | undefined {
  const at = PROPOSAL_DOUBLES * node;
  const best = proposals.reduce((held, other) => (other[at + GAIN] > held[at + GAIN] ? other : held));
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

/** What a leaf adds to a score, rounded as the model file has it. */
export function leafValue(sums: Sums, objective: Objective, settings: TreeSettings): number {
  const gradient = sums.gradient * objective.gradientUnit;
  const curvature = sums.hessian * objective.hessianUnit + settings.l2;
  const pull = Math.abs(gradient) - settings.l1;
  if (pull <= 0 || curvature <= 0) return 0;
  const step = -Math.sign(gradient) * Math.min(pull / curvature, settings.maxLeafValue);
  return Number((settings.learningRate * step).toPrecision(8));
}
