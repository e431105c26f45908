import { Bytes, grown } from '../../base/bytes.js';
import { envelopeKeptByNames } from '../envelopes/kept.js';
import { ExternalLabel, externalLabelRejection } from '../external-labels.js';
import { Column, columnAt, foldName } from '../features/columns.js';
import { hashBytes } from '../features/hash.js';
import { MissingValues } from '../features/missing.js';
import { RawRecord } from '../features/raw-record.js';
import type { RecordSink } from '../features/sink.js';
import { type Decoders, RecordReader, type Records } from '../parser.js';
import { Rejection } from '../rejection.js';
import type { InputConfig } from '../settings.js';
import type { Piece } from '../stream/source.js';
import type { TimeUnit } from './values.js';
import { endOfKey, RECORD_KEY, readTime, startOfFeature } from './values.js';

/** The status of a row with a usable key and time. The other statuses are `DROPPED` and the values of `ExternalLabel`. */
export const VALID = 0;
/** A blank record, or one that the user's module dropped. */
export const DROPPED = 255;

const SAMPLES_PER_READ = 16;

const KEY = new Column('key', 'key');
const TIME = new Column('time', 'time');
const OTHER = new Column('', '');

export interface KeyTimeSettings extends Pick<InputConfig, 'limits' | 'missing' | 'dayFirst'> {
  /** The key column. If it is undefined, only times are read. */
  key: string | undefined;
  /** The time column. If it is undefined, Kafka's timestamps are used. */
  time: string | undefined;
  timeUnit?: TimeUnit;
}

export interface KeySample {
  key: string;
  time: number;
}

export type KeyTimeInput = Pick<Piece, 'layout' | 'bytes' | 'spans' | 'times' | 'keys'>;

/** Reads only the key and the time of each record, for matching external labels. The arrays describe the last `read`. */
export class KeyTimeReader implements RecordSink {
  /** The 64-bit hash of each row's key, as two halves. */
  keys = new Int32Array(2048);
  /** Epoch milliseconds. */
  times = new Float64Array(1024);
  statuses = new Uint8Array(1024);
  /** The keys of the first `textsWanted` rows, as text. */
  keyTexts: (string | undefined)[] = [];
  /** A few keys and times for messages, spread over the latest read that had any valid rows. */
  samples: KeySample[] = [];
  private readonly reader: RecordReader;
  private readonly raw = new RawRecord();
  private readonly rawReader: RecordReader;
  private readonly missing: MissingValues;
  private names = { key: '' as string | undefined, time: '' as string | undefined };
  private row = 0;
  private textsWanted = 0;
  private isSampled = false;
  private keyText = '';
  private hasKey = false;
  private hasOtherKey = false;
  private readonly otherKey = new Int32Array(2);

  constructor(
    readonly settings: KeyTimeSettings,
    private readonly decoders: Decoders,
  ) {
    const keptEnvelope = envelopeKeptByNames([settings.key, settings.time]);
    this.reader = new RecordReader(this, settings.limits, { ...decoders, keptEnvelope });
    this.rawReader = new RecordReader(this.raw, settings.limits, { ...decoders, keptEnvelope });
    this.missing = new MissingValues(settings.missing);
  }

  async read({ layout, bytes, spans, times, keys }: KeyTimeInput, textsWanted = 0): Promise<void> {
    const { count, starts, ends, offsets } = spans;
    const records: Records = { layout, bytes, count, starts, ends };
    await this.decoders.prepare?.(records);
    if (count > this.times.length) {
      this.keys = grown(this.keys, 2 * count);
      this.times = grown(this.times, count);
      this.statuses = grown(this.statuses, count);
    }
    const { key, time } = this.settings;
    this.names = { key: key && foldName(columnAt(layout, key)), time: time && foldName(columnAt(layout, time)) };
    this.keyTexts = [];
    this.textsWanted = textsWanted;
    this.reader.open(records);
    this.rawReader.open(records);
    const samples: KeySample[] = [];
    const stride = Math.ceil(count / SAMPLES_PER_READ);
    for (let row = 0; row < count; row++) {
      this.row = row;
      this.isSampled = row >= stride * samples.length;
      this.hasKey = false;
      this.hasOtherKey = false;
      this.times[row] = time === undefined ? (times?.get(offsets[row]) ?? Number.NaN) : Number.NaN;
      this.statuses[row] = this.statusOf(row, keys?.get(offsets[row]));
      if (this.isSampled && this.statuses[row] === VALID) samples.push({ key: this.keyText, time: this.times[row] });
    }
    if (samples.length > 0) this.samples = samples;
  }

  /** Explains why a row of the last read cannot be matched. */
  rejectionOf(row: number): Rejection {
    return this.readRaw(row) ?? externalLabelRejection(this.statuses[row]);
  }

  /** Returns the first value of each column except the key and the time, for a row of the last read. */
  otherCells(row: number): [column: string, text: string][] {
    this.readRaw(row);
    return [...this.raw.cells]
      .map(([column, [text]]): [string, string] => [column, text])
      .filter(([column, text]) => this.column(column) === OTHER && text !== '' && !this.missing.has(text));
  }

  private statusOf(row: number, recordKey: Buffer | undefined): number {
    try {
      if (this.reader.read(row) !== 'row') return DROPPED;
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      return ExternalLabel.noKey;
    }
    if (!Number.isFinite(this.times[row])) return ExternalLabel.noTime;
    if (this.settings.key === undefined) return VALID;
    if (this.hasKey) return this.hasOtherKey ? ExternalLabel.manyKeys : VALID;
    const keyText = recordKey?.toString() ?? '';
    if (/^heartbeat/i.test(keyText)) return ExternalLabel.heartbeat;
    const others = this.names.key === RECORD_KEY && !this.missing.has(keyText) ? [] : this.otherTexts(row);
    // A misnamed key must not pass for a heartbeat: it would advance time, and make every label negative.
    if (others.length > 0)
      return others.some((text) => text.toLowerCase() === 'heartbeat') ? ExternalLabel.heartbeat : ExternalLabel.noKey;
    // A record whose only key is the Kafka record's key is not a heartbeat either.
    if (recordKey) this.cell(KEY, new Bytes(recordKey), 0, recordKey.length);
    return this.hasKey ? VALID : ExternalLabel.heartbeat;
  }

  private readRaw(row: number): Rejection | undefined {
    try {
      this.raw.begin();
      this.rawReader.read(row);
      return undefined;
    } catch (error) {
      if (error instanceof Rejection) return error;
      throw error;
    }
  }

  /** Returns every name and value in a row, except its time. */
  private otherTexts(row: number): string[] {
    this.readRaw(row);
    const features = [...this.raw.namespaces].map(([name, list]) => [name, list.map(([text]) => text)] as const);
    return [...this.raw.cells, ...features, ['tag', [this.raw.idText ?? '']] as const]
      .filter(([name]) => this.column(name) !== TIME)
      .flatMap(([name, texts]) =>
        texts.filter((text) => text && !this.missing.has(text)).flatMap((text) => [name, text]),
      );
  }

  column(name: string): Column {
    const folded = foldName(name);
    if (folded === this.names.key) return KEY;
    return folded === this.names.time ? TIME : OTHER;
  }

  namespace(name: string): Column {
    return this.column(name);
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    if (column === OTHER || start === end) return;
    const { row } = this;
    if (column === TIME) this.times[row] = readTime(bytes, start, end, this.settings);
    else if (!this.missing.at(bytes, start, end)) this.takeKey(bytes, start, endOfKey(bytes.data, start, end));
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
