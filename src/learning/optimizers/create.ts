import type { ModelSpec } from '../../records/spec.js';
import type { Shape } from '../key-layout.js';
import { modelDefinitionOf, shapeOf, userCode } from '../model-type.js';
import type { ChosenOptimizer } from '../settings.js';
import { FactorGroups } from './factor-groups.js';
import type { GroupRule } from './groups.js';
import { ScalarGroups } from './groups.js';
import type { Optimizer, OptimizerSettings, VectorSettings } from './optimizer.js';
import { NO_OPTIMIZER, optimizerTypeOf } from './optimizer-type.js';
import { StoredWeights } from './stored-weights.js';

export function createOptimizer(settings: OptimizerSettings): Optimizer {
  if (settings.type === NO_OPTIMIZER || settings.vector?.rule) return new StoredWeights();
  return optimizerTypeOf(settings.type).create(settings);
}

/** Returns the update rule for the weights that follow a key's first weight, or undefined if a key has only one. */
export function createGroupRule(settings: OptimizerSettings, optimizer: Optimizer): GroupRule | undefined {
  const { vector } = settings;
  if (!vector) return undefined;
  if (vector.rule) return userCode()?.createRule(settings, optimizer);
  return vector.after > 0 || vector.size > 1
    ? new FactorGroups(settings, optimizer)
    : new ScalarGroups(settings, optimizer);
}

/** Returns the settings of further weights that start at 0 and learn as the first weight does. */
export function plainVector(shape: Shape, seed = 0): VectorSettings {
  return { ...shape, seed, learningRate: 0, l2: 0, spread: 0, after: 0, rule: '', ruleState: 0, ruleOptions: '' };
}

/** Fills in the defaults that depend on the model and its data. */
export function optimizerSettings(config: ChosenOptimizer, spec: ModelSpec): OptimizerSettings {
  const { type, beta, l1, l2, halfLife = 0 } = config;
  const learningRate = config.learningRate ?? optimizerTypeOf(type).defaultRate(spec);
  const settings = { type, learningRate, beta, l1, l2, halfLife };
  const shape = shapeOf(spec);
  if (!shape) return settings;
  const ownSettings = modelDefinitionOf(spec.type).keyed?.vectorSettings?.(spec, config, learningRate);
  return { ...settings, vector: { ...plainVector(shape, spec.seed), ...ownSettings } };
}
