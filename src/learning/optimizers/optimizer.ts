import type { Shape } from '../key-layout.js';

/** Gradient descent diverges if the rate is too high. This bound keeps the weights finite. */
export const MAX_WEIGHT = 1e15;

/** How the groups that follow a key's first weight are stored and learned. shard.proto describes each setting. */
export interface VectorSettings extends Shape {
  learningRate: number;
  l2: number;
  spread: number;
  seed: number;
  after: number;
  rule: string;
  ruleState: number;
  ruleOptions: string;
}

export interface OptimizerSettings {
  type: string;
  learningRate: number;
  beta: number;
  l1: number;
  l2: number;
  /** This is 0 if accumulators do not decay. */
  halfLife: number;
  /** Absent if each key has one weight. */
  vector?: VectorSettings;
}

/** A weight's state is two floats: one that the optimiser defines, and the accumulator of its squared gradients. */
export const STATE_WIDTH = 2;

/**
 * Names the WebAssembly version of an update rule, which the table applies to many keys in one call. An optimiser
 * exports the functions from its own assembly/table.kernel.ts. See parameter-server/table/assembly/heads.ts.
 */
export interface KernelRule {
  read: string;
  update: string;
  /** Up to eight numbers, which the functions read with `parameter(index)`. */
  parameters: number[];
}

/** An update rule. `at` is the index in `state` at which a weight's state starts. */
export interface Optimizer {
  /** An optional fast path. Without it, the table calls the methods below for each key. */
  readonly kernel?: KernelRule;
  /** The floats of a weight's state, if there are more than `STATE_WIDTH`. The second is always an accumulator. */
  readonly stateWidth?: number;
  /** Must return 0 for a state of zeros, which is how the table reads a key that it does not hold. */
  weight(state: Float32Array, at: number): number;
  /** Applies the summed gradient of `count` examples, and stores the accumulator that now includes them. */
  update(state: Float32Array, at: number, gradient: number, accumulator: number, count: number): void;
  /** Sets the state so that `weight()` returns this weight. */
  seed(state: Float32Array, at: number, weight: number, accumulator: number): void;
}

/** An optimiser with lanes. Its `kernel` and `weight` read blended weights, and `seed` sets all lanes alike. */
export interface LaneOptimizer extends Optimizer {
  /** Reads and updates every lane of every output. */
  readonly laneKernel: KernelRule;
  /** Sets the lanes' shares in the blended weight. */
  serve(shares: Float32Array): void;
}

export function softThreshold(value: number, by: number): number {
  // Without an L1 penalty, this avoids a branch on the sign, which would be mispredicted for every other key.
  if (by === 0) return value + 0;
  if (value > by) return value - by;
  return value < -by ? value + by : 0;
}
