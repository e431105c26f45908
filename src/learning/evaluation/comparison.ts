import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import { lossOf } from './sums.js';

/** A challenger's mean loss less the champion's, over the examples that both have scored. Below 0, it leads. */
export interface Difference {
  examples: number;
  /** Examples that only one of the two could read. */
  unpaired: number;
  mean?: number;
  low?: number;
  high?: number;
}

export interface SavedComparison {
  examples: number;
  unpaired: number;
  weight: number;
  /** Of the weighted differences, and of their squares. */
  sum: number;
  squares: number;
  /** The largest that one example's difference could have been, and its largest weight. */
  reach: number;
  heaviest: number;
}

/** The bets are the powers of two from 2^15 down, which covers losses in any unit. */
const BETS = Array.from({ length: 64 }, (_, at) => 2 ** (15 - at));

/**
 * An empirical-Bernstein confidence sequence for the mean of paired differences in loss: the intervals of all times hold
 * together, so it may be looked at after every example. It is for the average so far of each example's expected
 * difference, and so needs no independence, and allows models that learn and data that drift (Choe and Ramdas,
 * "Comparing sequential forecasters").
 *
 * For a bet λ and differences of at most c in size, exp(λ·Σ(d − E d) − ψ(λc)·Σd²/c²) is a supermartingale, with
 * ψ(x) = −ln(1 − x) − x. Ville's inequality bounds it, and the risk is divided among the bets and the two sides.
 */
export class Comparison {
  private readonly sums: SavedComparison;

  constructor(
    private readonly loss: Loss,
    saved?: SavedComparison,
  ) {
    this.sums = { examples: 0, unpaired: 0, weight: 0, sum: 0, squares: 0, reach: 0, heaviest: 0, ...saved };
  }

  /** Two lists of scores for the same rows. */
  add(challenger: Float32Array, champion: Float32Array): void {
    const { loss, sums } = this;
    // These losses change by no more than the margin does, whatever the label. Others are bounded by what has been seen.
    const isBoundedByMargin = loss === 'logistic' || loss === 'hinge';
    for (let at = 0; at < champion.length; at += SCORE_WIDTH) {
      const own = challenger[at + 1];
      const theirs = champion[at + 1];
      if (Number.isNaN(own) || Number.isNaN(theirs)) {
        if (Number.isNaN(own) !== Number.isNaN(theirs)) sums.unpaired++;
        continue;
      }
      const weight = champion[at + 2];
      const difference = lossOf(loss, challenger[at], own) - lossOf(loss, champion[at], theirs);
      const reach = Math.abs(isBoundedByMargin ? challenger[at] - champion[at] : difference);
      sums.examples++;
      sums.weight += weight;
      sums.sum += weight * difference;
      sums.squares += (weight * difference) ** 2;
      if (reach > sums.reach) sums.reach = reach;
      if (weight > sums.heaviest) sums.heaviest = weight;
    }
  }

  /** `risk` is the chance that any interval ever misses. */
  difference(risk: number): Difference {
    const { examples, unpaired, weight, sum, squares, reach, heaviest } = this.sums;
    if (weight === 0) return { examples, unpaired };
    const bound = reach * heaviest;
    const surprise = Math.log((2 * BETS.length) / risk);
    const radii = BETS.filter((bet) => bet * bound < 1).map((bet) => {
      const stake = bet * bound;
      // ψ(x)/x², which rounding would spoil near 0.
      const curvature = stake < 1e-4 ? 0.5 + stake : -(Math.log1p(-stake) + stake) / stake ** 2;
      return surprise / bet + bet * curvature * squares;
    });
    const mean = sum / weight;
    const radius = Math.min(...radii) / weight;
    return { examples, unpaired, mean, ...(Number.isFinite(radius) && { low: mean - radius, high: mean + radius }) };
  }

  save(): SavedComparison {
    return { ...this.sums };
  }
}
