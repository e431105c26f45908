import type { PipelineConfig } from '../config/schema.js';
import type { ModelSpec } from '../features/spec.js';
import { Descent } from './descent.js';
import { Ftrl } from './ftrl.js';
import type { Optimizer, OptimizerSettings } from './optimizer.js';

export const OPTIMIZER_TYPES = ['ftrl', 'adagrad', 'sgd'];

export function createOptimizer(settings: OptimizerSettings): Optimizer {
  return settings.type === 'ftrl' ? new Ftrl(settings) : new Descent(settings, settings.type === 'adagrad');
}

/** Fills in the default rate. A wide row moves the score by many weights at once, so each must move less. */
export function optimizerSettings(
  config: PipelineConfig['model']['optimizer'],
  { rowNorm, loss }: ModelSpec,
): OptimizerSettings {
  const fixedRate = (loss === 'logistic' ? 0.2 : 0.05) / rowNorm;
  const learningRate = config.learningRate ?? (config.type === 'sgd' ? fixedRate : rowNorm ** -0.6);
  return {
    type: config.type,
    learningRate,
    beta: config.beta,
    l1: config.l1,
    l2: config.l2,
    halfLife: config.halfLife ?? 0,
  };
}
