import { usageError } from '../../base/errors.js';
import type { ExternalLabels } from '../../learning/inference/external-labels.js';
import { isBinary } from '../../learning/losses.js';
import { columnAt } from '../../records/features/columns.js';
import { RECORD_KEY } from '../../records/key-time/values.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import { isSparseFormat } from '../../records/spec.js';
import type { OutcomesConfig } from './settings.js';

/** Returns the join's requirements on a model's spec, whether that is inferred, stored or taken from a seed. */
export function joinedLabels(outcomes: OutcomesConfig): ExternalLabels {
  return {
    delay: outcomes.wait + (outcomes.grace ?? 0),
    timeColumn: outcomes.time,
    timeUnit: outcomes.timeUnit,
    reservedColumns(layout) {
      const key = outcomes.key === RECORD_KEY ? undefined : outcomes.key;
      // In sparse text the time is a namespace, whose values would become features as unique as the key.
      const time = isSparseFormat(layout.format) ? outcomes.time : undefined;
      return [key, time].flatMap((name) => (name === undefined ? [] : [columnAt(layout, name)]));
    },
    // The settings need not name the loss, since a seed, a stored model or the format of ratings can decide it.
    checkSpec({ loss }, place) {
      if (outcomes.value !== undefined) {
        if (hasNumericLabels(loss)) return;
        throw usageError(
          `outcomes.value: makes each label a sum, and ${place} has ${loss} loss. Start a new model with tweedie, poisson or squared loss.`,
        );
      }
      if (isBinary(loss)) return;
      throw usageError(
        `outcomes: a join gives the labels yes and no, and ${place} has ${loss} loss. Start a new model with logistic loss, or name the outcomes’ amount in outcomes.value.`,
      );
    },
  };
}
