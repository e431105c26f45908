import type { Rows } from '../features/rows.js';
import type { ModelSpec } from '../features/spec.js';
import type { ModelBatch } from './batch.js';
import { LinearBatch } from './linear.js';
import type { Shape } from './wire.js';

/** A type of model whose weights are keyed rows in the shards. */
interface Family {
  /** What a key holds besides its first weight. */
  shape(spec: ModelSpec): Shape | undefined;
  batch(spec: ModelSpec, rows: Rows): ModelBatch;
}

const FAMILIES: Record<ModelSpec['type'], Family> = {
  linear: { shape: () => undefined, batch: (spec, rows) => new LinearBatch(spec, rows) },
};

export const shapeOf = (spec: ModelSpec): Shape | undefined => FAMILIES[spec.type].shape(spec);

export const createBatch = (spec: ModelSpec, rows: Rows): ModelBatch => FAMILIES[spec.type].batch(spec, rows);
