import type { VectorSettings } from '../../learning/optimizers/optimizer.js';
import { isAdaptive } from '../../learning/optimizers/optimizer-type.js';
import type { ChosenOptimizer, LearningConfig } from '../../learning/settings.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import type { ModelSpec } from '../../records/spec.js';

export const DEFAULT_RANK = 32;

export function completeSpec(inferred: ModelSpec, { model, seed }: LearningConfig): ModelSpec {
  return { ...inferred, type: model.type, seed, rank: model.rank ?? DEFAULT_RANK };
}

/**
 * Fills in the defaults of `model.optimizer.factors`, which govern the embeddings and the dense weights. They are bolder
 * than a factorisation machine's, because the blend discounts a network that does harm.
 */
export function embeddingSettings(
  { loss, rowNorm }: ModelSpec,
  { type, factors = {} }: ChosenOptimizer,
  rate: number,
): Partial<VectorSettings> {
  return {
    learningRate: factors.learningRate ?? (isAdaptive(type) ? 1.6 / Math.max(10, rowNorm) : rate),
    l2: factors.l2 ?? (hasNumericLabels(loss) ? 0.1 : 0.01),
    spread: factors.spread ?? 0.3 / Math.sqrt(rowNorm),
    after: factors.after ?? 1,
  };
}
