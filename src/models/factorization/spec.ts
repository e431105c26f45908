import { usageError } from '../../base/errors.js';
import { MAX_FACTORS } from '../../learning/key-layout.js';
import type { VectorSettings } from '../../learning/optimizers/optimizer.js';
import { isAdaptive } from '../../learning/optimizers/optimizer-type.js';
import type { ChosenOptimizer, LearningConfig } from '../../learning/settings.js';
import { BIAS_KEY } from '../../records/features/hash.js';
import type { Rows } from '../../records/features/rows.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import type { ModelSpec } from '../../records/spec.js';

export const DEFAULT_RANK = 8;
export const DEFAULT_FIELD_AWARE_RANK = 4;
const MAX_FIELDS = { mvm: 1000, ffm: 127 };

function fieldsIn({ fields, keys, starts, count }: Rows): number[] {
  const found = new Set<number>();
  for (let feature = 0; feature < starts[count]; feature++)
    if (keys[2 * feature] !== BIAS_KEY.high || keys[2 * feature + 1] !== BIAS_KEY.low) found.add(fields[feature]);
  return [...found];
}

/** Adds the rank, and for mvm and ffm the fields of the first rows, to an inferred spec. */
export function completeSpec(inferred: ModelSpec, { model, seed }: LearningConfig, rows: Rows): ModelSpec {
  const { type } = model;
  const rank = model.rank ?? (type === 'ffm' ? DEFAULT_FIELD_AWARE_RANK : DEFAULT_RANK);
  if (type === 'fm') return { ...inferred, type, seed, rank };
  const fields = fieldsIn(rows);
  if (type === 'mvm' && fields.length < 2 && rows.count > 0)
    throw usageError('mvm joins different fields, and the first records have only one. Use fm, or data with fields.');
  const maxFields = type === 'mvm' ? MAX_FIELDS.mvm : Math.min(MAX_FIELDS.ffm, Math.floor(MAX_FACTORS / rank) - 1);
  if (fields.length > maxFields) {
    throw usageError(
      `The data has ${fields.length} fields, and ${type} at rank ${rank} takes at most ${maxFields}. List some in input.ignore, or use fm.`,
    );
  }
  return { ...inferred, type, seed, rank, fields };
}

/** Fills in the defaults of `model.optimizer.factors`. They depend on the mean squared length of a row. */
export function factorSettings(
  { loss, rowNorm }: ModelSpec,
  { type, factors = {} }: ChosenOptimizer,
  rate: number,
): Partial<VectorSettings> {
  return {
    learningRate: factors.learningRate ?? (isAdaptive(type) ? 1.6 / Math.max(10, rowNorm) : rate),
    l2: factors.l2 ?? (hasNumericLabels(loss) ? 0.1 : 0.005),
    spread: factors.spread ?? 0.1 / Math.sqrt(rowNorm),
    after: factors.after ?? 10,
  };
}
