import { boundedExp, traitsOf } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';

const SLICES = 20;

/** Returns one example's loss. Under softmax, the score in a list of scores is already the loss. */
export function lossOf(loss: Loss, score: number, label: number): number {
  const traits = traitsOf(loss);
  return traits.of(score, label, traits.parameter);
}

const ZERO_SUMS = {
  examples: 0,
  weight: 0,
  /** Each term of these sums is multiplied by the row's weight. */
  loss: 0,
  predicted: 0,
  observed: 0,
  predictedSquared: 0,
  observedSquared: 0,
  product: 0,
  /** Each term of these sums is multiplied by the square of the row's weight, for standard errors. */
  squares: 0,
  lossOnce: 0,
  lossSquared: 0,
  errorSquared: 0,
  /** The variance that the predictions imply, under logistic and Poisson loss. */
  binomial: 0,
};

/**
 * Sums over scored rows. They are much smaller than a Tally, and yield standard errors. Their keys appear in stored files.
 */
export type ScoreSums = typeof ZERO_SUMS;
const FIELDS = Object.keys(ZERO_SUMS) as (keyof ScoreSums)[];

export const emptySums = (): ScoreSums => ({ ...ZERO_SUMS });
export const areSums = (value: unknown): value is ScoreSums =>
  FIELDS.every((field) => Number.isFinite((value as ScoreSums | undefined)?.[field]));

/** Adds `more` to `sums`, after multiplying `sums` by the decay factor `kept`. */
export function addSums(sums: ScoreSums, more: ScoreSums, kept = 1): ScoreSums {
  for (const field of FIELDS) sums[field] = kept * sums[field] + more[field];
  return sums;
}

/** Sums the labelled rows from `first` up to `end` of a list of scores. */
export function sumsOf(kind: Loss, scores: Float32Array, first = 0, end = scores.length / SCORE_WIDTH): ScoreSums {
  const sums = emptySums();
  const { link, of, parameter, varianceAt } = traitsOf(kind);
  for (let at = SCORE_WIDTH * first; at < SCORE_WIDTH * end; at += SCORE_WIDTH) {
    const score = scores[at];
    const label = scores[at + 1];
    const weight = scores[at + 2];
    if (Number.isNaN(label)) continue;
    const square = weight * weight;
    let prediction = score;
    let loss: number;
    if (kind === 'logistic') {
      const odds = Math.exp(-Math.abs(score));
      prediction = (score > 0 ? 1 : odds) / (1 + odds);
      loss = Math.log(1 + odds) + Math.max(score, 0) - label * score;
      sums.binomial += square * prediction * (1 - prediction);
    } else {
      if (link === 'log') prediction = boundedExp(score);
      if (varianceAt) sums.binomial += square * varianceAt(prediction);
      loss = of(score, label, parameter);
    }
    sums.examples++;
    sums.weight += weight;
    sums.loss += weight * loss;
    sums.predicted += weight * prediction;
    sums.observed += weight * label;
    sums.predictedSquared += weight * prediction * prediction;
    sums.observedSquared += weight * label * label;
    sums.product += weight * prediction * label;
    sums.squares += square;
    sums.lossOnce += square * loss;
    sums.lossSquared += square * loss * loss;
    sums.errorSquared += square * (prediction - label) * (prediction - label);
  }
  return sums;
}

export const meanLoss = ({ loss, weight }: ScoreSums): number => loss / weight;

/** Returns the variance of the mean loss. */
export function lossVariance(sums: ScoreSums): number {
  const mean = meanLoss(sums);
  return Math.max(0, sums.lossSquared - 2 * mean * sums.lossOnce + mean * mean * sums.squares) / sums.weight ** 2;
}

export const labelVariance = ({ weight, observed, observedSquared }: ScoreSums): number =>
  Math.max(0, observedSquared / weight - (observed / weight) ** 2);

/** Sums over the latest `size` examples or slightly more, kept as a queue of slices. */
export class SumsWindow {
  /** Oldest first. */
  private slices = [emptySums()];
  private examples = 0;

  constructor(private readonly size: number) {}

  get isFull(): boolean {
    return this.examples >= this.size;
  }

  /** Returns the slices that have left the window. */
  add(sums: ScoreSums): ScoreSums[] {
    const { slices, size } = this;
    if (slices[slices.length - 1].examples >= size / SLICES) slices.push(emptySums());
    addSums(slices[slices.length - 1], sums);
    this.examples += sums.examples;
    const retired: ScoreSums[] = [];
    while (this.examples - slices[0].examples >= size) {
      this.examples -= slices[0].examples;
      retired.push(slices.shift() as ScoreSums);
    }
    return retired;
  }

  total(): ScoreSums {
    return this.slices.reduce((total, slice) => addSums(total, slice), emptySums());
  }

  clear(): void {
    this.slices = [emptySums()];
    this.examples = 0;
  }
}
