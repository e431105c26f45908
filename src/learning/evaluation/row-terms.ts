import { boundedExp, traitsOf } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';

/** Each row has three terms: its loss, its prediction, and 1 if that was correct. They line up with a list of scores. */
export const LOSS_TERM = 0;
export const PREDICTION_TERM = 1;
export const CORRECT_TERM = 2;

/*
 * Math.exp and Math.log would be most of the cost of a row. `fillLogistic` is accurate to 14 digits, from
 * tables and short Taylor series.
 */
const STEPS_PER_UNIT = 128;
const TABLE_END = 16;
const SIZES = Float64Array.from({ length: TABLE_END * STEPS_PER_UNIT + 1 }, (_, step) => step / STEPS_PER_UNIT);
const PROBABILITIES = SIZES.map((size) => 1 / (1 + Math.exp(size)));
const LOSSES = SIZES.map((size) => Math.log1p(Math.exp(-size)));

/** The loop has no branch on the label or the sign, since the processor could not predict one. */
function fillLogistic(target: Float64Array, scores: Float32Array, start: number, end: number): void {
  for (let at = start; at < end; at += SCORE_WIDTH) {
    const margin = scores[at];
    const label = scores[at + 1];
    const size = Math.abs(margin);
    // These are the probability of the less likely class, and the log loss of the likelier one.
    let lesserProbability: number;
    let lesserLoss: number;
    if (size < TABLE_END) {
      const step = (size * STEPS_PER_UNIT + 0.5) | 0;
      const rest = step / STEPS_PER_UNIT - size;
      const probability = PROBABILITIES[step];
      const slope = probability * (1 - probability);
      const skew = 1 - 2 * probability;
      const bend = 1 - 6 * slope;
      const restOfProbability = skew * 0.5 + rest * (bend * (1 / 6) + rest * skew * (1 - 12 * slope) * (1 / 24));
      const restOfLoss = 0.5 + rest * (skew * (1 / 6) + rest * bend * (1 / 24));
      lesserProbability = probability + rest * slope * (1 + rest * restOfProbability);
      lesserLoss = LOSSES[step] + rest * (probability + rest * slope * restOfLoss);
    } else {
      lesserProbability = 1 / (1 + Math.exp(size));
      lesserLoss = Math.log1p(Math.exp(-size));
    }
    const isPositive = +(margin > 0);
    target[at + LOSS_TERM] = lesserLoss + ((size + margin) * 0.5 - label * margin);
    target[at + PREDICTION_TERM] = isPositive + (1 - 2 * isPositive) * lesserProbability;
    target[at + CORRECT_TERM] = 1 - Math.abs(isPositive - label);
  }
}

function fillOthers(loss: Loss, target: Float64Array, scores: Float32Array, start: number, end: number): void {
  const { labels, link, of, parameter } = traitsOf(loss);
  for (let at = start; at < end; at += SCORE_WIDTH) {
    const margin = scores[at];
    const label = scores[at + 1];
    const prediction = link === 'log' ? boundedExp(margin) : margin;
    target[at + LOSS_TERM] = of(margin, label, parameter);
    target[at + PREDICTION_TERM] = prediction;
    // Under softmax, the label says whether the prediction was correct. See `classScore`.
    if (labels === 'classes') target[at + CORRECT_TERM] = label;
    else target[at + CORRECT_TERM] = Number(labels === 'binary' ? margin > 0 === label > 0 : label <= prediction);
  }
}

/** Computes what each row adds to a tally, so that several tallies can share that work. */
export class RowTerms {
  private terms = new Float64Array(0);

  /** Returns the terms of the rows from `first` up to `end` of a list of scores, in an array that the next call reuses. */
  of(loss: Loss, scores: Float32Array, first = 0, end = scores.length / SCORE_WIDTH): Float64Array {
    if (this.terms.length < scores.length) this.terms = new Float64Array(2 * scores.length);
    if (loss === 'logistic') fillLogistic(this.terms, scores, SCORE_WIDTH * first, SCORE_WIDTH * end);
    else fillOthers(loss, this.terms, scores, SCORE_WIDTH * first, SCORE_WIDTH * end);
    return this.terms;
  }
}
