import type { Loss, ModelSpec } from '../features/spec.js';

export const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score));

/** The largest error that is learned from, in units of the labels' scale, so that one wild label cannot freeze a key. */
const MAX_SCALED_ERROR = 100;

/** The derivative of the loss by the model's raw score. */
export function slope({ loss, target, normalize }: ModelSpec, score: number, offset: number, label: number): number {
  if (loss === 'logistic') return sigmoid(score + offset) - label;
  const error = score - (label - offset - target.center) / target.scale;
  return normalize ? Math.max(-MAX_SCALED_ERROR, Math.min(MAX_SCALED_ERROR, error)) : error;
}

/** A raw score as a logit, or in the units of the labels. */
export function margin({ target }: ModelSpec, score: number, offset: number): number {
  return Math.max(-1e30, Math.min(1e30, target.center + target.scale * score + offset));
}

/** What users see: a probability or a value, at the precision of the weights. */
export function formatPrediction(loss: Loss, value: number): string {
  return String(Number((loss === 'logistic' ? sigmoid(value) : value).toPrecision(8)));
}
