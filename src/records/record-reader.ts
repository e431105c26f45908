import { isAscii } from 'node:buffer';
import { Bytes, Scratch } from '../base/bytes.js';
import { messageOf } from '../base/errors.js';
import type { EarlyLabels } from './early-labels.js';
import type { DecisionEntry } from './envelopes/decision-entry.js';
import { envelopeKeptBy, type KeptEnvelope } from './envelopes/kept.js';
import { startOfJson } from './envelopes/prefix.js';
import { Unwrapper } from './envelopes/unwrapper.js';
import { DerivingSink } from './expressions/deriving-sink.js';
import { ownEndOf, throwIfRejected } from './expressions/supplied.js';
import { RawRecord } from './features/raw-record.js';
import type { RecordSink } from './features/sink.js';
import { DelimitedReader } from './formats/delimited.js';
import { JsonReader } from './formats/json.js';
import { withNullForNaN } from './formats/json-text.js';
import { LibsvmReader } from './formats/libsvm.js';
import type { Reader } from './formats/reader.js';
import { decodeText, needsDecoding } from './formats/text-encoding.js';
import { VwReader } from './formats/vw.js';
import { malformed, Rejection, tooLarge } from './rejection.js';
import type { FindPlan } from './schemas/plan.js';
import { JSON_START } from './schemas/planned-reader.js';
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
  /** If the external labels are amounts, each record's amount. `labels` then says whether it had any outcome. */
  labelValues?: Float64Array;
  /** A factor for each record's weight. */
  labelWeights?: Float32Array;
  /** Set if the source may release an example before its label is complete. */
  early?: EarlyLabels;
}

/** The optional steps before parsing, which use a schema, a registry or the user's module. */
export interface Decoders {
  /** Fetches whatever `decode` will need for these records. */
  prepare?(records: Records): Promise<void>;
  /** Decodes a binary record to JSON text, or returns undefined to drop it. `spec` belongs to the model that reads it. */
  decode?(record: Buffer, spec?: ModelSpec): string | undefined;
  /** With a plan, the kernel does the work of `decode`. */
  findPlan?: FindPlan;
  filter?(record: object): unknown;
  /** For a reader that has no spec, which would otherwise decide this. */
  keptEnvelope?: KeptEnvelope;
  /** Set if a model's own filter also drops records that are only scored, as the rows of a file but not requests. */
  filtersPredictions?: boolean;
}

/** Records are copied, checked and scanned in windows of this size, so that they stay in the CPU's cache. */
const WINDOW_BYTES = 128 << 10;

/** The result of reading a record that was not rejected. */
export type ReadStatus = 'row' | 'blank' | 'filtered';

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
  private unwrapper: Unwrapper | undefined;
  private readonly raw = new RawRecord();
  private readonly scratch = new Scratch();
  private readonly deriving: DerivingSink | undefined;

  constructor(
    private readonly sink: RecordSink,
    private readonly limits: ModelSpec['limits'],
    private readonly decoders: Decoders,
    private readonly spec?: ModelSpec,
  ) {
    this.deriving = sink instanceof DerivingSink ? sink : undefined;
  }

  open(records: Records): void {
    this.records = records;
    this.windowEnd = 0;
    this.sink.scanner?.open(records.starts, records.ends, records.count);
    const layoutJson = JSON.stringify(records.layout);
    if (layoutJson === this.layoutJson) return;
    this.layoutJson = layoutJson;
    this.sink.scanner?.reset();
    this.deriving?.open(records.layout);
    this.reader = createReader(records.layout, this.sink, this.limits.depth);
    this.rawReader = this.decoders.filter && createReader(records.layout, this.raw, this.limits.depth);
    const kept = this.spec ? envelopeKeptBy(this.spec) : this.decoders.keptEnvelope;
    const mayHaveEnvelopes = this.reader instanceof JsonReader || records.layout.isDecisionLog;
    this.unwrapper = mayHaveEnvelopes ? new Unwrapper(kept, this.limits.depth) : undefined;
  }

  /** The entry of a decision log that held the latest row, if one did. */
  get decision(): DecisionEntry | undefined {
    return this.unwrapper?.decision;
  }

  /** Makes the next `open` create a new reader. */
  forgetLayout(): void {
    this.layoutJson = '';
  }

  /** Reads as many whole records as possible on the fast path, and returns the index of the first unread one. */
  scanAhead(first: number): number {
    const { scanner } = this.sink;
    const { count, layout } = this.records as Records;
    if (this.deriving || layout.supplied) return first;
    const decodes = this.decoders.decode !== undefined && !layout.isDecoded;
    if (this.decoders.filter || (decodes && !this.decoders.findPlan)) return first;
    let next = first;
    while (scanner && next < count) {
      this.moveWindowTo(next);
      if (decodes && !this.selectPlanOf(next)) break;
      // The kernel checks the strings of a binary record one by one.
      next = scanner.addRows(next, this.isPlainAscii || decodes);
      if (next < this.windowEnd) break;
    }
    return next;
  }

  /** Lets the scanner read the binary records that have this one's schema, and returns whether it can. */
  private selectPlanOf(index: number): boolean {
    const { starts, ends } = this.records as Records;
    const { scanner } = this.sink;
    if (this.bytes !== scanner?.input) return false;
    const start = starts[index] - this.base;
    const plan = this.decoders.findPlan?.(this.bytes.data, start, ends[index] - this.base, this.spec);
    return plan !== undefined && scanner.planned.select(plan, start);
  }

  /** Has the scanner write a binary record as JSON, from JSON_START in its input. It returns where that ends, or 0. */
  private decodeInPlace(start: number, end: number): number {
    const { scanner } = this.sink;
    if (this.bytes !== scanner?.input) return 0;
    const plan = this.decoders.findPlan?.(this.bytes.data, start, end, this.spec);
    const jsonEnd = plan ? scanner.planned.writeWhole(plan, start, end) : 0;
    return jsonEnd > 0 && scanner.isNormalText(this.bytes, JSON_START, jsonEnd) ? jsonEnd : 0;
  }

  /** Moves the window to start at this record, unless the window already holds it. */
  private moveWindowTo(first: number): void {
    if (first >= this.windowFirst && first < this.windowEnd) return;
    const { layout, bytes, starts, ends, count } = this.records as Records;
    const base = starts[first];
    let end = first + 1;
    while (end < count && starts[end] >= ends[end - 1] && ends[end] - base <= WINDOW_BYTES) end++;
    const { scanner } = this.sink;
    const window = bytes.subarray(base, ends[end - 1]);
    this.bytes = scanner?.load(window, base, end) ? scanner.input : new Bytes(window);
    const decodes = this.decoders.decode && !layout.isDecoded;
    this.isPlainAscii = !decodes && !this.decoders.filter && isAscii(this.bytes.data.subarray(0, window.length));
    this.windowFirst = first;
    this.windowEnd = end;
    this.base = base;
  }

  /** Reads one record into the sink. It throws a Rejection for a bad record. */
  read(index: number): ReadStatus {
    const records = this.records as Records;
    this.moveWindowTo(index);
    let start = records.starts[index] - this.base;
    let { bytes } = this;
    const wholeEnd = records.ends[index] - this.base;
    let end = ownEndOf(records.layout, bytes.data, wholeEnd);
    throwIfRejected(bytes.data, end, wholeEnd);
    this.deriving?.begin(bytes, end);
    if (end - start > this.limits.recordBytes)
      throw tooLarge(`the record has more than ${this.limits.recordBytes} bytes`, 'recordBytes');
    const { unwrapper } = this;
    if (unwrapper && !this.decoders.decode) start = startOfJson(bytes.data, start, end);
    const decode = records.layout.isDecoded ? undefined : this.decoders.decode;
    const jsonEnd = decode ? this.decodeInPlace(start, end) : 0;
    if (jsonEnd > 0) {
      start = JSON_START;
      end = jsonEnd;
    } else if (!this.isPlainAscii) {
      const record = bytes.data.subarray(start, end);
      if (decode || (!this.sink.scanner?.isNormalText(bytes, start, end) && needsDecoding(record))) {
        const text = decode ? decode(record, this.spec)?.normalize('NFC') : decodeText(record);
        if (text === undefined) return 'filtered';
        start = 0;
        end = this.scratch.write(text);
        bytes = this.scratch.bytes;
      }
    }
    const unwrapped = unwrapper?.unwrap(bytes, start, end);
    if (unwrapped === 'filtered' || unwrapped === 'blank') return unwrapped;
    if (unwrapped === 'opened') ({ bytes, start, end } = unwrapper as Unwrapper);
    if (unwrapper?.decision) this.deriving?.takeLoggedValues(unwrapper.decision);
    const status = this.rawReader ? this.applyFilter(this.rawReader, records.layout, bytes, start, end) : 'row';
    if (status !== 'row') return status;
    if (!(this.reader as Reader).read(bytes, start, end)) return 'blank';
    return !this.deriving || this.deriving.finish() ? 'row' : 'filtered';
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
