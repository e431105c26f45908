import { usageError } from '../../base/errors.js';
import type { ExternalLabels } from '../../learning/inference/external-labels.js';
import { isBinary } from '../../learning/losses.js';
import { columnAt } from '../../records/features/columns.js';
import { RECORD_KEY } from '../../records/key-time/values.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import { isSparseFormat } from '../../records/spec.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { checkEarlyLoss } from './early/rules.js';
import type { OutcomesConfig } from './settings.js';
import { isShared } from './shared-source.js';

/** Returns the join's requirements on a model's spec, whether that is inferred, stored or taken from a seed. */
export function joinedLabels(config: PipelineConfig, outcomes: OutcomesConfig): ExternalLabels {
  // A row that is both an example and its outcome holds its own label.
  const isOwnOutcome = outcomes.value !== undefined && isShared(config, outcomes) && !config.input.filter;
  const revealing = isOwnOutcome ? [outcomes.value, outcomes.id, outcomes.input.time] : [];
  return {
    delay: outcomes.wait + (outcomes.grace ?? 0),
    areAmounts: outcomes.value !== undefined,
    hasEarlyLabels: outcomes.learnAfter !== undefined,
    timeColumn: outcomes.time,
    timeUnit: outcomes.timeUnit,
    reservedColumns(layout) {
      const key = outcomes.key === RECORD_KEY ? undefined : outcomes.key;
      // In sparse text the time is a namespace, whose values would become features as unique as the key.
      const time = isSparseFormat(layout.format) ? outcomes.time : undefined;
      return [key, time, ...revealing].flatMap((name) => (name === undefined ? [] : [columnAt(layout, name)]));
    },
    // The settings need not name the loss, since a seed, a stored model or the format of ratings can decide it.
    checkSpec({ loss }, place) {
      if (outcomes.learnAfter !== undefined) checkEarlyLoss(loss, place);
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
