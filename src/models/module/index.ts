import { isDeepStrictEqual } from 'node:util';
import { capacityFor } from '../../learning/key-layout.js';
import type { VectorSettings } from '../../learning/optimizers/optimizer.js';
import type { ModelSettings } from '../../learning/settings.js';
import type { ModelSpec } from '../../records/spec.js';
import type { ModelType } from '../../training/interfaces/model-type.js';
import { ModuleBatch } from './batch.js';
import { loadModelModule } from './load.js';
import type { ModuleSpec } from './module.js';
import { hasRule, moduleAt } from './module.js';
import { settings } from './settings.js';
import { startingBlocks } from './starting-blocks.js';
import { describeModule, taskOf, userShape } from './tensors.js';
import { ModuleUpdateRule } from './update-rule.js';

declare module '../../learning/settings.js' {
  interface ModelSettings {
    options?: Record<string, unknown>;
  }
}

function describeConfigured({ module, options = {} }: ModelSettings, spec: ModelSpec): ModuleSpec | undefined {
  return module === undefined ? undefined : describeModule(moduleAt(module), taskOf(spec, options));
}

/** The part of a module that decides how its weights are stored. */
function layoutOf(module: ModuleSpec | undefined): unknown {
  return module && { name: module.name, size: module.size, dense: module.dense, stateSize: module.stateSize ?? null };
}

function vectorSettings(spec: ModelSpec): Partial<VectorSettings> {
  const { name, spread, stateSize, options } = spec.module as ModuleSpec;
  if (stateSize === undefined) return { spread };
  return { spread, rule: name, ruleState: stateSize, ruleOptions: JSON.stringify(options) };
}

/** A model whose scores and gradients, and optionally its update rule, are the user's own JavaScript. */
export const userModule: ModelType = {
  kind: 'model',
  name: 'module',
  settings,
  supports: ['ownGradients'],
  completeSpec: (spec, { model, seed }) => ({ ...spec, seed, module: describeConfigured(model, spec) }),
  fixedSettings: (stored, model) => [
    ['model.module', layoutOf(stored.module), layoutOf(describeConfigured(model, stored))],
  ],
  // Options may change between runs, as long as the tensors keep their sizes.
  updateSpec: (stored, model) =>
    isDeepStrictEqual(stored.module?.options, model.options ?? {})
      ? stored
      : { ...stored, module: describeConfigured(model, stored) },
  rowCapacity: (spec) => capacityFor(userShape(spec)),
  describe: ({ module }) => `a model of the module ${module?.name}`,
  keyed: { shape: userShape, batch: (spec, rows) => new ModuleBatch(spec, rows), vectorSettings, startingBlocks },
  userCode: {
    load: loadModelModule,
    hasRule: ({ rule, ruleState }) => hasRule(rule, ruleState),
    createRule: (optimizerSettings, optimizer) => new ModuleUpdateRule(optimizerSettings, optimizer),
  },
};
