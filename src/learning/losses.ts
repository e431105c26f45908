import type { Loss, ModelSpec } from '../records/spec.js';

/** assembly/linear.ts identifies a loss by its index in this list. */
export const LOSSES = ['logistic', 'squared', 'hinge', 'squaredHinge', 'softmax'] as const satisfies Loss[];

/** Whether labels are positive or negative. */
export const isBinary = (loss: string): boolean => loss !== 'squared' && loss !== 'softmax';

export const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score));

/** Rounds to the precision of the weights, which are 32-bit floats. */
export const rounded = (value: number): number => Number(value.toPrecision(8));

/** Converts a margin to a prediction: a probability under logistic loss, and otherwise the margin itself. */
export const predictionOf = ({ loss }: ModelSpec, margin: number): number =>
  rounded(loss === 'logistic' ? sigmoid(margin) : margin);
