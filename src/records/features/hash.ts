import { Bytes } from '../../base/bytes.js';

/**
 * The version of everything that turns a record into keys and values: hashing, number bins, times, words and crosses.
 * It is stored with each model. A change that moves any key needs a new version, and must keep this one readable.
 */
export const ENCODING_VERSION = 3;
/** Version 2 adds raw numbers and leaf features to version 1, and reads values alike. */
export const LEAF_ENCODING_VERSION = 2;
export const FIRST_ENCODING_VERSION = 1;

/** From version 3 on, a value is read in the light of its column's first values, and in many more spellings. */
export const readsValuesByColumn = ({ encoding }: { encoding: number }): boolean => encoding >= 3;

/** A 64-bit key as two halves. The low half is never 0, which marks an empty slot in tables. */
export interface Key {
  readonly high: number;
  readonly low: number;
}

/** The finaliser of MurmurHash3: a bijection on 32 bits in which every input bit reaches every output bit. */
export function mix(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return x ^ (x >>> 16);
}

/** Mixes two words into a key at `keys[at]` and `keys[at + 1]`. */
export function finishKey(keys: Int32Array, at: number, a: number, b: number): void {
  const high = mix((a + b) | 0);
  keys[at] = high;
  keys[at + 1] = mix(b ^ high) || 1;
}

/** Hashes bytes a word at a time into two 32-bit accumulators. The second absorbs the first, giving 64 bits of state. */
export function hashBytes(keys: Int32Array, at: number, view: DataView, start: number, end: number, seed: Key): void {
  let a = seed.high;
  let b = seed.low;
  let position = start;
  for (; position + 4 <= end; position += 4) {
    a = Math.imul(a ^ view.getInt32(position, true), 0x9e3779b1);
    a ^= a >>> 15;
    b = Math.imul((b + a) | 0, 0x27d4eb2f);
    b ^= b >>> 13;
  }
  let tail = (end - start) << 24;
  for (let shift = 0; position < end; position++, shift += 8) tail |= view.getUint8(position) << shift;
  finishKey(keys, at, Math.imul(a ^ tail, 0x9e3779b1), b);
}

/** Writes the key of a small integer, such as a bin, within one family (`facet`) of a column's features. */
export function hashInteger(keys: Int32Array, at: number, facet: number, integer: number, seed: Key): void {
  finishKey(keys, at, seed.high ^ mix(integer), (seed.low + Math.imul(facet, 0x9e3779b1)) | 0);
}

const COLUMN_SEED: Key = { high: 0x243f6a88, low: 0x13198a2e };

export function hashText(text: string, seed: Key = COLUMN_SEED): Key {
  const { view } = new Bytes(Buffer.from(text));
  const halves = new Int32Array(2);
  hashBytes(halves, 0, view, 0, view.byteLength, seed);
  return { high: halves[0], low: halves[1] };
}

export const BIAS_KEY: Key = { high: 0, low: 1 };

export function formatKey(high: number, low: number): string {
  return (high >>> 0).toString(16).padStart(8, '0') + (low >>> 0).toString(16).padStart(8, '0');
}

/** Shards own equal ranges of the key space. */
export function shardOf(high: number, shardCount: number): number {
  return ((high >>> 0) * shardCount * 2 ** -32) | 0;
}
