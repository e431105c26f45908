import { mix } from '../../records/features/hash.js';
import { HEAD_WIDTH } from '../key-layout.js';
import { type Optimizer, type OptimizerSettings, STATE_WIDTH, type VectorSettings } from './optimizer.js';

export const MAX_ACCUMULATOR = 1e36;

/** One key's part of a push. The store reuses one such object for every key, so do not keep it. */
export interface KeyPush {
  high: number;
  low: number;
  /** The key's index in the push, and the index in `values` at which its floats start. */
  index: number;
  from: number;
  values: Float32Array;
  /** The number of examples that had the key in this push. */
  count: number;
  /** The number of examples that had the key in all pushes, including this one. */
  seen: number;
}

/**
 * How a shard stores and learns the weights that follow a key's first weight. `at` is the index in `state` of the first
 * weight's state. `to` and `from` are the index in `pulled` at which the key's groups start.
 */
export interface GroupRule {
  /** The number of floats of state after those of the first weight. */
  readonly width: number;
  read(state: Float32Array, at: number, pulled: Float32Array, to: number): void;
  write(state: Float32Array, at: number, pulled: Float32Array, from: number): void;
  /** Sets a new key's starting values. */
  start(state: Float32Array, at: number, high: number, low: number): void;
  /** Called for every key of a push before any key is changed, so it may throw. `state` is undefined for a new key. */
  prepare?(state: Float32Array | undefined, at: number, push: KeyPush): void;
  /** Called after the first weight has been updated. */
  update(state: Float32Array, at: number, push: KeyPush): void;
}

/** Returns a roughly standard normal value that depends only on the arguments, and so not on the number of shards. */
export function startingValue(high: number, low: number, seed: number, index: number): number {
  const hash = mix(mix(high ^ Math.imul(seed, 0x27d4eb2f)) + low + Math.imul(index + 1, 0x9e3779b1));
  return ((hash & 255) + ((hash >> 8) & 255) + ((hash >> 16) & 255) + (hash >>> 24) - 510) / 147.8;
}

/** Returns the factor by which an accumulator decays over `count` examples. */
export const decayOf = (halfLife: number, count: number): number => (halfLife > 0 ? 2 ** (-count / halfLife) : 1);

/** Groups of one weight each, which the optimiser updates as it does the first weight. */
export class ScalarGroups implements GroupRule {
  width: number;
  protected readonly vector: VectorSettings;
  /** The floats of each weight's state. */
  private readonly stride: number;

  constructor(
    protected readonly settings: OptimizerSettings,
    private readonly optimizer: Optimizer,
  ) {
    this.vector = settings.vector as VectorSettings;
    this.stride = optimizer.stateWidth ?? STATE_WIDTH;
    this.width = this.stride * this.vector.groups;
  }

  read(state: Float32Array, at: number, pulled: Float32Array, to: number): void {
    for (let group = 0; group < this.vector.groups; group++) {
      const weightAt = at + this.stride * (group + 1);
      pulled[to + 2 * group] = this.optimizer.weight(state, weightAt);
      pulled[to + 2 * group + 1] = state[weightAt + 1];
    }
  }

  write(state: Float32Array, at: number, pulled: Float32Array, from: number): void {
    for (let group = 0; group < this.vector.groups; group++)
      this.optimizer.seed(
        state,
        at + this.stride * (group + 1),
        pulled[from + 2 * group],
        pulled[from + 2 * group + 1],
      );
  }

  /** An optimiser may derive a weight from its state, so starting values must be set through `seed`. */
  start(state: Float32Array, at: number, high: number, low: number): void {
    const { groups, spread, seed } = this.vector;
    for (let weight = 0; weight <= groups && spread > 0; weight++)
      this.optimizer.seed(state, at + this.stride * weight, spread * startingValue(high, low, seed, weight), 0);
  }

  update(state: Float32Array, at: number, { values, from, count }: KeyPush): void {
    const decay = decayOf(this.settings.halfLife, count);
    for (let float = 0; float < 2 * this.vector.groups; float += 2) {
      const weightAt = at + STATE_WIDTH + float;
      const accumulator = Math.min(
        MAX_ACCUMULATOR,
        decay * state[weightAt + 1] + values[from + HEAD_WIDTH + float + 1],
      );
      this.optimizer.update(state, weightAt, values[from + HEAD_WIDTH + float], accumulator, count);
    }
  }
}
