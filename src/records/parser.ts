import { isAscii } from 'node:buffer';
import { Bytes, Scratch } from '../base/bytes.js';
import { messageOf } from '../base/errors.js';
import { ExternalLabel, externalLabelRejection } from './external-labels.js';
import { Encoder, type EncodingPurpose } from './features/encoder.js';
import { defaultMissingTokens } from './features/missing.js';
import { RawRecord } from './features/raw-record.js';
import type { Rows } from './features/rows.js';
import type { RecordSink } from './features/sink.js';
import { DelimitedReader } from './formats/delimited.js';
import { JsonReader } from './formats/json.js';
import { withNullForNaN } from './formats/json-text.js';
import { LibsvmReader } from './formats/libsvm.js';
import type { Reader } from './formats/reader.js';
import { decodeText, needsDecoding } from './formats/text-encoding.js';
import { VwReader } from './formats/vw.js';
import type { LeafEncoder } from './model-input.js';
import { leafFeaturesOf, modelInputOf } from './model-input.js';
import { malformed, type Reason, Rejection, tooLarge } from './rejection.js';
import { isDelimitedFormat, isSparseFormat, type Layout, type ModelSpec } from './spec.js';

/** Records as spans of one array of bytes. */
export interface Records {
  layout: Layout;
  bytes: Uint8Array;
  count: number;
  starts: Int32Array;
  ends: Int32Array;
  /** External labels: one `ExternalLabel` for each record. They replace any labels in the records. */
  labels?: Uint8Array;
}

/** The optional steps before parsing, which use a schema, a registry or the user's module. */
export interface Decoders {
  /** Fetches whatever `decode` will need for these records. */
  prepare?(records: Records): Promise<void>;
  /** Decodes a binary record to JSON text, or returns undefined to drop it. `spec` belongs to the model that reads it. */
  decode?(record: Buffer, spec?: ModelSpec): string | undefined;
  filter?(record: object): unknown;
}

export interface Rejected {
  record: number;
  reason: Reason;
  message: string;
}

/** Records are copied, checked and scanned in windows of this size, so that they stay in the CPU's cache. */
const WINDOW_BYTES = 128 << 10;

/** The result of reading a record that was not rejected. */
type ReadStatus = 'row' | 'blank' | 'filtered';

function createReader(layout: Layout, sink: RecordSink, maxDepth: number): Reader {
  const { format } = layout;
  if (isDelimitedFormat(format)) return new DelimitedReader(sink, layout);
  if (format === 'vw') return new VwReader(sink);
  return isSparseFormat(format) ? new LibsvmReader(sink, format === 'libffm') : new JsonReader(sink, maxDepth);
}

/** Decodes and filters each record, and passes it to its format's reader, which writes the values to a sink. */
export class RecordReader {
  private bytes = new Bytes(new Uint8Array(0));
  private records: Records | undefined;
  /** The window is the run of records that `bytes` holds. `base` is its byte offset within all the records. */
  private windowFirst = 0;
  private windowEnd = 0;
  private base = 0;
  private isPlainAscii = true;
  private layoutJson = '';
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
    const layoutJson = JSON.stringify(records.layout);
    if (layoutJson === this.layoutJson) return;
    this.layoutJson = layoutJson;
    this.sink.scanner?.reset();
    this.reader = createReader(records.layout, this.sink, this.limits.depth);
    this.rawReader = this.decoders.filter && createReader(records.layout, this.raw, this.limits.depth);
  }

  /** Makes the next `open` create a new reader. */
  forgetLayout(): void {
    this.layoutJson = '';
  }

  /** Reads as many whole records as possible on the fast path, and returns the index of the first unread one. */
  scanAhead(first: number): number {
    const { scanner } = this.sink;
    const { count } = this.records as Records;
    let next = first;
    while (scanner && this.reader?.recordShape && next < count) {
      this.moveWindowTo(next);
      if (this.isPlainAscii) next = scanner.records(this.reader.recordShape(), next);
      if (next < this.windowEnd) break;
    }
    return next;
  }

  /** Moves the window to start at this record, unless the window already holds it. */
  private moveWindowTo(first: number): void {
    if (first >= this.windowFirst && first < this.windowEnd) return;
    const { bytes, starts, ends, count } = this.records as Records;
    const base = starts[first];
    let end = first + 1;
    while (end < count && starts[end] >= ends[end - 1] && ends[end] - base <= WINDOW_BYTES) end++;
    const { scanner } = this.sink;
    const window = bytes.subarray(base, ends[end - 1]);
    this.bytes = scanner?.load(window, base, end) ? scanner.input : new Bytes(window);
    this.isPlainAscii =
      !this.decoders.decode && !this.decoders.filter && isAscii(this.bytes.data.subarray(0, window.length));
    this.windowFirst = first;
    this.windowEnd = end;
    this.base = base;
  }

  /** Reads one record into the sink. It throws a Rejection for a bad record. */
  read(index: number): ReadStatus {
    const records = this.records as Records;
    this.moveWindowTo(index);
    let start = records.starts[index] - this.base;
    let end = records.ends[index] - this.base;
    let { bytes } = this;
    if (end - start > this.limits.recordBytes)
      throw tooLarge(`the record has more than ${this.limits.recordBytes} bytes`, 'recordBytes');
    if (!this.isPlainAscii) {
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
      const status = this.rawReader ? this.applyFilter(this.rawReader, records.layout, bytes, start, end) : 'row';
      if (status !== 'row') return status;
    }
    return (this.reader as Reader).read(bytes, start, end) ? 'row' : 'blank';
  }

  private applyFilter(reader: Reader, { format }: Layout, bytes: Bytes, start: number, end: number): ReadStatus {
    const { raw } = this;
    raw.begin();
    if (!reader.read(bytes, start, end)) return 'blank';
    try {
      let record: object;
      if (isDelimitedFormat(format)) record = Object.fromEntries([...raw.cells].map(([name, [text]]) => [name, text]));
      else if (!isSparseFormat(format))
        record = JSON.parse(withNullForNaN(bytes.text(start, end)).replace(/,\s*$/, ''));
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

export interface ParseResult {
  /** The index of the first record that was not read. */
  next: number;
  rejected: Rejected[];
  /** Indices of the records that the user's module dropped. */
  filtered: number[];
}

/** Turns records into rows of hashed features. Training and prediction both use it, so they cannot disagree. */
export class Parser {
  readonly encoder: Encoder;
  private readonly reader: RecordReader;
  private readonly capacity: number;
  /** With `model.leaves`, a fitted model supplies features. Each record is then also parsed with that model's spec. */
  private readonly leafModel: { parser: Parser; leaves: LeafEncoder } | undefined;

  /** If `names` is given, it receives each feature's name. That disables the fast path. */
  constructor(spec: ModelSpec, purpose: EncodingPurpose, decoders: Decoders = {}, names?: string[]) {
    this.capacity = modelInputOf(spec.type).rowCapacity?.(spec) ?? Infinity;
    const features = Math.min(spec.limits.features, this.capacity - 1);
    this.encoder = new Encoder({ ...spec, limits: { ...spec.limits, features } }, purpose, names);
    this.reader = new RecordReader(this.encoder, spec.limits, decoders, spec);
    this.leafModel = spec.leaves && {
      parser: new Parser(leafModelSpec(spec.leaves, spec), 'predict', {
        decode: decoders.decode?.bind(decoders),
      }),
      leaves: leafFeaturesOf(spec.leaves).createEncoder(spec.leaves, names),
    };
  }

  /** Reads records from `first` on into `encoder.rows`, as many as fit. */
  parse(records: Records, first = 0): ParseResult {
    const { encoder, reader, leafModel } = this;
    const parsed: ParseResult = { next: first, rejected: [], filtered: [] };
    // In VW text, a line without a label is valid: it is scored and not learned.
    const { labels } = records;
    const needsLabel = records.layout.format !== 'vw' && !labels;
    encoder.rows.clear();
    encoder.rowsWithNewColumns = [];
    if (encoder.needsNewReader) reader.forgetLayout();
    encoder.needsNewReader = false;
    reader.open(records);
    leafModel?.parser.reader.open(records);
    let record = first;
    for (; ; record++) {
      encoder.begin();
      if (!leafModel && !labels) record = reader.scanAhead(record);
      if (record >= records.count || encoder.rows.isFull || !this.fits(encoder.rows.count)) break;
      try {
        encoder.begin();
        const status = labels ? this.readWithExternalLabel(record, labels[record]) : reader.read(record);
        if (status === 'row' && leafModel) leafModel.leaves.add(leafModel.parser.readSingleRow(record), encoder.rows);
        if (status === 'row') encoder.finish(record, needsLabel);
        else if (status === 'filtered') parsed.filtered.push(record);
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        parsed.rejected.push({ record, reason: error.reason, message: error.message });
      }
    }
    encoder.begin();
    parsed.next = record;
    return this.fits(encoder.rows.count) ? parsed : this.truncateToCapacity(parsed);
  }

  /** Parses the record first, so that a malformed one is rejected as malformed and not for its missing key. */
  private readWithExternalLabel(record: number, label: number): ReadStatus {
    if (label === ExternalLabel.heartbeat) return 'filtered';
    const status = this.reader.read(record);
    if (status === 'row' && label > ExternalLabel.positive) throw externalLabelRejection(label);
    const { labels, count } = this.encoder.rows;
    labels[count] = label;
    return status;
  }

  private readSingleRow(record: number): Rows {
    const { encoder, reader } = this;
    encoder.rows.clear();
    encoder.rowsWithNewColumns = [];
    encoder.begin();
    reader.read(record);
    encoder.finish(record, false);
    return encoder.rows;
  }

  private fits(count: number): boolean {
    return Math.max(count, this.encoder.rows.starts[count]) <= this.capacity;
  }

  /** Drops the rows beyond the model's capacity. The next call parses their records again. */
  private truncateToCapacity({ rejected, filtered }: ParseResult): ParseResult {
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

/**
 * Returns the spec for parsing as the leaf model does. It adds the pipeline's limits, `missing` and `dayFirst`, because
 * the messages of rejected records tell users to change those settings.
 */
function leafModelSpec(leafModel: ModelSpec, { declared, limits }: ModelSpec): ModelSpec {
  const { missing: own, dayFirst = declared.dayFirst } = leafModel.declared;
  const missing = declared.missing ? [...(own ?? defaultMissingTokens(leafModel)), ...declared.missing] : own;
  return { ...leafModel, limits, declared: { ...leafModel.declared, missing, dayFirst } };
}
