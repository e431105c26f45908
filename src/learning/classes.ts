import { rounded } from './losses.js';

/* From a row's logits, one for each class, to what is reported of it. */

export function likeliest(logits: ArrayLike<number>): number {
  let top = 0;
  for (let at = 1; at < logits.length; at++) if (logits[at] > logits[top]) top = at;
  return top;
}

/** The sum of the classes' odds against the likeliest. */
function totalOdds(logits: ArrayLike<number>, largest: number): number {
  let total = 0;
  for (let at = 0; at < logits.length; at++) total += Math.exp(logits[at] - largest);
  return total;
}

/** In a list of scores, a row of several classes has its log loss, whether the likeliest class is its own, and its weight. */
export function classScore(logits: ArrayLike<number>, label: number, weight: number): number[] {
  if (Number.isNaN(label)) return [0, label, weight];
  const top = likeliest(logits);
  const loss = logits[top] - logits[label] + Math.log(totalOdds(logits, logits[top]));
  return [Math.min(1e30, loss), Number(top === label), weight];
}

export function probabilitiesOf(classes: string[], logits: ArrayLike<number>): Record<string, number> {
  const largest = logits[likeliest(logits)];
  const total = totalOdds(logits, largest);
  return Object.fromEntries(classes.map((name, at) => [name, rounded(Math.exp(logits[at] - largest) / total)]));
}
