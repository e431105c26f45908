import { SCALE_PLACE, weightPlaces } from '../models/wire.js';
import type { OptimizerSettings } from '../optimizers/optimizer.js';
import { KeyStore } from '../shards/key-store.js';
import { movesBetween } from '../shards/moves.js';
import type { Update } from '../shards/push-sum.js';

const NEVER = 0xffffffff;

/** A worker's own copy of the keys that it has met since its last push. It learns by the same code as a shard. */
export class LocalModel {
  private readonly store: KeyStore;
  private readonly places: Int32Array;

  constructor(optimizer: OptimizerSettings) {
    const { vector } = optimizer;
    // Only a shard knows how often a key has been seen, so only it starts factors that wait for that.
    this.store = new KeyStore(
      vector && vector.after > 1 ? { ...optimizer, vector: { ...vector, after: NEVER } } : optimizer,
    );
    this.places = weightPlaces(vector);
  }

  adopt(keys: Int32Array, pulled: Float32Array): void {
    this.store.set(keys, pulled);
  }

  pull(keys: Int32Array): Float32Array {
    return this.store.pull(keys);
  }

  /** Steps as if this many workers had the same gradients, and returns how far each weight has moved from `before`. */
  learn({ keys, values, counts }: Update, before: Float32Array, workers: number): Float32Array {
    const { store } = this;
    const { width } = store;
    if (workers === 1) store.push(keys, values, counts);
    else {
      const [allValues, allCounts] = [values.slice(), counts.slice()];
      for (let at = 0; at < values.length; at++) allValues[at] *= workers;
      for (let at = SCALE_PLACE; at < values.length; at += width) allValues[at] = values[at];
      for (let key = 0; key < counts.length; key++) allCounts[key] *= workers;
      store.push(keys, allValues, allCounts);
    }
    return movesBetween(before, store.pull(keys), width, this.places);
  }
}
