import { setImmediate as nextTurn } from 'node:timers/promises';
import { bytesOf } from '../../base/vectors.js';
import { HEAD_WIDTH, leadingWeight, SCALE_PLACE } from '../../learning/key-layout.js';
import { isShareKey } from '../../learning/share-keys.js';
import {
  ALL_NAMES,
  fingerprintOf,
  NAMES_PER_PIECE,
  NameList,
  NameWriter,
  piecesOf,
} from '../../records/features/names.js';
import type { KeyStore } from './key-store.js';

const SHARE_KEPT_WHEN_FULL = 0.75;
/** The number of pulled keys that are sampled to estimate a threshold of strength. */
const PROBES = 512;

/**
 * The readable names of a shard's keys. When it is full, it drops the names of the weakest keys, where a key's strength
 * is the size of its weight. The contents depend only on the pushes and the weights, so a resumed run ends with the
 * same names as an uninterrupted one.
 */
export class Dictionary {
  private names = new NameWriter();
  private known = new Set<number>();
  private capacity = 0;

  constructor(private readonly store: KeyStore) {}

  /** All names, encoded. Later additions do not change a block that has been returned. */
  get block(): Uint8Array {
    return this.names.block;
  }

  resize(capacity: number): void {
    this.capacity = capacity;
    if (this.known.size > capacity) this.replace(this.strongest(capacity));
  }

  /** Returns the keys that have no name among about the `limit` strongest keys of a pull, the strongest first. */
  unnamed(keys: Int32Array, pulled: Float32Array, limit: number): Uint8Array {
    const count = this.capacity > 0 ? keys.length / 2 : 0;
    const threshold = count > limit ? Math.max(Number.MIN_VALUE, this.estimateThreshold(pulled, count, limit)) : -1;
    const found: number[] = [];
    for (let key = 0; key < count && found.length < 2 * limit; key++) {
      if (isShareKey(keys[2 * key], keys[2 * key + 1])) continue;
      const strength = this.strengthAt(pulled, key);
      if (strength >= threshold && (strength < 0 || !this.known.has(fingerprintOf(keys[2 * key], keys[2 * key + 1]))))
        found.push(key);
    }
    // A caller that asks for all keys will name them all, so their order does not matter.
    if (limit < ALL_NAMES) found.sort((a, b) => this.strengthAt(pulled, b) - this.strengthAt(pulled, a));
    const wanted = new Int32Array(2 * found.length);
    for (let at = 0; at < found.length; at++) {
      wanted[2 * at] = keys[2 * found[at]];
      wanted[2 * at + 1] = keys[2 * found[at] + 1];
    }
    return bytesOf(wanted);
  }

  /** Adds the names of the keys that the store holds, and ignores the others. */
  add(list: NameList): void {
    const pulled = this.store.pull(list.keys);
    for (let index = 0; index < list.count; index++) if (this.strengthAt(pulled, index) >= 0) this.keep(list, index);
    while (this.known.size > Math.max(this.capacity, NAMES_PER_PIECE)) this.pruneOldestPiece();
    if (this.known.size > this.capacity) this.replace(this.strongest(Math.ceil(SHARE_KEPT_WHEN_FULL * this.capacity)));
  }

  /**
   * Moves the stronger names of the first piece to the end, and drops the rest. Ranking all names would delay
   * predictions.
   */
  private pruneOldestPiece(): void {
    const [piece] = piecesOf(this.block);
    const { keys, count } = new NameList(piece);
    const kept = new NameList(this.strongest(SHARE_KEPT_WHEN_FULL * count, piece));
    for (let index = 0; index < count; index++) this.known.delete(fingerprintOf(keys[2 * index], keys[2 * index + 1]));
    this.names.dropFirst(piece.length);
    for (let index = 0; index < kept.count; index++) this.keep(kept, index);
  }

  /** Replaces all names by those in `block`. */
  replace(block: Uint8Array): void {
    this.names = new NameWriter();
    this.known = new Set();
    const list = new NameList(block);
    for (let index = 0; index < list.count; index++) this.keep(list, index);
  }

  /** Returns the names of the strongest keys that the store still holds. They are not sorted by strength. */
  strongest(limit: number, block = this.block): Uint8Array {
    const list = new NameList(block);
    const pulled = this.store.pull(list.keys);
    const ranked = new Float32Array(list.count);
    for (let index = 0; index < list.count; index++) ranked[index] = this.strengthAt(pulled, index);
    ranked.sort();
    const first = Math.max(0, list.count - limit);
    const threshold = ranked[first];
    let ties = ranked.lastIndexOf(threshold) - first + 1;
    return list.filter((index) => {
      const strength = this.strengthAt(pulled, index);
      if (strength < 0) return false;
      if (strength !== threshold) return strength > threshold;
      ties--;
      return ties >= 0;
    });
  }

  /** Like `strongest`, but yields to the event loop so that pulls and pushes continue meanwhile. */
  async strongestAsync(limit: number): Promise<Uint8Array> {
    const kept: Uint8Array[] = [];
    for (const piece of piecesOf(this.block)) {
      kept.push(this.strongest(limit, piece));
      await nextTurn();
    }
    return limit >= ALL_NAMES ? Buffer.concat(kept) : this.strongest(limit, Buffer.concat(kept));
  }

  /** Returns the size of a pulled key's effect on a score, or -1 if the store does not hold the key. */
  private strengthAt(pulled: Float32Array, key: number): number {
    const at = this.store.width * key;
    return pulled[at + SCALE_PLACE] > 0
      ? Math.abs(leadingWeight(this.store.shape, pulled[at], pulled, at + HEAD_WIDTH))
      : -1;
  }

  /** Estimates the strength that about `limit` of the pulled keys reach. */
  private estimateThreshold(pulled: Float32Array, count: number, limit: number): number {
    const probes = new Float32Array(PROBES);
    for (let probe = 0; probe < PROBES; probe++)
      probes[probe] = this.strengthAt(pulled, Math.floor((probe * count) / PROBES));
    return probes.sort()[Math.floor(PROBES * (1 - limit / count))];
  }

  private keep(list: NameList, index: number): void {
    const { size } = this.known;
    this.known.add(fingerprintOf(list.keys[2 * index], list.keys[2 * index + 1]));
    if (this.known.size > size) this.names.copy(list, index);
  }
}
