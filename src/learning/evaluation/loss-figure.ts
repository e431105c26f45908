import type { Figures } from './tally.js';

/** Returns the figure that reports a model's own loss. RMSE comes last, because other losses report it too. */
export function lossFigureOf({ logloss, hinge, deviance, pinball, rmse }: Partial<Figures> = {}): number | undefined {
  return logloss ?? hinge ?? deviance ?? pinball ?? rmse;
}
