import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import { lossOf } from './sums.js';

/**
 * A candidate model's mean loss minus the champion's, over the examples that both scored. Below 0, the candidate leads.
 */
export interface LossDifference {
  examples: number;
  /** Examples that only one of the two models could read. */
  unpaired: number;
  mean?: number;
  /** The confidence interval of the mean. */
  low?: number;
  high?: number;
}

export interface SavedComparison {
  examples: number;
  unpaired: number;
  weight: number;
  /** The sum of the weighted differences, and the sum of their squares. */
  sum: number;
  squares: number;
  /** A bound on the size of any one example's difference. */
  reach: number;
  /** The largest weight of an example. */
  heaviest: number;
}

/** The values of λ to try: powers of two from 2^15 down, which cover losses in any unit. */
const BETS = Array.from({ length: 64 }, (_, index) => 2 ** (15 - index));

/**
 * An empirical-Bernstein confidence sequence for the mean of paired differences in loss (Choe and Ramdas, "Comparing
 * sequential forecasters"). Its intervals hold at all times simultaneously, so they may be checked after every example.
 * They cover the running average of each example's expected difference. That needs no independence, so the models may
 * learn and the data may drift.
 *
 * For a bet λ and differences of at most c in size, exp(λ·Σ(d − E d) − ψ(λc)·Σd²/c²) is a supermartingale, with ψ(x) =
 * −ln(1 − x) − x. Ville's inequality bounds it, and the risk is divided among the bets and the two sides.
 */
export class LossComparison {
  private readonly sums: SavedComparison;
  /**
   * Some losses change by no more than the margin does, whatever the label. For other losses, the largest difference
   * seen so far is the bound.
   */
  private readonly isBoundedByMargin: boolean;

  constructor(
    private readonly loss: Loss,
    saved?: SavedComparison,
  ) {
    this.sums = { examples: 0, unpaired: 0, weight: 0, sum: 0, squares: 0, reach: 0, heaviest: 0, ...saved };
    this.isBoundedByMargin = loss === 'logistic' || loss === 'hinge';
  }

  /** Adds the two models' scores for the same rows. */
  add(candidate: Float32Array, champion: Float32Array): void {
    const { loss, sums } = this;
    for (let at = 0; at < champion.length; at += SCORE_WIDTH) {
      const candidateLabel = candidate[at + 1];
      const championLabel = champion[at + 1];
      if (Number.isNaN(candidateLabel) || Number.isNaN(championLabel)) {
        if (Number.isNaN(candidateLabel) !== Number.isNaN(championLabel)) sums.unpaired++;
        continue;
      }
      const difference = lossOf(loss, candidate[at], candidateLabel) - lossOf(loss, champion[at], championLabel);
      this.addPair(difference, candidate[at] - champion[at], champion[at + 2]);
    }
  }

  /** Adds one example, given the differences between the two models' losses and between their margins. */
  addPair(difference: number, marginDifference: number, weight: number): void {
    const { sums } = this;
    const reach = Math.abs(this.isBoundedByMargin ? marginDifference : difference);
    sums.examples++;
    sums.weight += weight;
    sums.sum += weight * difference;
    sums.squares += weight * difference * (weight * difference);
    if (reach > sums.reach) sums.reach = reach;
    if (weight > sums.heaviest) sums.heaviest = weight;
  }

  merge({ sums: other }: LossComparison): void {
    const { sums } = this;
    for (const field of ['examples', 'unpaired', 'weight', 'sum', 'squares'] as const) sums[field] += other[field];
    sums.reach = Math.max(sums.reach, other.reach);
    sums.heaviest = Math.max(sums.heaviest, other.heaviest);
  }

  /** `risk` is the probability that any interval ever misses the true mean. */
  difference(risk: number): LossDifference {
    const { examples, unpaired, weight, sum, squares, reach, heaviest } = this.sums;
    if (weight === 0) return { examples, unpaired };
    const bound = reach * heaviest;
    const logThreshold = Math.log((2 * BETS.length) / risk);
    const radii = BETS.filter((bet) => bet * bound < 1).map((bet) => {
      const stake = bet * bound;
      // This is ψ(x)/x². Near 0 a bound replaces the formula, which would lose its precision.
      const curvature = stake < 1e-4 ? 0.5 + stake : -(Math.log1p(-stake) + stake) / stake ** 2;
      return logThreshold / bet + bet * curvature * squares;
    });
    const mean = sum / weight;
    const radius = Math.min(...radii) / weight;
    if (!Number.isFinite(radius)) return { examples, unpaired, mean };
    return { examples, unpaired, mean, low: mean - radius, high: mean + radius };
  }

  save(): SavedComparison {
    return { ...this.sums };
  }
}
