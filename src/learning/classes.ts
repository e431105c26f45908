import type { Rows } from '../records/features/rows.js';
import { SCORE_WIDTH } from './key-layout.js';
import { rounded } from './losses.js';

/* Turns a row's logits, one for each class, into scores and probabilities. */

export function likeliest(logits: ArrayLike<number>): number {
  let top = 0;
  for (let at = 1; at < logits.length; at++) if (logits[at] > logits[top]) top = at;
  return top;
}

/** Returns the softmax denominator, with the largest logit subtracted so that nothing overflows. */
function totalOdds(logits: ArrayLike<number>, largest: number): number {
  let total = 0;
  for (let at = 0; at < logits.length; at++) total += Math.exp(logits[at] - largest);
  return total;
}

/**
 * Returns a multiclass row's three floats in a list of scores: its log loss, 1 if the likeliest class is correct and 0
 * if not, and its weight.
 */
export function classScore(logits: ArrayLike<number>, label: number, weight: number): number[] {
  if (Number.isNaN(label)) return [0, label, weight];
  const top = likeliest(logits);
  const loss = logits[top] - logits[label] + Math.log(totalOdds(logits, logits[top]));
  return [Math.min(1e30, loss), Number(top === label), weight];
}

/** Returns the list of scores of a batch, whose rows' logits follow each other. */
export function classScores({ count, labels, weights }: Rows, logits: Float32Array, classes: number): Float32Array {
  const scores = new Float32Array(SCORE_WIDTH * count);
  for (let row = 0; row < count; row++) {
    const own = logits.subarray(row * classes, (row + 1) * classes);
    scores.set(classScore(own, labels[row], weights[row]), SCORE_WIDTH * row);
  }
  return scores;
}

export function probabilitiesOf(classes: string[], logits: ArrayLike<number>): Record<string, number> {
  const largest = logits[likeliest(logits)];
  const total = totalOdds(logits, largest);
  return Object.fromEntries(classes.map((name, index) => [name, rounded(Math.exp(logits[index] - largest) / total)]));
}
