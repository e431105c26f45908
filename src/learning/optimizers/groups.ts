import { mix } from '../../records/features/hash.js';
import { HEAD_WIDTH } from '../key-layout.js';
import { type Optimizer, type OptimizerSettings, STATE_WIDTH, type VectorSettings } from './optimizer.js';

export const MAX_ACCUMULATOR = 1e36;

/** One key's part of a push. A store fills one such object for key after key. */
export interface Change {
  high: number;
  low: number;
  /** Its index in the push, and where its floats start in `values`. */
  index: number;
  from: number;
  values: Float32Array;
  /** The examples that held the key: in this push, and in all pushes with this one. */
  count: number;
  seen: number;
}

/**
 * How a shard keeps and learns what follows a key's first weight. `at` is where the key's state starts, with that of its
 * first weight. `to` and `from` are where its groups start, laid out as in a pull.
 */
export interface Groups {
  /** Floats of state after those of the first weight. */
  readonly width: number;
  read(state: Float32Array, at: number, pulled: Float32Array, to: number): void;
  write(state: Float32Array, at: number, pulled: Float32Array, from: number): void;
  /** Gives a new key its starting values. */
  start(state: Float32Array, at: number, high: number, low: number): void;
  /** Where it exists, it is called for every key of a push before any is changed. It may throw. */
  prepare?(state: Float32Array | undefined, at: number, change: Change): void;
  /** Called after the first weight has been updated. */
  update(state: Float32Array, at: number, change: Change): void;
}

/** About normal, with a deviation of 1. It depends on nothing else, so the layout of shards cannot matter. */
export function startingValue(high: number, low: number, seed: number, index: number): number {
  const hash = mix(mix(high ^ Math.imul(seed, 0x27d4eb2f)) + low + Math.imul(index + 1, 0x9e3779b1));
  return ((hash & 255) + ((hash >> 8) & 255) + ((hash >> 16) & 255) + (hash >>> 24) - 510) / 147.8;
}

export const decayOf = (halfLife: number, count: number): number => (halfLife > 0 ? 2 ** (-count / halfLife) : 1);

/** Groups of one weight, each of which learns as the first does. */
export class Scalars implements Groups {
  width: number;
  protected readonly vector: VectorSettings;

  constructor(
    protected readonly settings: OptimizerSettings,
    private readonly optimizer: Optimizer,
  ) {
    this.vector = settings.vector as VectorSettings;
    this.width = 2 * this.vector.groups;
  }

  read(state: Float32Array, at: number, pulled: Float32Array, to: number): void {
    for (let float = 0; float < 2 * this.vector.groups; float += 2) {
      pulled[to + float] = this.optimizer.weight(state, at + STATE_WIDTH + float);
      pulled[to + float + 1] = state[at + STATE_WIDTH + float + 1];
    }
  }

  write(state: Float32Array, at: number, pulled: Float32Array, from: number): void {
    for (let float = 0; float < 2 * this.vector.groups; float += 2)
      this.optimizer.seed(state, at + STATE_WIDTH + float, pulled[from + float], pulled[from + float + 1]);
  }

  /** FTRL's state is set so that it gives the starting value, which its first push would otherwise erase. */
  start(state: Float32Array, at: number, high: number, low: number): void {
    const { groups, spread, seed } = this.vector;
    for (let weight = 0; weight <= groups && spread > 0; weight++)
      this.optimizer.seed(state, at + 2 * weight, spread * startingValue(high, low, seed, weight), 0);
  }

  update(state: Float32Array, at: number, { values, from, count }: Change): void {
    const decay = decayOf(this.settings.halfLife, count);
    for (let float = 0; float < 2 * this.vector.groups; float += 2) {
      const own = at + STATE_WIDTH + float;
      const accumulator = Math.min(MAX_ACCUMULATOR, decay * state[own + 1] + values[from + HEAD_WIDTH + float + 1]);
      this.optimizer.update(state, own, values[from + HEAD_WIDTH + float], accumulator, count);
    }
  }
}
