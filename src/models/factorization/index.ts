import { capacityFor } from '../../learning/key-layout.js';
import type { ModelType } from '../../training/interfaces/model-type.js';
import { FACTOR_TYPES, FactorBatch, factorShape } from './batch.js';
import { fieldAwareSettings, settings } from './settings.js';
import { completeSpec, factorSettings } from './spec.js';

/* Factorisation machines: plain (Rendle, 2010), multi-view (Cao et al., 2016) and field-aware (Juan et al., 2016). */

export const factorizationMachines: ModelType[] = FACTOR_TYPES.map((name) => ({
  kind: 'model',
  name,
  settings: name === 'ffm' ? fieldAwareSettings : settings,
  supports: ['modelSet', 'factors'],
  completeSpec,
  rowCapacity: (spec) => capacityFor(factorShape(spec)),
  describe: ({ rank }) => `an ${name} model of rank ${rank}`,
  keyed: { shape: factorShape, batch: (spec, rows) => new FactorBatch(spec, rows), vectorSettings: factorSettings },
}));
