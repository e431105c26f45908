import { isDeepStrictEqual } from 'node:util';
import { usageError } from '../base/errors.js';
import { isFactorType } from '../models/factorization/batch.js';
import { moduleAt } from '../models/module/module.js';
import { describeModule, taskOf } from '../models/module/tensors.js';
import { BIAS_KEY, ENCODING_VERSION } from '../records/features/hash.js';
import { labelIdentity } from '../records/features/labels.js';
import type { Rows } from '../records/features/rows.js';
import type { ModelSpec, ModuleSpec } from '../records/spec.js';
import type { PipelineConfig } from '../training/settings/pipeline.js';

/* The parts of a spec that belong to its type of model. */

const MAX_FIELDS = { mvm: 1000, ffm: 127 };
/** A key's factors, over all fields. */
export const MAX_FACTORS = 4096;

function fieldsIn({ fields, keys, starts, count }: Rows): number[] {
  const found = new Set<number>();
  for (let at = 0; at < starts[count]; at++)
    if (keys[2 * at] !== BIAS_KEY.high || keys[2 * at + 1] !== BIAS_KEY.low) found.add(fields[at]);
  return [...found];
}

const moduleOf = ({ module, options = {} }: PipelineConfig['model'], spec: ModelSpec): ModuleSpec | undefined =>
  module === undefined ? undefined : describeModule(moduleAt(module), taskOf(spec, options));

/** Makes a linear model's spec into one of the configured type. `rows` are the first of the data. */
export function withModel(linear: ModelSpec, { model, seed }: PipelineConfig, rows: Rows): ModelSpec {
  const { type } = model;
  if (type === 'gbdt')
    return {
      ...linear,
      type,
      encoding: ENCODING_VERSION,
      bias: false,
      normalize: false,
      target: { center: 0, scale: 1 },
    };
  if (type === 'module') return { ...linear, type, seed, module: moduleOf(model, linear) };
  if (!isFactorType(type)) return linear;
  const rank = model.rank ?? (type === 'ffm' ? 4 : 8);
  if (type === 'fm') return { ...linear, type, seed, rank };
  const fields = fieldsIn(rows);
  if (type === 'mvm' && fields.length < 2 && rows.count > 0)
    throw usageError('mvm joins different fields, and the first records have only one. Use fm, or data with fields.');
  const most = type === 'mvm' ? MAX_FIELDS.mvm : Math.min(MAX_FIELDS.ffm, Math.floor(MAX_FACTORS / rank) - 1);
  if (fields.length > most) {
    throw usageError(
      `The data has ${fields.length} fields, and ${type} at rank ${rank} takes ${most}. List some in input.ignore, or use fm.`,
    );
  }
  return { ...linear, type, seed, rank, fields };
}

/** The settings that stored weights depend on, each with its stored and its configured value. */
export function fixedSettings(stored: ModelSpec, { model }: PipelineConfig): [string, unknown, unknown][] {
  const sorted = (classes: string[] | undefined): unknown => classes?.map(labelIdentity).sort();
  const layoutOf = (module: ModuleSpec | undefined): unknown =>
    module && { name: module.name, size: module.size, dense: module.dense, stateSize: module.stateSize ?? null };
  return [
    ['model.type', stored.type, model.type],
    ['model.loss', stored.loss, model.loss ?? stored.loss],
    ['model.normalize', stored.normalize, model.normalize ?? stored.normalize],
    ['model.rank', stored.rank, model.rank ?? stored.rank],
    ['model.classes', sorted(stored.classes), sorted(model.classes ?? stored.classes)],
    ['model.module', layoutOf(stored.module), layoutOf(moduleOf(model, stored))],
  ];
}

/** A module's options may change between runs, where they leave its tensors as they are. */
export const withOptions = (spec: ModelSpec, { model }: PipelineConfig): ModelSpec =>
  spec.module && !isDeepStrictEqual(spec.module.options, model.options ?? {})
    ? { ...spec, module: moduleOf(model, spec) }
    : spec;
