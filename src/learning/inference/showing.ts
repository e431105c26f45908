import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { defaultModelType } from '../model-type.js';
import type { LearningConfig } from '../settings.js';
import { externalLabelsOf } from './external-labels.js';
import { inferSpec } from './infer.js';

/** Infers the spec of records that are only shown, and so need neither a label nor the pipeline's type of model. */
export function specForShowing(sample: Records, config: LearningConfig, decoders: Decoders): ModelSpec {
  // The loss decides whether an external amount may be negative.
  const loss = externalLabelsOf(config)?.areAmounts ? (config.model.loss ?? 'squared') : undefined;
  const model = { ...config.model, type: defaultModelType(), loss };
  return inferSpec(sample, { ...config, model }, decoders, { mayLackLabel: true }).spec;
}
