import type { Rule } from '../../base/settings/rules.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { DEFAULT_FIELD_AWARE_RANK, DEFAULT_RANK } from './spec.js';

function rules({ model, input }: PipelineConfig): Rule[] {
  const { type, loss } = model;
  return [
    [loss === 'softmax', `model.loss: ${type} has one output; softmax is for linear models and modules`],
    [
      type === 'mvm' && input.format === 'libsvm',
      'model.type: mvm joins different fields, and LIBSVM text has only one; use fm, or a format with fields',
    ],
  ];
}

export const settings: ComponentSettings = { sharedModelKeys: { rank: String(DEFAULT_RANK) }, rules };
export const fieldAwareSettings: ComponentSettings = {
  sharedModelKeys: { rank: String(DEFAULT_FIELD_AWARE_RANK) },
  rules,
};
