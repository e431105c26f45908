import { SCALE_PLACE } from '../../learning/key-layout.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { movesBetween } from '../../parameter-server/shard/moves.js';
import { KeyStore } from '../../parameter-server/table/key-store.js';
import type { PushVectors } from '../../parameter-server/table/push-sum.js';

/**
 * A worker's own copy of the keys that it has seen since its last push. The copy learns by the same code as a shard.
 */
export class LocalModel {
  private readonly store: KeyStore;
  private workers = 1;

  constructor(private readonly optimizer: OptimizerSettings) {
    this.store = new KeyStore(optimizer);
  }

  /** Forgets all keys. Later steps are taken as if `workers` workers had the same gradients. */
  restart(workers: number): void {
    const { optimizer, store } = this;
    const { vector } = optimizer;
    this.workers = workers;
    store.table.clear();
    // Counts are multiplied too, so the threshold is scaled, or factors would start here sooner than on their shard.
    store.setOptimizer({ ...optimizer, vector: vector && { ...vector, after: vector.after * workers } });
  }

  adopt(keys: Int32Array, pulled: Float32Array): void {
    this.store.set(keys, pulled);
  }

  pull(keys: Int32Array): Float32Array {
    return this.store.pull(keys);
  }

  /** Takes a step, and returns how far each weight has moved from `before`. */
  learn({ keys, values, counts }: PushVectors, before: Float32Array): Float32Array {
    const { store, workers } = this;
    const { width } = store;
    if (workers === 1) store.push(keys, values, counts);
    else {
      const allValues = values.slice();
      const allCounts = counts.slice();
      for (let at = 0; at < values.length; at++) allValues[at] *= workers;
      for (let at = SCALE_PLACE; at < values.length; at += width) allValues[at] = values[at];
      for (let key = 0; key < counts.length; key++) allCounts[key] *= workers;
      store.push(keys, allValues, allCounts);
    }
    return movesBetween(keys, before, store.pull(keys), this.optimizer);
  }
}
