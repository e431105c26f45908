import { shardOf } from '../../records/features/hash.js';
import { NameWriter } from '../../records/features/names.js';
import type { Rows } from '../../records/features/rows.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';

/** The keys that need a name, in an open-addressed table that is sparse enough for a miss to cost one load. */
class WantedKeys {
  /** For each slot, a key's number, from 1. */
  private readonly slots: Int32Array;
  private readonly keys: Int32Array;

  /** Keys are numbered in the order of the lists. */
  constructor(lists: Int32Array[]) {
    const count = lists.reduce((sum, { length }) => sum + length / 2, 0);
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(Math.max(8192, 3 * count))));
    this.keys = new Int32Array(2 * count + 2);
    let filled = 2;
    for (const list of lists) {
      this.keys.set(list, filled);
      filled += list.length;
    }
    for (let key = 1; key <= count; key++) this.slots[this.slotOf(this.keys[2 * key], this.keys[2 * key + 1])] = key;
  }

  get count(): number {
    return this.keys.length / 2 - 1;
  }

  /** Returns the key's number, or 0 if the key is not wanted. */
  find(high: number, low: number): number {
    return this.slots[this.slotOf(high, low)];
  }

  private slotOf(high: number, low: number): number {
    const { slots, keys } = this;
    const mask = slots.length - 1;
    let slot = low & mask;
    while (slots[slot] !== 0 && (keys[2 * slots[slot] + 1] !== low || keys[2 * slots[slot]] !== high))
      slot = (slot + 1) & mask;
    return slot;
  }
}

/** Returns the first row that holds each wanted key, or -1. */
function firstRows(wanted: WantedKeys, { starts, keys, count }: Rows): Int32Array {
  const found = new Int32Array(wanted.count + 1).fill(-1);
  found[0] = 0;
  for (let row = 0, left = wanted.count; row < count && left > 0; row++) {
    for (let at = starts[row], end = starts[row + 1]; at < end; at++) {
      const key = wanted.find(keys[2 * at], keys[2 * at + 1]);
      if (found[key] >= 0) continue;
      found[key] = row;
      left--;
    }
  }
  return found.subarray(1);
}

/**
 * Finds the feature names that shards request. Naming is slow, so only a few records that hold those keys are reread.
 */
export class Namer {
  private readonly names: string[] = [];
  private readonly parser: Parser;

  constructor(spec: ModelSpec, decoders: Decoders) {
    this.parser = new Parser(spec, 'predict', decoders, this.names);
  }

  /**
   * Returns a block of names for each shard's list of keys. Only the first `maxRecords` keys of a list choose a record.
   */
  name(records: Records, rows: Rows, lists: Int32Array[], maxRecords: number): Uint8Array[] {
    const sought = lists.map((list) => list.subarray(0, 2 * maxRecords));
    const rowsToRead = [...new Set(firstRows(new WantedKeys(sought), rows))].filter((row) => row >= 0);
    const pick = (positions: Int32Array): Int32Array =>
      Int32Array.from(rowsToRead, (row) => positions[rows.records[row]]);
    const { layout, bytes } = records;
    const chosen = { layout, bytes, count: rowsToRead.length, starts: pick(records.starts), ends: pick(records.ends) };
    const wanted = new WantedKeys(lists);
    const isDone = new Uint8Array(wanted.count + 1);
    isDone[0] = 1;
    const writers = lists.map(() => new NameWriter());
    for (let first = 0; first < chosen.count; ) {
      first = this.parser.parse(chosen, first).next;
      const { keys, size } = this.parser.encoder.rows;
      for (let at = 0; at < size; at++) {
        const key = wanted.find(keys[2 * at], keys[2 * at + 1]);
        if (isDone[key]) continue;
        isDone[key] = 1;
        writers[shardOf(keys[2 * at], lists.length)].add(keys[2 * at], keys[2 * at + 1], this.names[at]);
      }
    }
    this.names.length = 0;
    return writers.map(({ block }) => block);
  }
}
