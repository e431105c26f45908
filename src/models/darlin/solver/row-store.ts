import { grown } from '../../../base/bytes.js';
import { failure } from '../../../base/errors.js';
import type { Rows } from '../../../records/features/rows.js';
import { MAX_FEATURES, MAX_ROWS } from '../../../records/kernel.js';
import { createKernel, type DarlinKernel } from './kernel.js';

/** The square of a larger value, summed over the rows, would not fit a float. */
const MAX_VALUE = 1e15;
const MAX_LOAD = 0.7;

/** Rows whose keys have been replaced by their numbers. */
export interface RowChunk {
  starts: Int32Array;
  numbers: Int32Array;
  /** Absent where all are 1. */
  values: Float32Array | undefined;
  /** Each row's weight, with the sign of its label; 0 without a label. */
  weights: Float32Array;
  offsets: Float32Array;
}

interface KeyTable extends Record<'slots' | 'keys' | 'tallies' | 'starts' | 'batchKeys' | 'numbers', Int32Array> {
  call: DarlinKernel;
  capacity: number;
  groups: Uint16Array;
  labels: Float64Array;
  values: Float32Array;
}

const createTable = (capacity: number): KeyTable =>
  createKernel((allocate) => ({
    capacity,
    slots: allocate(Int32Array, 4 * capacity),
    keys: allocate(Int32Array, 2 * capacity),
    tallies: allocate(Int32Array, 2 * capacity),
    groups: allocate(Uint16Array, capacity),
    starts: allocate(Int32Array, MAX_ROWS + 1),
    labels: allocate(Float64Array, MAX_ROWS),
    batchKeys: allocate(Int32Array, 4 * MAX_FEATURES),
    numbers: allocate(Int32Array, 2 * MAX_FEATURES),
    values: allocate(Float32Array, 2 * MAX_FEATURES),
  }));

/** A worker's parsed rows, and their distinct keys, which are numbered from 0 in order of appearance. */
export class RowStore {
  readonly chunks: RowChunk[] = [];
  rows = 0;
  /** The rows with a label. */
  examples = 0;
  entries = 0;
  /** The entries of chunks that keep their values. */
  valuedEntries = 0;
  /** The number of distinct keys. */
  size = 0;
  /** The summed weights of negative and of positive rows. */
  readonly classWeights = [0, 0];
  /** For each key number, the largest magnitude among the key's values other than 1, or 0 if it has none. */
  largest = new Float32Array(0);
  private table = createTable(1 << 12);

  /** Two 32-bit halves for each key number. */
  get keys(): Int32Array {
    return this.table.keys;
  }

  /** For each key number, the rows that have the key, and the rows in which it follows another key of its group. */
  get tallies(): Int32Array {
    return this.table.tallies;
  }

  /** A key's group is 16 bits of the hash of its column, namespace or cross. */
  get groups(): Uint16Array {
    return this.table.groups;
  }

  /** Rows that are not kept still count toward the sizes. */
  add(rows: Rows, isKept = true): void {
    const { count } = rows;
    const inputEntries = rows.starts[count];
    this.reserve(this.size + inputEntries);
    const { call, capacity, slots, keys, groups, tallies, starts, labels, batchKeys, numbers, values } = this.table;
    starts.set(rows.starts.subarray(0, count + 1));
    labels.set(rows.labels.subarray(0, count));
    batchKeys.set(rows.keys.subarray(0, 2 * inputEntries));
    numbers.set(rows.fields.subarray(0, inputEntries));
    values.set(rows.values.subarray(0, inputEntries));
    this.size = call.numberKeys(
      slots.byteOffset,
      capacity,
      keys.byteOffset,
      groups.byteOffset,
      tallies.byteOffset,
      this.size,
      this.entries,
      count,
      starts.byteOffset,
      labels.byteOffset,
      batchKeys.byteOffset,
      numbers.byteOffset,
      values.byteOffset,
    );
    const entries = starts[count];
    const hasValues = call.areAllOne(values.byteOffset, entries) === 0;
    this.rows += count;
    this.entries += entries;
    if (hasValues) this.trackLargestValues(entries);
    if (!isKept) return;
    const weights = rows.weights.slice(0, count);
    for (let row = 0; row < count; row++) {
      if (Number.isNaN(labels[row])) weights[row] = 0;
      else this.examples++;
      this.classWeights[Number(labels[row] === 1)] += weights[row];
      if (labels[row] !== 1) weights[row] = -weights[row];
    }
    this.chunks.push({
      starts: starts.slice(0, count + 1),
      numbers: numbers.slice(0, entries),
      values: hasValues ? values.slice(0, entries) : undefined,
      weights,
      offsets: rows.offsets.slice(0, count),
    });
  }

  private trackLargestValues(entries: number): void {
    if (this.largest.length < this.size) this.largest = grown(this.largest, this.size);
    const { largest } = this;
    const { numbers, values } = this.table;
    this.valuedEntries += entries;
    for (let at = 0; at < entries; at++) {
      const size = Math.abs(values[at]);
      if (values[at] === 1 || size < largest[numbers[at]]) continue;
      if (size > MAX_VALUE)
        throw failure(
          `A feature has the value ${values[at].toPrecision(3)}, and darlin takes up to ${MAX_VALUE.toExponential()}. Scale it down.`,
        );
      largest[numbers[at]] = size || 1;
    }
  }

  private reserve(keys: number): void {
    const { table: old, size } = this;
    if (keys <= MAX_LOAD * old.capacity) return;
    const table = createTable(2 ** Math.ceil(Math.log2(keys / MAX_LOAD)));
    table.keys.set(old.keys.subarray(0, 2 * size));
    table.tallies.set(old.tallies.subarray(0, 2 * size));
    table.groups.set(old.groups.subarray(0, size));
    table.call.rehash(table.slots.byteOffset, table.capacity, table.keys.byteOffset, size);
    this.table = table;
  }
}
