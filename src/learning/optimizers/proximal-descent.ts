import { type KernelRule, MAX_WEIGHT, type OptimizerSettings, softThreshold } from './optimizer.js';
import { StoredWeights } from './stored-weights.js';

/** A base for optimisers that take proximal gradient steps. Penalties apply once for each example that has the key. */
export abstract class ProximalDescent extends StoredWeights {
  /** A subclass passes `kernel` if it has a WebAssembly rule. */
  constructor(
    protected readonly settings: OptimizerSettings,
    override readonly kernel?: KernelRule,
  ) {
    super();
  }

  /** Returns the step size for a key whose squared gradients sum to `accumulator`. */
  protected abstract rateAt(accumulator: number): number;

  override update(state: Float32Array, at: number, gradient: number, accumulator: number, count: number): void {
    const { l1, l2 } = this.settings;
    const rate = this.rateAt(accumulator);
    const weight = softThreshold(state[at] - rate * gradient, rate * l1 * count) / (1 + rate * l2 * count);
    this.seed(state, at, Math.max(-MAX_WEIGHT, Math.min(MAX_WEIGHT, weight)), accumulator);
  }
}
