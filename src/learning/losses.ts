import type { Loss, ModelSpec } from '../records/spec.js';

/** In the order of kernel/assembly/linear.ts. */
export const LOSSES = ['logistic', 'squared', 'hinge', 'squaredHinge', 'softmax'] as const satisfies Loss[];

/** Whether labels are positive or negative. */
export const isBinary = (loss: string): boolean => loss !== 'squared' && loss !== 'softmax';

export const sigmoid = (score: number): number => 1 / (1 + Math.exp(-score));

/** At the precision of the weights. */
export const rounded = (value: number): number => Number(value.toPrecision(8));

/** What users see of a margin: a probability under logistic loss, and else the margin itself. */
export const predictionOf = ({ loss }: ModelSpec, margin: number): number =>
  rounded(loss === 'logistic' ? sigmoid(margin) : margin);
