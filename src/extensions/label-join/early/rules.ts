import { usageError } from '../../../base/errors.js';
import type { Rule } from '../../../base/settings/rules.js';
import { isSolverType } from '../../../learning/model-type.js';
import type { ModelSettings } from '../../../learning/settings.js';
import { type LossName, traitsOf } from '../../../records/loss-table.js';
import { supports } from '../../../records/model-input.js';
import type { Loss } from '../../../records/spec.js';

/** An early label over its share has the mean of the complete label, and nothing else in common with it. */
const learnsMean = (loss: Loss | LossName): boolean => traitsOf(loss).predicts === 'mean';

export function earlyRules(
  { type, loss }: Pick<ModelSettings, 'type' | 'loss'>,
  { learnAfter, wait }: { learnAfter?: number; wait: number },
): Rule[] {
  if (learnAfter === undefined) return [];
  return [
    [
      learnAfter >= wait,
      'outcomes.learnAfter: must be shorter than outcomes.wait; drop it to learn when windows close',
    ],
    [
      loss && !learnsMean(loss),
      `outcomes.learnAfter: needs a loss that predicts a mean, which ${loss} does not; use logistic, tweedie, poisson or squared`,
    ],
    [
      isSolverType(type) && !supports(type, 'softLabels'),
      `outcomes.learnAfter: ${type} takes only complete labels; drop it, or use another model`,
    ],
  ];
}

/** A stored model or a seed has a loss that the settings need not name. */
export function checkEarlyLoss(loss: Loss, place: string): void {
  if (learnsMean(loss)) return;
  throw usageError(
    `outcomes.learnAfter: needs a loss that predicts a mean, and ${place} has ${loss} loss. Drop it, or start a new model.`,
  );
}
