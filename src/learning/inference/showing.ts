import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { defaultModelType } from '../model-type.js';
import type { LearningConfig } from '../settings.js';
import { inferSpec } from './infer.js';

/** Infers the spec of records that are only shown, and so need neither a label nor the pipeline's type of model. */
export function specForShowing(sample: Records, config: LearningConfig, decoders: Decoders): ModelSpec {
  const model = { ...config.model, type: defaultModelType(), loss: undefined };
  return inferSpec(sample, { ...config, model }, decoders, { mayLackLabel: true }).spec;
}
