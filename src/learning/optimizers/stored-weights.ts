import type { KernelRule, Optimizer } from './optimizer.js';

/** Stores each weight as it is, and never changes one. It suits tables that only serve, and a user's own update rule. */
export class StoredWeights implements Optimizer {
  readonly kernel?: KernelRule = { read: 'readStoredWeights', update: 'updateStatistics', parameters: [] };

  weight(state: Float32Array, at: number): number {
    return state[at];
  }

  update(_state: Float32Array, _at: number, _gradient: number, _accumulator: number, _count: number): void {}

  seed(state: Float32Array, at: number, weight: number, accumulator: number): void {
    state[at] = weight;
    state[at + 1] = accumulator;
  }
}
