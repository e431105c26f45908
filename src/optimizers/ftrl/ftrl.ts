import type { KernelRule } from '../../learning/optimizers/optimizer.js';
import { type Optimizer, type OptimizerSettings, softThreshold } from '../../learning/optimizers/optimizer.js';

/**
 * FTRL-proximal: McMahan et al., "Ad click prediction: a view from the trenches" (2013). The state is the paper's z and
 * n. assembly/table.kernel.ts has the same rule in WebAssembly.
 */
export class Ftrl implements Optimizer {
  readonly kernel: KernelRule;
  private readonly inverseRate: number;
  private readonly base: number;
  private readonly l1: number;

  constructor({ learningRate, beta, l1, l2 }: OptimizerSettings) {
    this.inverseRate = 1 / learningRate;
    this.base = beta / learningRate + l2;
    this.l1 = l1;
    this.kernel = { read: 'readFtrl', update: 'updateFtrl', parameters: [this.inverseRate, this.base, l1] };
  }

  weight(state: Float32Array, at: number): number {
    return softThreshold(-state[at], this.l1) / (this.base + Math.sqrt(state[at + 1]) * this.inverseRate);
  }

  update(state: Float32Array, at: number, gradient: number, accumulator: number): void {
    const root = Math.sqrt(state[at + 1]);
    const weight = softThreshold(-state[at], this.l1) / (this.base + root * this.inverseRate);
    state[at + 1] = accumulator;
    state[at] += gradient - (Math.sqrt(state[at + 1]) - root) * this.inverseRate * weight;
  }

  seed(state: Float32Array, at: number, weight: number, accumulator: number): void {
    state[at] = -weight * (this.base + Math.sqrt(accumulator) * this.inverseRate) - Math.sign(weight) * this.l1;
    state[at + 1] = accumulator;
  }
}
