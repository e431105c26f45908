import * as z from 'zod';
import type { RawSettings } from '../../base/settings/values.js';
import { isMapping } from '../../base/settings/values.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';

const modelKeys = {
  module: z
    .string()
    .min(1)
    .optional()
    .describe('The file of [a model of your own](models.md#your-own-model). It implies this type'),
  options: z.record(z.string(), z.json()).optional().describe('Options that are passed to that module'),
};

function withImpliedType(pipeline: RawSettings): RawSettings {
  const { model } = pipeline;
  if (!isMapping(model) || model.module === undefined) return pipeline;
  return { ...pipeline, model: { ...model, type: model.type ?? 'module' } };
}

export const settings: ComponentSettings = {
  modelKeys,
  paths: /^model\.module$/,
  prepare: withImpliedType,
  rules: ({ model }) => [
    [!model.module, 'model.module: is required with type module; name the file of its code'],
    [
      model.loss && model.loss !== 'squared' && hasNumericLabels(model.loss),
      `model.loss: a module cannot learn with ${model.loss} loss; use squared loss, or a built-in model type`,
    ],
  ],
};
