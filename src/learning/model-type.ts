import { FactorBatch, factorShape } from '../models/factorization/batch.js';
import { LinearBatch } from '../models/linear/batch.js';
import { SoftmaxBatch, softmaxShape } from '../models/linear/softmax-batch.js';
import { UserBatch } from '../models/module/batch.js';
import { userShape } from '../models/module/tensors.js';
import type { Rows } from '../records/features/rows.js';
import { MAX_FEATURES, MAX_WIDE_FLOATS } from '../records/kernel.js';
import type { ModelSpec } from '../records/spec.js';
import { HEAD_WIDTH, type Shape } from './key-layout.js';
import type { ModelBatch } from './model-batch.js';

/** A type of model whose weights are keyed rows in the shards. */
interface Family {
  /** What a key holds besides its first weight. */
  shape(spec: ModelSpec): Shape | undefined;
  batch(spec: ModelSpec, rows: Rows): ModelBatch;
}

const linear: Family = {
  shape: (spec) => (spec.loss === 'softmax' ? softmaxShape(spec) : undefined),
  batch: (spec, rows) => (spec.loss === 'softmax' ? new SoftmaxBatch(spec, rows) : new LinearBatch(spec, rows)),
};
const factors: Family = { shape: factorShape, batch: (spec, rows) => new FactorBatch(spec, rows) };

const FAMILIES: Record<Exclude<ModelSpec['type'], 'gbdt' | 'nomad'>, Family> = {
  linear,
  fm: factors,
  mvm: factors,
  ffm: factors,
  module: { shape: userShape, batch: (spec, rows) => new UserBatch(spec, rows) },
};

export const shapeOf = (spec: ModelSpec): Shape | undefined =>
  spec.type === 'gbdt' || spec.type === 'nomad' ? undefined : FAMILIES[spec.type].shape(spec);

export function createBatch(spec: ModelSpec, rows: Rows): ModelBatch {
  if (spec.type === 'gbdt' || spec.type === 'nomad') throw new TypeError(`${spec.type} has no keyed weights`);
  return FAMILIES[spec.type].batch(spec, rows);
}

/** The most features, and the most rows, that one pull can be for. The kernel pads each group to whole vectors. */
export function capacityOf(spec: ModelSpec): number {
  const shape = shapeOf(spec);
  if (!shape) return Infinity;
  const padded = HEAD_WIDTH + shape.groups * (4 * Math.ceil(shape.size / 4) + 2);
  return Math.min(MAX_FEATURES, Math.floor(MAX_WIDE_FLOATS / padded)) - 2;
}

/** The format version of the files that hold such a model. Format 1 knows one weight a key, and two losses. */
export const formatVersionOf = (loss: string, shape: Shape | undefined): number =>
  !shape && (loss === 'logistic' || loss === 'squared') ? 1 : 2;
