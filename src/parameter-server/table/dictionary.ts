import { setImmediate as nextTurn } from 'node:timers/promises';
import { bytesOf } from '../../base/vectors.js';
import { HEAD_WIDTH, leadingWeight, SCALE_PLACE } from '../../learning/key-layout.js';
import {
  ALL_NAMES,
  fingerprintOf,
  NAMES_A_PIECE,
  NameList,
  NameWriter,
  piecesOf,
} from '../../records/features/names.js';
import type { KeyStore } from './key-store.js';

const SHARE_KEPT_WHEN_FULL = 0.75;
/** Pulled keys that are looked at to estimate how strong the strongest are. */
const PROBES = 512;

/**
 * The readable names of a shard's keys, up to a number; past it, those of the weakest keys go. It depends on nothing but
 * the pushes and the weights, so a resumed run ends with the same names as an unbroken one.
 */
export class Dictionary {
  private names = new NameWriter();
  private known = new Set<number>();
  private capacity = 0;

  constructor(private readonly store: KeyStore) {}

  /** It never changes, whatever is added later. */
  get block(): Uint8Array {
    return this.names.block;
  }

  resize(capacity: number): void {
    this.capacity = capacity;
    if (this.known.size > capacity) this.replace(this.strongest(capacity));
  }

  /** Of about the `most` strongest keys of a pull, those without a name, the strongest first. */
  unnamed(keys: Int32Array, pulled: Float32Array, most: number): Uint8Array {
    const count = this.capacity > 0 ? keys.length / 2 : 0;
    const cut = count > most ? Math.max(Number.MIN_VALUE, this.estimateCut(pulled, count, most)) : -1;
    const found: number[] = [];
    for (let key = 0; key < count && found.length < 2 * most; key++) {
      const strength = this.strengthAt(pulled, key);
      if (strength >= cut && (strength < 0 || !this.known.has(fingerprintOf(keys[2 * key], keys[2 * key + 1]))))
        found.push(key);
    }
    // A caller that asks for all of them names all of them, in any order.
    if (most < ALL_NAMES) found.sort((a, b) => this.strengthAt(pulled, b) - this.strengthAt(pulled, a));
    const wanted = new Int32Array(2 * found.length);
    for (let at = 0; at < found.length; at++) {
      wanted[2 * at] = keys[2 * found[at]];
      wanted[2 * at + 1] = keys[2 * found[at] + 1];
    }
    return bytesOf(wanted);
  }

  /** Takes the names of keys that the store holds. */
  add(list: NameList): void {
    const pulled = this.store.pull(list.keys);
    for (let index = 0; index < list.count; index++) if (this.strengthAt(pulled, index) >= 0) this.keep(list, index);
    while (this.known.size > Math.max(this.capacity, NAMES_A_PIECE)) this.thinOldest();
    if (this.known.size > this.capacity) this.replace(this.strongest(Math.ceil(SHARE_KEPT_WHEN_FULL * this.capacity)));
  }

  /** Moves the stronger names of the first piece to the end, and drops the rest. Ranking all would hold up predictions. */
  private thinOldest(): void {
    const [piece] = piecesOf(this.block);
    const { keys, count } = new NameList(piece);
    const kept = new NameList(this.strongest(SHARE_KEPT_WHEN_FULL * count, piece));
    for (let index = 0; index < count; index++) this.known.delete(fingerprintOf(keys[2 * index], keys[2 * index + 1]));
    this.names.dropFirst(piece.length);
    for (let index = 0; index < kept.count; index++) this.keep(kept, index);
  }

  /** Takes a block exactly as it is, in the place of what it held. */
  replace(block: Uint8Array): void {
    this.names = new NameWriter();
    this.known = new Set();
    const list = new NameList(block);
    for (let index = 0; index < list.count; index++) this.keep(list, index);
  }

  /** The names of the strongest keys that the store still holds, in no order of strength. */
  strongest(most: number, block = this.block): Uint8Array {
    const list = new NameList(block);
    const pulled = this.store.pull(list.keys);
    const ranked = new Float32Array(list.count);
    for (let index = 0; index < list.count; index++) ranked[index] = this.strengthAt(pulled, index);
    ranked.sort();
    const first = Math.max(0, list.count - most);
    const cut = ranked[first];
    let ties = ranked.lastIndexOf(cut) - first + 1;
    return list.filter((index) => {
      const strength = this.strengthAt(pulled, index);
      return strength >= 0 && (strength > cut || (strength === cut && ties-- > 0));
    });
  }

  /** Like `strongest`, but pulls and pushes go on meanwhile. */
  async strongestInTurns(most: number): Promise<Uint8Array> {
    const kept: Uint8Array[] = [];
    for (const piece of piecesOf(this.block)) {
      kept.push(this.strongest(most, piece));
      await nextTurn();
    }
    return most >= ALL_NAMES ? Buffer.concat(kept) : this.strongest(most, Buffer.concat(kept));
  }

  /** The size of a pulled key's effect on a score, or -1 if the store does not hold the key. */
  private strengthAt(pulled: Float32Array, key: number): number {
    const at = this.store.width * key;
    return pulled[at + SCALE_PLACE] > 0
      ? Math.abs(leadingWeight(this.store.shape, pulled[at], pulled, at + HEAD_WIDTH))
      : -1;
  }

  /** The strength that about `most` of the pulled keys reach. */
  private estimateCut(pulled: Float32Array, count: number, most: number): number {
    const probes = new Float32Array(PROBES);
    for (let probe = 0; probe < PROBES; probe++)
      probes[probe] = this.strengthAt(pulled, Math.floor((probe * count) / PROBES));
    return probes.sort()[Math.floor(PROBES * (1 - most / count))];
  }

  private keep(list: NameList, index: number): void {
    const { size } = this.known;
    this.known.add(fingerprintOf(list.keys[2 * index], list.keys[2 * index + 1]));
    if (this.known.size > size) this.names.copy(list, index);
  }
}
