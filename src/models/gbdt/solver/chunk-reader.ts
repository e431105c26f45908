import { copyBytes, grown } from '../../../base/bytes.js';
import { failure } from '../../../base/errors.js';
import { bytesOf } from '../../../base/vectors.js';
import { KeyNumbers } from '../../../records/features/key-numbers.js';
import { type Decoders, Parser, type Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { ReadCounts } from '../../../training/solvers/data-set.js';
import type { RowChunk } from './chunks.js';
import { sharedArray } from './shared-arrays.js';

const MAX_KEYS = 1 << 24;

/** Statistics of the keys that one reader has seen, indexed by that reader's key numbers. */
export interface KeyStats {
  keys: Int32Array;
  /** The number of training rows that have each key. */
  counts: Int32Array;
  fields: Int32Array;
  /** Whether each key ever had a value other than 1. */
  hasValues: Uint8Array;
  names: Map<number, string>;
  /** The multi-valued fields: those with several keys in some row. */
  lists: Set<number>;
}

function sharedCopy<View extends ArrayBufferView>(Type: Parameters<typeof sharedArray<View>>[0], source: View): View {
  const copy = sharedArray(Type, source.byteLength / Type.BYTES_PER_ELEMENT);
  copyBytes(bytesOf(source), bytesOf(copy), 0);
  return copy;
}

/** Parses records into chunks, and collects statistics of their keys. */
export class ChunkReader {
  private readonly parser: Parser;
  private namingParser: Parser | undefined;
  private readonly parsedNames: string[] = [];
  private readonly names = new Map<number, string>();
  private readonly numbers = new KeyNumbers();
  private readonly fieldNumbers = new KeyNumbers();
  private readonly lists = new Set<number>();
  private counts = new Int32Array(0);
  private fieldOf = new Int32Array(0);
  private hasValues = new Uint8Array(0);
  /** Each key's latest position in the chunk, by which a repeat within a row is found. */
  private positions = new Int32Array(0);
  /** The last row that had each field, or -1 once the field is known to be multi-valued. */
  private lastRows = new Int32Array(0);
  private keys = new Int32Array(0);
  private rowsRead = 0;

  /** A key's name is looked up only once `minRowsToName` rows have had it, since that takes a second, slower parse. */
  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders,
    private readonly index: number,
    private readonly minRowsToName: number,
  ) {
    this.parser = new Parser(spec, 'learn', decoders);
  }

  /** Only training rows count towards the key statistics. */
  read(records: Records, isTraining: boolean): { chunks: RowChunk[]; reading: ReadCounts } {
    const reading: ReadCounts = { examples: 0, positives: 0, unlabelled: 0, filtered: 0, rejected: [] };
    const chunks: RowChunk[] = [];
    const unnamed: number[] = [];
    for (let first = 0; first < records.count; ) {
      const { next, rejected, filtered } = this.parser.parse(records, first);
      const chunk = this.takeRows(isTraining, unnamed);
      chunks.push(chunk);
      reading.examples += chunk.labels.length;
      for (const label of chunk.labels) if (label === 1) reading.positives++;
      reading.unlabelled += this.parser.encoder.rows.count - chunk.labels.length;
      reading.filtered += filtered.length;
      reading.rejected = reading.rejected.concat(rejected);
      first = next;
    }
    if (unnamed.length > 0) this.name(records, unnamed);
    reading.laterColumns = this.parser.encoder.laterColumns.save();
    return { chunks, reading };
  }

  keyStats(): KeyStats {
    const { size, keys } = this.numbers;
    return {
      keys: sharedCopy(Int32Array, keys.subarray(0, 2 * size)),
      counts: this.counts.slice(0, size),
      fields: this.fieldOf.slice(0, size).map((field) => this.fieldNumbers.keys[2 * field + 1]),
      hasValues: this.hasValues.slice(0, size),
      names: this.names,
      lists: this.lists,
    };
  }

  private takeRows(isTraining: boolean, unnamed: number[]): RowChunk {
    const { rows } = this.parser.encoder;
    const { starts, labels, weights, offsets, values } = rows;
    if (this.keys.length < rows.size) this.keys = new Int32Array(2 * rows.size);
    const { keys } = this;
    const ends = [0];
    // Unlabelled rows are dropped, and the rest are compacted in place in the parser's arrays.
    for (let row = 0; row < rows.count; row++) {
      if (Number.isNaN(labels[row])) continue;
      const kept = ends.length - 1;
      ends.push(this.numberKeys(starts[row], starts[row + 1], ends[kept]));
      labels[kept] = labels[row];
      weights[kept] = weights[row];
      offsets[kept] = offsets[row];
      if (isTraining && this.count(ends[kept], ends[kept + 1])) unnamed.push(rows.records[row]);
    }
    const count = ends.length - 1;
    const size = ends[count];
    const width = ends[1] ?? 0;
    let isUniform = ends.every((end, row) => end === row * width);
    for (let at = width; isUniform && at < size; at++) isUniform = keys[at] === keys[at - width];
    const used = keys.subarray(0, isUniform ? width : size);
    const unlessAll = (defaultValue: number, array: Float32Array): Float32Array | undefined =>
      array.every((value) => value === defaultValue) ? undefined : sharedCopy(Float32Array, array);
    return {
      reader: this.index,
      isUniform,
      starts: sharedCopy(Int32Array, Int32Array.from(ends)),
      keys:
        this.numbers.size <= 1 << 16 ? sharedCopy(Uint16Array, new Uint16Array(used)) : sharedCopy(Int32Array, used),
      values: unlessAll(1, values.subarray(0, size)),
      weights: unlessAll(1, weights.subarray(0, count)),
      offsets: unlessAll(0, offsets.subarray(0, count)),
      labels: sharedCopy(Float64Array, labels.subarray(0, count)),
    };
  }

  /** Numbers a row's keys and moves its values to `start`, summing the values of a repeated key. Returns the row's new end. */
  private numberKeys(from: number, to: number, start: number): number {
    const { keys: halves, values, fields } = this.parser.encoder.rows;
    const { keys, numbers } = this;
    let end = start;
    for (let at = from; at < to; at++) {
      let key = numbers.find(halves[2 * at], halves[2 * at + 1]);
      if (key < 0) key = this.addKey(halves[2 * at], halves[2 * at + 1], fields[at]);
      const position = this.positions[key];
      if (position >= start && position < end && keys[position] === key) values[position] += values[at];
      else {
        this.positions[key] = end;
        keys[end] = key;
        values[end++] = values[at];
      }
    }
    return end;
  }

  /** Adds a row to the statistics. Returns whether one of its keys has just become frequent enough to be named. */
  private count(from: number, to: number): boolean {
    const { values } = this.parser.encoder.rows;
    const { keys, counts, hasValues, fieldOf, lastRows, minRowsToName } = this;
    const row = ++this.rowsRead;
    let wantsName = false;
    for (let at = from; at < to; at++) {
      const key = keys[at];
      const field = fieldOf[key];
      if (++counts[key] === minRowsToName) wantsName = true;
      if (values[at] !== 1) hasValues[key] = 1;
      if (lastRows[field] === row) {
        this.lists.add(this.fieldNumbers.keys[2 * field + 1]);
        lastRows[field] = -1;
      } else if (lastRows[field] >= 0) lastRows[field] = row;
    }
    return wantsName;
  }

  private addKey(high: number, low: number, field: number): number {
    if (this.numbers.size === MAX_KEYS)
      throw failure(
        `The data has more than ${MAX_KEYS} distinct features and categories. Leave ids out with --ignore.`,
      );
    const key = this.numbers.add(high, low);
    if (key === this.counts.length) {
      for (const name of ['counts', 'fieldOf', 'positions', 'lastRows'] as const) this[name] = grown(this[name], 64);
      this.hasValues = grown(this.hasValues, 64);
    }
    this.fieldOf[key] = this.fieldNumbers.add(0, field);
    return key;
  }

  private name(records: Records, chosen: number[]): void {
    this.namingParser ??= new Parser(this.spec, 'predict', this.decoders, this.parsedNames);
    const { rows } = this.namingParser.encoder;
    const pick = (positions: Int32Array): Int32Array => Int32Array.from(chosen, (record) => positions[record]);
    const subset = { ...records, count: chosen.length, starts: pick(records.starts), ends: pick(records.ends) };
    for (let first = 0; first < subset.count; ) {
      first = this.namingParser.parse(subset, first).next;
      for (let at = 0; at < rows.size; at++) {
        const key = this.numbers.find(rows.keys[2 * at], rows.keys[2 * at + 1]);
        if (this.counts[key] >= this.minRowsToName && !this.names.has(key)) this.names.set(key, this.parsedNames[at]);
      }
    }
  }
}
