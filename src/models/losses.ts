import type { ModelSpec } from '../features/spec.js';

export const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score));

/** What users see of a margin: a probability or a value, at the precision of the weights. */
export function predictionOf({ loss }: ModelSpec, margin: number): number {
  return Number((loss === 'logistic' ? sigmoid(margin) : margin).toPrecision(8));
}
