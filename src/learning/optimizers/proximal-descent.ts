import type { KernelRule } from './optimizer.js';
import { MAX_WEIGHT, type Optimizer, type OptimizerSettings, RULES, softThreshold } from './optimizer.js';

/**
 * Proximal gradient descent, at a fixed rate (SGD) or at one that falls with a key's squared gradients (AdaGrad: Duchi,
 * Hazan and Singer, 2011). The state is the weight and that sum. Penalties apply once for each example with the key.
 */
export class ProximalDescent implements Optimizer {
  readonly width = 2;
  readonly rule: KernelRule;

  constructor(
    private readonly settings: OptimizerSettings,
    private readonly isAdaptive: boolean,
  ) {
    const { learningRate, beta, l1, l2 } = settings;
    this.rule = [isAdaptive ? RULES.adagrad : RULES.sgd, learningRate, beta, l1, l2];
  }

  weight(state: Float32Array, at: number): number {
    return state[at];
  }

  update(state: Float32Array, at: number, gradient: number, accumulator: number, count: number): void {
    const { learningRate, beta, l1, l2 } = this.settings;
    const rate = this.isAdaptive ? learningRate / (beta + Math.sqrt(accumulator)) : learningRate;
    const weight = softThreshold(state[at] - rate * gradient, rate * l1 * count) / (1 + rate * l2 * count);
    this.seed(state, at, Math.max(-MAX_WEIGHT, Math.min(MAX_WEIGHT, weight)), accumulator);
  }

  seed(state: Float32Array, at: number, weight: number, accumulator: number): void {
    state[at] = weight;
    state[at + 1] = accumulator;
  }
}
