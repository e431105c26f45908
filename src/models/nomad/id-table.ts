import { grown } from '../../base/bytes.js';

/** Ids as concatenated UTF-8, with the end of each. */
export interface IdList {
  bytes: Uint8Array;
  ends: Int32Array;
}

export const MAX_ID_BYTES = 1024;

/** A random salt keeps any fixed set of ids from always colliding. An id's number does not depend on it. */
const SALT = (Math.random() * 2 ** 32) | 0;

function hashOf(data: Uint8Array, start: number, end: number): number {
  let hash = SALT;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ data[at] ^ (hash >>> 15), 0x2c1b3c6d);
  hash = Math.imul(hash ^ (hash >>> 16), 0x297a2d39);
  return hash ^ (hash >>> 15);
}

export const startOfId = ({ ends }: IdList, index: number): number => (index > 0 ? ends[index - 1] : 0);

export const idText = (list: IdList, index: number): string =>
  Buffer.from(list.bytes.buffer, list.bytes.byteOffset).toString('utf8', startOfId(list, index), list.ends[index]);

/** A hash table that numbers ids in order of arrival. It compares whole ids, so a hash collision never merges two. */
export class IdTable implements IdList {
  size = 0;
  bytes = new Uint8Array(1024);
  ends = new Int32Array(64);
  /** Each slot holds an id's number plus one, or 0 if it is empty. */
  private slots = new Int32Array(256);

  static of(list: IdList): IdTable {
    const table = new IdTable();
    for (let index = 0; index < list.ends.length; index++)
      table.add(list.bytes, startOfId(list, index), list.ends[index]);
    return table;
  }

  /** Returns an id's number, or -1 if the id is unknown. */
  find(data: Uint8Array, start: number, end: number): number {
    return this.slots[this.slotOf(data, start, end)] - 1;
  }

  findText(text: string): number {
    const data = Buffer.from(text.normalize('NFC'));
    return this.find(data, 0, data.length);
  }

  /** Returns an id's number, adding the id if it is new. */
  add(data: Uint8Array, start: number, end: number): number {
    const slot = this.slotOf(data, start, end);
    if (this.slots[slot] > 0) return this.slots[slot] - 1;
    const index = this.size++;
    let used = startOfId(this, index);
    if (used + end - start > this.bytes.length) this.bytes = grown(this.bytes, used + end - start);
    if (index === this.ends.length) this.ends = grown(this.ends, 0);
    for (let at = start; at < end; at++) this.bytes[used++] = data[at];
    this.ends[index] = used;
    this.slots[slot] = index + 1;
    if (2 * this.size > this.slots.length) this.rehash();
    return index;
  }

  /** Returns the first `count` ids, as views that later additions do not change. */
  list(count = this.size): IdList {
    return { bytes: this.bytes.subarray(0, startOfId(this, count)), ends: this.ends.subarray(0, count) };
  }

  private slotOf(data: Uint8Array, start: number, end: number): number {
    const { slots, bytes, ends } = this;
    const mask = slots.length - 1;
    for (let slot = hashOf(data, start, end) & mask; ; slot = (slot + 1) & mask) {
      const index = slots[slot] - 1;
      if (index < 0) return slot;
      let from = index > 0 ? ends[index - 1] : 0;
      if (ends[index] - from !== end - start) continue;
      let at = start;
      while (at < end && bytes[from++] === data[at]) at++;
      if (at === end) return slot;
    }
  }

  private rehash(): void {
    this.slots = new Int32Array(2 * this.slots.length);
    for (let index = 0; index < this.size; index++)
      this.slots[this.slotOf(this.bytes, startOfId(this, index), this.ends[index])] = index + 1;
  }
}
