import type { Shape } from '../key-layout.js';

/** A rate that is too high makes plain descent diverge; the weights then stay large, but finite. */
export const MAX_WEIGHT = 1e15;

/** How the groups that follow a key's first weight are kept and learned. shard.proto describes each setting. */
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
  /** 0 where accumulators do not decay. */
  halfLife: number;
  /** Absent where a key has one weight. */
  vector?: VectorSettings;
}

/** An update rule. A key's state is `width` floats of `state` from `at`; the second is its sum of squared gradients. */
export interface Optimizer {
  readonly width: number;
  /** The same rule for a table's kernel, which applies it to the first weight of many keys at once. */
  readonly rule: KernelRule;
  weight(state: Float32Array, at: number): number;
  /** Applies the summed gradient of `count` examples, and stores the accumulator that now includes them. */
  update(state: Float32Array, at: number, gradient: number, accumulator: number, count: number): void;
  /** Sets the state so that `weight` gives this weight. */
  seed(state: Float32Array, at: number, weight: number, accumulator: number): void;
}

export function softThreshold(value: number, by: number): number {
  // The usual case goes without a branch on the sign, which would be mispredicted for every other key.
  if (by === 0) return value + 0;
  return value > by ? value - by : value < -by ? value + by : 0;
}

export const RULES = { ftrl: 0, adagrad: 1, sgd: 2 };
/** An optimiser as assembly/table/heads.ts takes it. */
export type KernelRule = [kind: number, learningRate: number, beta: number, l1: number, l2: number];
