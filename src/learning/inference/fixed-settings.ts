import { labelIdentity } from '../../records/features/labels.js';
import type { ModelSpec } from '../../records/spec.js';
import { chosenLoss } from '../losses.js';
import type { FixedSetting } from '../model-type.js';
import { modelDefinitionOf } from '../model-type.js';
import type { LearningConfig } from '../settings.js';

/** Returns the settings that stored weights depend on, each with its stored and its configured value. */
export function fixedSettings(stored: ModelSpec, { model }: LearningConfig): FixedSetting[] {
  const sorted = (classes: string[] | undefined): unknown => classes?.map(labelIdentity).sort();
  return [
    ['model.type', stored.type, model.type],
    ['model.loss', stored.loss, chosenLoss(model, stored.loss)],
    ['model.normalize', stored.normalize, model.normalize ?? stored.normalize],
    ['model.rank', stored.rank, model.rank ?? stored.rank],
    ['model.classes', sorted(stored.classes), sorted(model.classes ?? stored.classes)],
    ...(modelDefinitionOf(stored.type).fixedSettings?.(stored, model) ?? []),
  ];
}
