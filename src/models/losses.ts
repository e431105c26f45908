import type { Loss } from '../features/spec.js';

export const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score));

/** What users see of a margin: a probability or a value, at the precision of the weights. */
export function formatPrediction(loss: Loss, margin: number): string {
  return String(Number((loss === 'logistic' ? sigmoid(margin) : margin).toPrecision(8)));
}
