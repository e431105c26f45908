import { isAscii } from 'node:buffer';
import { Bytes, Scratch } from '../base/bytes.js';
import { messageOf } from '../base/errors.js';
import { Encoder, type Purpose } from './features/encoder.js';
import { USUAL_TOKENS } from './features/missing.js';
import { RawRecord } from './features/raw-record.js';
import type { Rows } from './features/rows.js';
import type { RecordSink } from './features/sink.js';
import { DelimitedReader } from './formats/delimited.js';
import { JsonReader } from './formats/json.js';
import { LibsvmReader } from './formats/libsvm.js';
import type { Reader } from './formats/reader.js';
import { decodeText, needsDecoding } from './formats/text-encoding.js';
import { VwReader } from './formats/vw.js';
import type { LeafEncoder } from './model-input.js';
import { leafFeaturesOf, modelInputOf } from './model-input.js';
import { malformed, type Reason, Rejection, tooLarge } from './rejection.js';
import { Joined, unjoinable } from './source-labels.js';
import { isDelimitedFormat, isSparseFormat, type Layout, type ModelSpec } from './spec.js';

/** Records as spans of one array of bytes. */
export interface Records {
  layout: Layout;
  bytes: Uint8Array;
  count: number;
  starts: Int32Array;
  ends: Int32Array;
  /** From a label join: one of `Joined` for each record. It takes the place of any label in the record. */
  labels?: Uint8Array;
}

/** The steps of reading that need more than bytes: schemas, a registry, or the user's own module. */
export interface Decoders {
  /** Fetches whatever `decode` will need for these records. */
  prepare?(records: Records): Promise<void>;
  /** A binary record as JSON text, or undefined to drop it. `spec` is that of the model which is to read it. */
  decode?(record: Buffer, spec?: ModelSpec): string | undefined;
  filter?(record: object): unknown;
}

export interface Rejected {
  record: number;
  reason: Reason;
  message: string;
}

/** Records are copied, checked and scanned this much at a time, so that they stay in the core's cache meanwhile. */
const WINDOW_BYTES = 128 << 10;

/** What became of a record that was not rejected. */
type Fate = 'row' | 'blank' | 'filtered';

function createReader(layout: Layout, sink: RecordSink, maxDepth: number): Reader {
  const { format } = layout;
  if (isDelimitedFormat(format)) return new DelimitedReader(sink, layout);
  if (format === 'vw') return new VwReader(sink);
  return isSparseFormat(format) ? new LibsvmReader(sink, format === 'libffm') : new JsonReader(sink, maxDepth);
}

/** Takes each record through decoding and the user's filter to the reader of its format, and so into a sink. */
export class RecordReader {
  private bytes = new Bytes(new Uint8Array(0));
  private records: Records | undefined;
  /** The records that `bytes` holds, and where it starts among the bytes of all. */
  private windowFirst = 0;
  private windowEnd = 0;
  private base = 0;
  private isPlain = true;
  private layoutKey = '';
  private reader: Reader | undefined;
  private rawReader: Reader | undefined;
  private readonly raw = new RawRecord();
  private readonly scratch = new Scratch();

  constructor(
    private readonly sink: RecordSink,
    private readonly limits: ModelSpec['limits'],
    private readonly decoders: Decoders,
    private readonly spec?: ModelSpec,
  ) {}

  open(records: Records): void {
    this.records = records;
    this.windowEnd = 0;
    this.sink.scanner?.open(records.starts, records.ends, records.count);
    const layoutKey = JSON.stringify(records.layout);
    if (layoutKey === this.layoutKey) return;
    this.layoutKey = layoutKey;
    this.sink.scanner?.reset();
    this.reader = createReader(records.layout, this.sink, this.limits.depth);
    this.rawReader = this.decoders.filter && createReader(records.layout, this.raw, this.limits.depth);
  }

  /** Has the next `open` make its reader anew. */
  forgetLayout(): void {
    this.layoutKey = '';
  }

  /** Has the sink's scanner read as many whole records as it can, and returns the first that it left. */
  skim(first: number): number {
    const { scanner } = this.sink;
    const { count } = this.records as Records;
    let next = first;
    while (scanner && this.reader?.opening && next < count) {
      this.bringIn(next);
      if (this.isPlain) next = scanner.records(this.reader.opening(), next);
      if (next < this.windowEnd) break;
    }
    return next;
  }

  /** Moves the window, if it does not hold this record. */
  private bringIn(first: number): void {
    if (first >= this.windowFirst && first < this.windowEnd) return;
    const { bytes, starts, ends, count } = this.records as Records;
    const base = starts[first];
    let end = first + 1;
    while (end < count && starts[end] >= ends[end - 1] && ends[end] - base <= WINDOW_BYTES) end++;
    const { scanner } = this.sink;
    const window = bytes.subarray(base, ends[end - 1]);
    this.bytes = scanner?.load(window, base, end) ? scanner.input : new Bytes(window);
    this.isPlain =
      !this.decoders.decode && !this.decoders.filter && isAscii(this.bytes.data.subarray(0, window.length));
    this.windowFirst = first;
    this.windowEnd = end;
    this.base = base;
  }

  /** Throws a Rejection for a bad record. */
  read(index: number): Fate {
    const records = this.records as Records;
    this.bringIn(index);
    let start = records.starts[index] - this.base;
    let end = records.ends[index] - this.base;
    let { bytes } = this;
    if (end - start > this.limits.recordBytes)
      throw tooLarge(`the record has more than ${this.limits.recordBytes} bytes`, 'recordBytes');
    if (!this.isPlain) {
      const record = bytes.data.subarray(start, end);
      if (this.decoders.decode || needsDecoding(record)) {
        const text = this.decoders.decode
          ? this.decoders.decode(record, this.spec)?.normalize('NFC')
          : decodeText(record);
        if (text === undefined) return 'filtered';
        start = 0;
        end = this.scratch.write(text);
        bytes = this.scratch.bytes;
      }
      const fate = this.rawReader ? this.applyFilter(this.rawReader, records.layout, bytes, start, end) : 'row';
      if (fate !== 'row') return fate;
    }
    return (this.reader as Reader).read(bytes, start, end) ? 'row' : 'blank';
  }

  private applyFilter(reader: Reader, { format }: Layout, bytes: Bytes, start: number, end: number): Fate {
    const { raw } = this;
    raw.begin();
    if (!reader.read(bytes, start, end)) return 'blank';
    try {
      let record: object;
      if (isDelimitedFormat(format)) record = Object.fromEntries([...raw.cells].map(([name, [text]]) => [name, text]));
      else if (!isSparseFormat(format)) record = JSON.parse(bytes.text(start, end).replace(/,\s*$/, ''));
      else {
        const namespaces = Object.fromEntries(
          [...raw.namespaces].map(([name, features]) => [name, Object.fromEntries(features)]),
        );
        record = { label: raw.labelText, weight: raw.weightText, tag: raw.idText, namespaces };
      }
      return this.decoders.filter?.(record) ? 'row' : 'filtered';
    } catch (error) {
      throw error instanceof Rejection ? error : malformed(`the record could not be filtered: ${messageOf(error)}`);
    }
  }
}

export interface Parsed {
  /** The index of the first record that was not read. */
  next: number;
  rejected: Rejected[];
  /** Indices of the records that the user's module dropped. */
  filtered: number[];
}

/** The one way from records to rows, for training and prediction alike. */
export class Parser {
  readonly encoder: Encoder;
  private readonly reader: RecordReader;
  private readonly capacity: number;
  /** Where a tree model's leaves are features, each record is also read as those trees read it. */
  private readonly trees: { parser: Parser; leaves: LeafEncoder } | undefined;

  /** With `names`, it also names each feature there, and so goes without the fast path. */
  constructor(spec: ModelSpec, purpose: Purpose, decoders: Decoders = {}, names?: string[]) {
    this.capacity = modelInputOf(spec.type).rowCapacity?.(spec) ?? Infinity;
    const features = Math.min(spec.limits.features, this.capacity - 1);
    this.encoder = new Encoder({ ...spec, limits: { ...spec.limits, features } }, purpose, names);
    this.reader = new RecordReader(this.encoder, spec.limits, decoders, spec);
    this.trees = spec.leaves && {
      parser: new Parser(readingOf(spec.leaves, spec), 'predict', {
        decode: decoders.decode?.bind(decoders),
      }),
      leaves: leafFeaturesOf(spec.leaves).createEncoder(spec.leaves, names),
    };
  }

  /** Reads records from `first` on into `encoder.rows`, as many as fit. */
  parse(records: Records, first = 0): Parsed {
    const { encoder, reader, trees } = this;
    const parsed: Parsed = { next: first, rejected: [], filtered: [] };
    // In VW text a line without a label is an example to score, and no mistake.
    const { labels } = records;
    const needsLabel = records.layout.format !== 'vw' && !labels;
    encoder.rows.clear();
    encoder.novelties = [];
    if (encoder.hasMoreToScan) reader.forgetLayout();
    encoder.hasMoreToScan = false;
    reader.open(records);
    trees?.parser.reader.open(records);
    let record = first;
    for (; ; record++) {
      encoder.begin();
      if (!trees && !labels) record = reader.skim(record);
      if (record >= records.count || encoder.rows.isFull || !this.fits(encoder.rows.count)) break;
      try {
        encoder.begin();
        const fate = labels ? this.readJoined(record, labels[record]) : reader.read(record);
        if (fate === 'row' && trees) trees.leaves.add(trees.parser.readAlone(record), encoder.rows);
        if (fate === 'row') encoder.finish(record, needsLabel);
        else if (fate === 'filtered') parsed.filtered.push(record);
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        parsed.rejected.push({ record, reason: error.reason, message: error.message });
      }
    }
    encoder.begin();
    parsed.next = record;
    return this.fits(encoder.rows.count) ? parsed : this.cutBack(parsed);
  }

  /** A record that is malformed is rejected as that, and not for the key that could not be found in it. */
  private readJoined(record: number, label: number): Fate {
    if (label === Joined.heartbeat) return 'filtered';
    const fate = this.reader.read(record);
    if (fate === 'row' && label > Joined.positive) throw unjoinable(label);
    const { labels, count } = this.encoder.rows;
    labels[count] = label;
    return fate;
  }

  private readAlone(record: number): Rows {
    const { encoder, reader } = this;
    encoder.rows.clear();
    encoder.novelties = [];
    encoder.begin();
    reader.read(record);
    encoder.finish(record, false);
    return encoder.rows;
  }

  private fits(count: number): boolean {
    return Math.max(count, this.encoder.rows.starts[count]) <= this.capacity;
  }

  /** Leaves for the next call the rows that a model with wide keys has no room for. */
  private cutBack({ rejected, filtered }: Parsed): Parsed {
    const { rows } = this.encoder;
    let { count } = rows;
    while (!this.fits(count)) count--;
    const next = rows.records[count];
    rows.truncate(count);
    return {
      next,
      rejected: rejected.filter(({ record }) => record < next),
      filtered: filtered.filter((record) => record < next),
    };
  }
}

/** The trees' own way of reading, with the settings that a rejected record's message asks the pipeline for. */
function readingOf(trees: ModelSpec, { declared, limits }: ModelSpec): ModelSpec {
  const { missing: own, dayFirst = declared.dayFirst } = trees.declared;
  const missing = declared.missing ? [...(own ?? USUAL_TOKENS), ...declared.missing] : own;
  return { ...trees, limits, declared: { ...trees.declared, missing, dayFirst } };
}
