import { copyBytes, grown } from '../../../base/bytes.js';
import { failure } from '../../../base/errors.js';
import { bytesOf } from '../../../base/vectors.js';
import { KeyNumbers } from '../../../records/features/key-numbers.js';
import { type Decoders, Parser, type Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { ReadCounts } from '../../../training/solvers/data-set.js';
import type { Chunk } from './chunks.js';
import { sharedArray } from './shared-arrays.js';

const MAX_KEYS = 1 << 24;

/** What one reader has met, by its own numbers for keys. */
export interface Census {
  keys: Int32Array;
  /** The training rows that hold each. */
  counts: Int32Array;
  fields: Int32Array;
  /** Whether it ever had a value other than 1. */
  hasValues: Uint8Array;
  names: Map<number, string>;
  /** Fields of which some row holds several keys. */
  lists: Set<number>;
}

function shared<View extends ArrayBufferView>(Type: Parameters<typeof sharedArray<View>>[0], source: View): View {
  const copy = sharedArray(Type, source.byteLength / Type.BYTES_PER_ELEMENT);
  copyBytes(bytesOf(source), bytesOf(copy), 0);
  return copy;
}

/** Turns records into chunks, and counts their keys. */
export class ChunkReader {
  private readonly parser: Parser;
  private namer: Parser | undefined;
  private readonly spelled: string[] = [];
  private readonly names = new Map<number, string>();
  private readonly numbers = new KeyNumbers();
  private readonly fieldNumbers = new KeyNumbers();
  private readonly lists = new Set<number>();
  private counts = new Int32Array(0);
  private fieldOf = new Int32Array(0);
  private hasValues = new Uint8Array(0);
  /** Where in the chunk each key last stood, and the last row that held each field. */
  private places = new Int32Array(0);
  private lastRows = new Int32Array(0);
  private keys = new Int32Array(0);
  private rowsRead = 0;

  /** A key is named once `nameAt` rows have held it here, since naming takes a second and slower reading. */
  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders,
    private readonly index: number,
    private readonly nameAt: number,
  ) {
    this.parser = new Parser(spec, 'learn', decoders);
  }

  /** Rows that are not `learned` are not counted. */
  read(records: Records, isLearned: boolean): { chunks: Chunk[]; reading: ReadCounts } {
    const reading: ReadCounts = { examples: 0, positives: 0, unlabelled: 0, filtered: 0, rejected: [] };
    const chunks: Chunk[] = [];
    const unnamed: number[] = [];
    for (let first = 0; first < records.count; ) {
      const { next, rejected, filtered } = this.parser.parse(records, first);
      const chunk = this.takeRows(isLearned, unnamed);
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

  census(): Census {
    const { size, keys } = this.numbers;
    return {
      keys: shared(Int32Array, keys.subarray(0, 2 * size)),
      counts: this.counts.slice(0, size),
      fields: this.fieldOf.slice(0, size).map((field) => this.fieldNumbers.keys[2 * field + 1]),
      hasValues: this.hasValues.slice(0, size),
      names: this.names,
      lists: this.lists,
    };
  }

  private takeRows(isLearned: boolean, unnamed: number[]): Chunk {
    const { rows } = this.parser.encoder;
    const { starts, labels, weights, offsets, values } = rows;
    if (this.keys.length < rows.size) this.keys = new Int32Array(2 * rows.size);
    const { keys } = this;
    const ends = [0];
    // Rows without a label drop out, and the others close up in the parser's own arrays.
    for (let row = 0; row < rows.count; row++) {
      if (Number.isNaN(labels[row])) continue;
      const kept = ends.length - 1;
      ends.push(this.numberKeys(starts[row], starts[row + 1], ends[kept]));
      labels[kept] = labels[row];
      weights[kept] = weights[row];
      offsets[kept] = offsets[row];
      if (isLearned && this.count(ends[kept], ends[kept + 1])) unnamed.push(rows.records[row]);
    }
    const [count, size, width = 0] = [ends.length - 1, ends[ends.length - 1], ends[1]];
    let isUniform = ends.every((end, row) => end === row * width);
    for (let at = width; isUniform && at < size; at++) isUniform = keys[at] === keys[at - width];
    const used = keys.subarray(0, isUniform ? width : size);
    const unless = (usual: number, array: Float32Array): Float32Array | undefined =>
      array.every((value) => value === usual) ? undefined : shared(Float32Array, array);
    return {
      reader: this.index,
      isUniform,
      starts: shared(Int32Array, Int32Array.from(ends)),
      keys: this.numbers.size <= 1 << 16 ? shared(Uint16Array, new Uint16Array(used)) : shared(Int32Array, used),
      values: unless(1, values.subarray(0, size)),
      weights: unless(1, weights.subarray(0, count)),
      offsets: unless(0, offsets.subarray(0, count)),
      labels: shared(Float64Array, labels.subarray(0, count)),
    };
  }

  /** Moves a row's values to `start`, with those of a repeated key added up, and returns where they end. */
  private numberKeys(from: number, to: number, start: number): number {
    const { keys: halves, values, fields } = this.parser.encoder.rows;
    const { keys, numbers } = this;
    let end = start;
    for (let at = from; at < to; at++) {
      let key = numbers.find(halves[2 * at], halves[2 * at + 1]);
      if (key < 0) key = this.admit(halves[2 * at], halves[2 * at + 1], fields[at]);
      const place = this.places[key];
      if (place >= start && place < end && keys[place] === key) values[place] += values[at];
      else {
        this.places[key] = end;
        keys[end] = key;
        values[end++] = values[at];
      }
    }
    return end;
  }

  /** Returns whether the row has a key that is now worth a name. */
  private count(from: number, to: number): boolean {
    const { values } = this.parser.encoder.rows;
    const { keys, counts, hasValues, fieldOf, lastRows, nameAt } = this;
    const row = ++this.rowsRead;
    let wantsName = false;
    for (let at = from; at < to; at++) {
      const key = keys[at];
      const field = fieldOf[key];
      if (++counts[key] === nameAt) wantsName = true;
      if (values[at] !== 1) hasValues[key] = 1;
      if (lastRows[field] === row) {
        this.lists.add(this.fieldNumbers.keys[2 * field + 1]);
        lastRows[field] = -1;
      } else if (lastRows[field] >= 0) lastRows[field] = row;
    }
    return wantsName;
  }

  private admit(high: number, low: number, field: number): number {
    if (this.numbers.size === MAX_KEYS)
      throw failure(
        `The data has more than ${MAX_KEYS} distinct features and categories. Leave ids out with --ignore.`,
      );
    const key = this.numbers.add(high, low);
    if (key === this.counts.length) {
      for (const name of ['counts', 'fieldOf', 'places', 'lastRows'] as const) this[name] = grown(this[name], 64);
      this.hasValues = grown(this.hasValues, 64);
    }
    this.fieldOf[key] = this.fieldNumbers.add(0, field);
    return key;
  }

  private name(records: Records, chosen: number[]): void {
    this.namer ??= new Parser(this.spec, 'predict', this.decoders, this.spelled);
    const { rows } = this.namer.encoder;
    const pick = (places: Int32Array): Int32Array => Int32Array.from(chosen, (record) => places[record]);
    const some = { ...records, count: chosen.length, starts: pick(records.starts), ends: pick(records.ends) };
    for (let first = 0; first < some.count; ) {
      first = this.namer.parse(some, first).next;
      for (let at = 0; at < rows.size; at++) {
        const key = this.numbers.find(rows.keys[2 * at], rows.keys[2 * at + 1]);
        if (this.counts[key] >= this.nameAt && !this.names.has(key)) this.names.set(key, this.spelled[at]);
      }
    }
  }
}
