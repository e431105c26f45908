import { Bytes, grown } from '../../base/bytes.js';
import { envelopeKeptByNames } from '../envelopes/kept.js';
import { Definitions, type ExpressionSpec, requireColumns } from '../expressions/definitions.js';
import { deriving } from '../expressions/deriving-sink.js';
import { ExternalLabel, externalLabelRejection, MAX_SUM } from '../external-labels.js';
import { foldName } from '../features/column-names.js';
import { Column, columnAt } from '../features/columns.js';
import { hashBytes } from '../features/hash.js';
import { MissingValues } from '../features/missing.js';
import { RawRecord } from '../features/raw-record.js';
import type { RecordSink } from '../features/sink.js';
import { fieldNamesIn } from '../field-names.js';
import { Spans } from '../formats/framing.js';
import type { Decoders, Records } from '../parser.js';
import { RecordReader } from '../record-reader.js';
import { Rejection } from '../rejection.js';
import type { InputConfig } from '../settings.js';
import type { Piece } from '../stream/source.js';
import type { TimeUnit } from './values.js';
import { endOfKey, RECORD_KEY, readTime, readValue, startOfFeature } from './values.js';

/** The status of a row with a usable key and time. The other statuses are `DROPPED` and the values of `ExternalLabel`. */
export const VALID = 0;
export const DROPPED = ExternalLabel.dropped;

const SAMPLES_PER_READ = 16;

const KEY = new Column('key', 'key');
const TIME = new Column('time', 'time');
const VALUE = new Column('value', 'value');
const ID = new Column('id', 'id');
const OTHER = new Column('', '');
/** No expression is evaluated for an ignored column. */
const UNUSED = Object.assign(new Column('', ''), { role: 'ignored' as const });

export interface KeyTimeSettings extends Pick<InputConfig, 'limits' | 'missing' | 'dayFirst' | 'filter' | 'derive'> {
  /** The key column. If it is undefined, only times are read. */
  key: string | undefined;
  /** The time column. If it is undefined, Kafka's timestamps are used. */
  time: string | undefined;
  timeUnit?: TimeUnit;
  /** The columns of an outcome's value and of its id. */
  value?: string;
  id?: string;
  /** The declared kinds of the columns that expressions read. Other columns are read by their appearance. */
  categorical?: string[];
  numeric?: string[];
  /** Where the user wrote `filter` and `derive`. The default is `input`. */
  section?: string;
}

/** Nothing is inferred, so that every trainer reads a record alike, whichever records it saw first. */
function expressionSpecOf(settings: KeyTimeSettings): ExpressionSpec {
  const { filter, derive, missing, dayFirst, categorical = [], numeric = [] } = settings;
  const kinds = { categorical, numeric, ignore: [], text: [], time: [], crosses: [] };
  return { columns: [], declared: { ...kinds, filter, derive, missing, dayFirst } };
}

export interface KeySample {
  key: string;
  time: number;
}

export type KeyTimeInput = Pick<Piece, 'layout' | 'bytes' | 'spans' | 'times' | 'keys'>;

export function asRows({ layout, bytes, count, starts, ends }: Records): KeyTimeInput {
  const spans = new Spans();
  for (let row = 0; row < count; row++) spans.add(starts[row], ends[row], row, 0);
  return { layout, bytes, spans };
}

function rejectionBy(read: () => unknown): Rejection | undefined {
  try {
    read();
    return undefined;
  } catch (error) {
    if (error instanceof Rejection) return error;
    throw error;
  }
}

/** Reads only the key and the time of each record, for matching external labels. The arrays describe the last `read`. */
export class KeyTimeReader implements RecordSink {
  /** The 64-bit hash of each row's key, as two halves. */
  keys = new Int32Array(2048);
  /** Epoch milliseconds. */
  times = new Float64Array(1024);
  statuses = new Uint8Array(1024);
  /** Each row's value, and a 53-bit hash of its id. Each is NaN if the row has none. */
  values = new Float64Array(1024);
  ids = new Float64Array(1024);
  /** The keys of the first `textsWanted` rows, as text. */
  keyTexts: (string | undefined)[] = [];
  /** A few keys and times for messages, spread over the latest read that had any valid rows. */
  samples: KeySample[] = [];
  private readonly reader: RecordReader;
  private readonly unfilteredReader: RecordReader | undefined;
  private readonly derived: Definitions;
  private readonly raw = new RawRecord();
  private readonly rawReader: RecordReader;
  private readonly missing: MissingValues;
  private names: Partial<Record<'key' | 'time' | 'value' | 'id', string>> = {};
  private records: Records | undefined;
  private row = 0;
  private textsWanted = 0;
  private isSampled = false;
  private keyText = '';
  private hasKey = false;
  private hasOtherKey = false;
  private hasBadValue = false;
  private readonly otherKey = new Int32Array(2);

  constructor(
    readonly settings: KeyTimeSettings,
    private readonly decoders: Decoders,
  ) {
    const { limits, filter, section } = settings;
    const spec = expressionSpecOf(settings);
    const opening = {
      ...decoders,
      keptEnvelope: envelopeKeptByNames([settings.key, settings.time, settings.value, settings.id]),
    };
    this.derived = new Definitions(spec, section);
    this.reader = new RecordReader(deriving(this, spec, 'learn', { section }), limits, opening);
    if (filter !== undefined)
      this.unfilteredReader = new RecordReader(deriving(this, spec, 'predict'), limits, opening);
    this.rawReader = new RecordReader(this.raw, limits, opening);
    this.missing = new MissingValues(settings.missing);
  }

  async read({ layout, bytes, spans, times, keys }: KeyTimeInput, textsWanted = 0): Promise<void> {
    const { count, starts, ends, offsets } = spans;
    const records: Records = { layout, bytes, count, starts, ends };
    requireColumns(this.settings, layout, this.settings.section);
    await this.decoders.prepare?.(records);
    if (count > this.times.length) {
      this.keys = grown(this.keys, 2 * count);
      this.times = grown(this.times, count);
      this.statuses = grown(this.statuses, count);
      this.values = grown(this.values, count);
      this.ids = grown(this.ids, count);
    }
    const { key, time, value, id } = this.settings;
    const folded = (name: string | undefined): string | undefined => name && foldName(columnAt(layout, name));
    this.names = { key: folded(key), time: folded(time), value: folded(value), id: folded(id) };
    this.records = records;
    this.keyTexts = [];
    this.textsWanted = textsWanted;
    this.reader.open(records);
    this.rawReader.open(records);
    this.unfilteredReader?.open(records);
    const samples: KeySample[] = [];
    const stride = Math.ceil(count / SAMPLES_PER_READ);
    for (let row = 0; row < count; row++) {
      this.row = row;
      this.isSampled = row >= stride * samples.length;
      this.hasKey = false;
      this.hasOtherKey = false;
      this.times[row] = time === undefined ? (times?.get(offsets[row]) ?? Number.NaN) : Number.NaN;
      this.statuses[row] = this.filteredStatusOf(row, keys?.get(offsets[row]));
      if (this.isSampled && this.statuses[row] === VALID) samples.push({ key: this.keyText, time: this.times[row] });
    }
    if (samples.length > 0) this.samples = samples;
  }

  /** Explains why a row of the last read cannot be matched. */
  rejectionOf(row: number): Rejection {
    // Reading the row again gives it the same key and time.
    this.row = row;
    this.hasKey = false;
    return rejectionBy(() => this.reader.read(row)) ?? externalLabelRejection(this.statuses[row]);
  }

  /** Returns the names of the raw columns in the last read. */
  fieldNames(): string[] {
    return fieldNamesIn(this.records as Records, this.settings.limits, this.decoders);
  }

  /** Returns the first value of each column except the key and the time, for a row of the last read. */
  otherCells(row: number): [column: string, text: string][] {
    this.readRaw(row);
    return [...this.raw.cells]
      .map(([column, [text]]): [string, string] => [column, text])
      .filter(([column, text]) => ![KEY, TIME].includes(this.column(column)) && text !== '' && !this.missing.has(text));
  }

  /** A filter keeps the wanted events, and so drops heartbeats too. They must still advance time. */
  private filteredStatusOf(row: number, recordKey: Buffer | undefined): number {
    const status = this.statusOf(this.reader, row, recordKey);
    if (status !== DROPPED || !this.unfilteredReader || this.hasKey) return status;
    return this.statusOf(this.unfilteredReader, row, recordKey) === ExternalLabel.heartbeat
      ? ExternalLabel.heartbeat
      : DROPPED;
  }

  private statusOf(reader: RecordReader, row: number, recordKey: Buffer | undefined): number {
    this.values[row] = Number.NaN;
    this.ids[row] = Number.NaN;
    this.hasBadValue = false;
    try {
      if (reader.read(row) !== 'row') return DROPPED;
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      return ExternalLabel.noKey;
    }
    if (!Number.isFinite(this.times[row])) return ExternalLabel.noTime;
    if (this.settings.key === undefined) return VALID;
    // Outcomes are compared only within a key, so any constant stands for the key as an id.
    if (this.names.id === this.names.key) this.ids[row] = 0;
    else if (this.names.id && this.names.id === this.names.time) this.ids[row] = this.times[row];
    const ofKeyed = this.hasBadValue ? ExternalLabel.badValue : VALID;
    if (this.hasKey) return this.hasOtherKey ? ExternalLabel.manyKeys : ofKeyed;
    const keyText = recordKey?.toString() ?? '';
    if (/^heartbeat/i.test(keyText)) return ExternalLabel.heartbeat;
    const others = this.names.key === RECORD_KEY && !this.missing.has(keyText) ? [] : this.otherTexts(row);
    // A misnamed key must not pass for a heartbeat: it would advance time, and make every label negative.
    if (others.length > 0)
      return others.some((text) => text.toLowerCase() === 'heartbeat') ? ExternalLabel.heartbeat : ExternalLabel.noKey;
    // A record whose only key is the Kafka record's key is not a heartbeat either.
    if (recordKey) this.cell(KEY, new Bytes(recordKey), 0, recordKey.length);
    return this.hasKey ? ofKeyed : ExternalLabel.heartbeat;
  }

  private readRaw(row: number): void {
    this.raw.begin();
    rejectionBy(() => this.rawReader.read(row));
  }

  /** Returns every name and value in a row, except its time. */
  private otherTexts(row: number): string[] {
    this.readRaw(row);
    const features = [...this.raw.namespaces].map(([name, list]) => [name, list.map(([text]) => text)] as const);
    const timeInputs = this.derived.named(this.names.time ?? '')?.raw;
    return [...this.raw.cells, ...features, ['tag', [this.raw.idText ?? '']] as const]
      .filter(([name]) => this.column(name) !== TIME && !timeInputs?.has(foldName(name)))
      .flatMap(([name, texts]) =>
        texts.filter((text) => text && !this.missing.has(text)).flatMap((text) => [name, text]),
      );
  }

  column(name: string): Column {
    const folded = foldName(name);
    if (folded === this.names.key) return KEY;
    if (folded === this.names.time) return TIME;
    if (folded === this.names.value) return VALUE;
    if (folded === this.names.id) return ID;
    return this.derived.named(name) ? UNUSED : OTHER;
  }

  namespace(name: string): Column {
    return this.column(name);
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    if (column === OTHER || column === UNUSED || start === end) return;
    const { row } = this;
    if (column === TIME) this.times[row] = readTime(bytes, start, end, this.settings);
    else if (this.missing.at(bytes, start, end)) return;
    else if (column === VALUE) this.takeValue(readValue(bytes, start, end));
    else if (column === ID) this.takeId(bytes, start, endOfKey(bytes.data, start, end));
    else this.takeKey(bytes, start, endOfKey(bytes.data, start, end));
  }

  /** A list, such as the prices of an order's items, gives its sum. */
  private takeValue(value: number): void {
    const { values, row } = this;
    if (Math.abs(value) <= MAX_SUM) values[row] = (values[row] || 0) + value;
    else this.hasBadValue = true;
  }

  private takeId(bytes: Bytes, start: number, end: number): void {
    const { otherKey: hash } = this;
    hashBytes(hash, 0, bytes.view, start, end, ID);
    this.ids[this.row] = (hash[0] >>> 11) * 2 ** 32 + (hash[1] >>> 0);
  }

  private takeKey(bytes: Bytes, start: number, end: number): void {
    const { row, keys, otherKey } = this;
    if (this.hasKey) {
      hashBytes(otherKey, 0, bytes.view, start, end, KEY);
      this.hasOtherKey ||= otherKey[0] !== keys[2 * row] || otherKey[1] !== keys[2 * row + 1];
      return;
    }
    this.hasKey = true;
    hashBytes(keys, 2 * row, bytes.view, start, end, KEY);
    if (this.isSampled) this.keyText = bytes.text(start, end);
    if (row < this.textsWanted) this.keyTexts[row] = bytes.text(start, end);
  }

  feature(namespace: Column, bytes: Bytes, start: number, end: number): void {
    if (namespace !== OTHER) this.cell(namespace, bytes, startOfFeature(bytes.data, start), end);
  }

  /** Receives the tag of a VW line, which may serve as the key. */
  id(bytes: Bytes, start: number, end: number): void {
    if (this.names.key === 'tag') this.cell(KEY, bytes, start, end);
  }

  label(): void {}
  weight(): void {}
  offset(): void {}
}
