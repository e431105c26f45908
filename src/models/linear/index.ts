import type { Shape } from '../../learning/key-layout.js';
import { capacityFor } from '../../learning/key-layout.js';
import { LaneBatch } from '../../learning/lane-batch.js';
import type { ModelBatch } from '../../learning/model-batch.js';
import type { Rows } from '../../records/features/rows.js';
import type { ModelSpec } from '../../records/spec.js';
import type { ModelType } from '../../training/interfaces/model-type.js';
import { LinearBatch } from './batch.js';
import { SoftmaxBatch, softmaxShape } from './softmax-batch.js';

/** Under softmax a key has one weight for each class. Under every other loss it has a single weight. */
function shape(spec: ModelSpec): Shape | undefined {
  return spec.loss === 'softmax' ? softmaxShape(spec) : undefined;
}

function batch(spec: ModelSpec, rows: Rows, learnsInLanes: boolean): ModelBatch {
  if (learnsInLanes) return new LaneBatch(spec, rows, shape(spec));
  return spec.loss === 'softmax' ? new SoftmaxBatch(spec, rows) : new LinearBatch(spec, rows);
}

export const linear: ModelType = {
  kind: 'model',
  name: 'linear',
  supports: ['modelSet', 'additive', 'lanes'],
  rowCapacity: (spec) => capacityFor(shape(spec)),
  keyed: { shape, batch },
};
