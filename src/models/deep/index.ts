import { capacityFor } from '../../learning/key-layout.js';
import type { ModelType } from '../../training/interfaces/model-type.js';
import { DeepBatch, DeepLaneBatch } from './batch.js';
import { embeddingShape } from './network.js';
import { settings } from './settings.js';
import { completeSpec, embeddingSettings } from './spec.js';

/** The linear model, plus a learned share of a small network over its features' embeddings. */
export const deep: ModelType = {
  kind: 'model',
  name: 'deep',
  settings,
  supports: ['modelSet', 'factors', 'lanes', 'denseKeys'],
  completeSpec,
  rowCapacity: (spec) => capacityFor(embeddingShape(spec)),
  describe: ({ rank }) => `a deep model of rank ${rank}`,
  keyed: {
    shape: embeddingShape,
    batch: (spec, rows, learnsInLanes) => (learnsInLanes ? new DeepLaneBatch(spec, rows) : new DeepBatch(spec, rows)),
    vectorSettings: embeddingSettings,
  },
};
