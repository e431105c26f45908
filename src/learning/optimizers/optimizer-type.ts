import { isFactorType } from '../../models/factorization/batch.js';
import { Factors } from '../../models/factorization/factor-updates.js';
import { UserRule } from '../../models/module/update-rule.js';
import { Ftrl } from '../../optimizers/ftrl/ftrl.js';
import type { ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import type { Shape } from '../key-layout.js';
import { shapeOf } from '../model-type.js';
import { type Groups, Scalars } from './groups.js';
import type { Optimizer, OptimizerSettings, VectorSettings } from './optimizer.js';
import { ProximalDescent } from './proximal-descent.js';

type OptimizerConfig = PipelineConfig['model']['optimizer'];

export const OPTIMIZER_TYPES = ['ftrl', 'adagrad', 'sgd'];

export function createOptimizer(settings: OptimizerSettings): Optimizer {
  const { type, vector } = settings;
  return type === 'ftrl' && !vector?.rule ? new Ftrl(settings) : new ProximalDescent(settings, type === 'adagrad');
}

export function createGroups(settings: OptimizerSettings, optimizer: Optimizer): Groups | undefined {
  const { vector } = settings;
  if (!vector) return undefined;
  if (vector.rule) return new UserRule(settings, optimizer);
  return vector.after > 0 || vector.size > 1 ? new Factors(settings) : new Scalars(settings, optimizer);
}

/** For weights that start at 0 and learn as the first does. */
export const plainVector = (shape: Shape, seed = 0): VectorSettings => ({
  ...shape,
  seed,
  learningRate: 0,
  l2: 0,
  spread: 0,
  after: 0,
  rule: '',
  ruleState: 0,
  ruleOptions: '',
});

function vectorSettings(
  { type, factors = {} }: OptimizerConfig,
  spec: ModelSpec,
  rate: number,
): VectorSettings | undefined {
  const { module, seed = 0, rowNorm } = spec;
  const shape = shapeOf(spec);
  if (!shape) return undefined;
  const plain = plainVector(shape, seed);
  if (module?.stateSize !== undefined) {
    const rule = { rule: module.name, ruleState: module.stateSize, ruleOptions: JSON.stringify(module.options) };
    return { ...plain, ...rule, spread: module.spread };
  }
  if (!isFactorType(spec.type)) return { ...plain, spread: module?.spread ?? 0 };
  return {
    ...plain,
    learningRate: factors.learningRate ?? (type === 'sgd' ? rate : 1.6 / Math.max(10, rowNorm)),
    l2: factors.l2 ?? (spec.loss === 'squared' ? 0.1 : 0.005),
    spread: factors.spread ?? 0.1 / Math.sqrt(rowNorm),
    after: factors.after ?? 10,
  };
}

/** Fills in the default rates. A wide row moves the score by many weights at once, so each must move less. */
export function optimizerSettings(config: OptimizerConfig, spec: ModelSpec): OptimizerSettings {
  const { rowNorm, loss } = spec;
  const fixedRate = (loss === 'logistic' || loss === 'softmax' ? 0.2 : 0.05) / rowNorm;
  const learningRate = config.learningRate ?? (config.type === 'sgd' ? fixedRate : rowNorm ** -0.6);
  const vector = vectorSettings(config, spec, learningRate);
  return {
    type: config.type,
    learningRate,
    beta: config.beta,
    l1: config.l1,
    l2: config.l2,
    halfLife: config.halfLife ?? 0,
    ...(vector && { vector }),
  };
}
