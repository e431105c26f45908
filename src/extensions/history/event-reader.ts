import { Scratch } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { writeCell } from '../../records/expressions/cells.js';
import type { DerivingPurpose } from '../../records/expressions/deriving-sink.js';
import { ExpressionReader } from '../../records/expressions/reader.js';
import { columnExpression } from '../../records/expressions/syntax.js';
import { asBoolean, asNumber, asTime, keyText, type Present, type Value } from '../../records/expressions/value.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { hashBytes } from '../../records/features/hash.js';
import { LabelReader } from '../../records/features/labels.js';
import type { Decoders, Records } from '../../records/parser.js';
import { malformed, Rejection } from '../../records/rejection.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Aggregate } from './aggregates/store.js';
import { aggregateIdOf, type HistoryFeature, type HistorySpec, historyOf } from './history-spec.js';
import { createRecordEvents, type RecordEvents } from './record-events.js';

/** Stored aggregates are found by their keys' hashes, so this must never change. */
const KEY_SEED = { high: 0x68697374, low: 0x6f727921 };
/** A larger amount could make a sum infinite. */
const MAX_AMOUNT = 1e30;

/** A feature, with the places of its inputs among a record's values. */
interface PlannedFeature extends HistoryFeature {
  /** Indexes the distinct lists of key columns. */
  keyIndex: number;
  ofAt: number | undefined;
  whereAt: number | undefined;
}

/** What the store needs to know about a feature. */
export interface FeaturePlan {
  aggregate: Aggregate;
  keyIndex: number;
}

/**
 * Reads what history needs from records: each one's time, keys and amounts. For requests, whose purpose is `predict`,
 * it reads no amounts, since they add nothing.
 */
export class EventReader {
  readonly plans: FeaturePlan[];
  private readonly history: HistorySpec;
  private readonly features: PlannedFeature[];
  /** For each distinct list of key columns, the places of their values. */
  private readonly keyColumns: number[][] = [];
  private readonly timeAt: number | undefined;
  private readonly labelAt: number | undefined;
  private readonly expressions: string[] = [];
  private readonly reader: ExpressionReader;
  private readonly labels: LabelReader;
  private readonly scratch = new Scratch();
  private readonly hash = { ...KEY_SEED };
  private readonly halves = new Int32Array(2);

  constructor(
    spec: ModelSpec,
    private readonly decoders: Decoders,
    private readonly purpose: DerivingPurpose,
  ) {
    this.history = historyOf(spec);
    const { time, features } = this.history;
    const readsLabel = purpose !== 'predict' && features.some(({ op }) => op === 'labelRate');
    this.timeAt = this.placeOfColumn(time);
    this.labelAt = this.placeOfColumn(readsLabel ? spec.declared.label : undefined);
    this.features = features.map((feature) => this.plan(feature));
    this.plans = this.features.map((feature) => {
      const { op, window, delay, keyIndex } = feature;
      return { aggregate: { id: aggregateIdOf(feature), op, window, delay }, keyIndex };
    });
    this.reader = new ExpressionReader(spec, decoders, this.expressions, purpose);
    this.labels = new LabelReader(spec.loss, spec.declared);
  }

  createEvents(count: number): RecordEvents {
    return createRecordEvents(count, this.keyColumns.length, this.features);
  }

  /** `timestampOf` gives the time of a record if `history.time` names no column. */
  async read(records: Records, timestampOf: (record: number) => number): Promise<RecordEvents> {
    await this.decoders.prepare?.(records);
    const events = this.createEvents(records.count);
    this.reader.open(records);
    for (let record = 0; record < records.count; record++) {
      const label = records.labels?.[record];
      // Such a record is a heartbeat, or the worker rejects it with a better message.
      if (label !== undefined && label > ExternalLabel.positive && label !== ExternalLabel.expired) continue;
      try {
        const values = this.reader.read(record);
        if (!values) continue;
        const time = this.timeAt === undefined ? timestampOf(record) : this.timeIn(values[this.timeAt]);
        if (this.purpose !== 'predict') this.readAmounts(values, label, events, record);
        this.readKeys(values, events, record);
        events.times[record] = time;
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        events.rejections.set(record, error);
      }
    }
    return events;
  }

  private plan(feature: HistoryFeature): PlannedFeature {
    const columns = feature.by.map((column) => this.placeOf(columnExpression(column)));
    if (!this.keyColumns.some((known) => String(known) === String(columns))) this.keyColumns.push(columns);
    const { of, where } = this.purpose === 'predict' ? ({} as Partial<HistoryFeature>) : feature;
    return {
      ...feature,
      keyIndex: this.keyColumns.findIndex((known) => String(known) === String(columns)),
      ofAt: this.placeOfColumn(of),
      whereAt: where === undefined ? undefined : this.placeOf(where),
    };
  }

  private placeOfColumn(column: string | undefined): number | undefined {
    return column === undefined ? undefined : this.placeOf(columnExpression(column));
  }

  private placeOf(expression: string): number {
    if (!this.expressions.includes(expression)) this.expressions.push(expression);
    return this.expressions.indexOf(expression);
  }

  /** A record that is only scored may leave its time out, and is then scored as of now. */
  private timeIn(value: Value): number {
    if (value === null && this.purpose !== 'learn') return Date.now();
    const column = quote(this.history.time as string);
    if (value === null)
      throw malformed(`column ${column} has no value; send the event's time, or correct history.time`);
    return this.convert(asTime, value, `column ${column}`);
  }

  private convert<Result>(conversion: (value: Present) => Result, value: Present, place: string): Result {
    try {
      return conversion(value);
    } catch (error) {
      throw error instanceof Rejection ? malformed(`${place}: ${error.message}`) : error;
    }
  }

  /** A key with a missing part stays 0, which the store reads as no key. */
  private readKeys(values: Value[], { keys }: RecordEvents, record: number): void {
    for (const [index, columns] of this.keyColumns.entries()) {
      Object.assign(this.hash, KEY_SEED);
      if (!columns.every((at) => this.addToHash(values[at]))) continue;
      keys[index][2 * record] = this.hash.high;
      keys[index][2 * record + 1] = this.hash.low;
    }
  }

  /** Returns false for a missing value. */
  private addToHash(value: Value): boolean {
    if (value === null) return false;
    const { scratch, halves, hash } = this;
    const end = writeCell(scratch, keyText(value));
    hashBytes(halves, 0, scratch.bytes.view, 0, end, hash);
    hash.high = halves[0];
    hash.low = halves[1];
    return true;
  }

  private readAmounts(values: Value[], externalLabel: number | undefined, events: RecordEvents, record: number): void {
    const { features } = this;
    for (let index = 0; index < features.length; index++) {
      const feature = features[index];
      const value = feature.ofAt === undefined ? 1 : values[feature.ofAt];
      if (value === null || !this.meetsCondition(feature, values)) continue;
      const texts = events.texts[index];
      if (texts) texts[record] = keyText(value);
      else if (feature.op === 'labelRate') events.amounts[index][record] = this.labelIn(values, externalLabel);
      else events.amounts[index][record] = this.amountOf(feature, value);
    }
  }

  private meetsCondition({ name, whereAt }: PlannedFeature, values: Value[]): boolean {
    const condition = whereAt === undefined ? true : values[whereAt];
    if (typeof condition === 'boolean' || condition === null) return condition === true;
    return this.convert(asBoolean, condition, `history.features.${name}.where`);
  }

  private amountOf({ name, op }: PlannedFeature, value: Present): number {
    if (op === 'distinct') {
      Object.assign(this.hash, KEY_SEED);
      this.addToHash(value);
      return this.hash.high >>> 0;
    }
    const amount = typeof value === 'number' ? value : this.convert(asNumber, value, `history.features.${name}.of`);
    return Math.max(-MAX_AMOUNT, Math.min(MAX_AMOUNT, amount));
  }

  /** Returns NaN for a record without a usable label. Whether that makes it a bad record is for the worker to say. */
  private labelIn(values: Value[], externalLabel: number | undefined): number {
    if (externalLabel !== undefined) return externalLabel <= ExternalLabel.positive ? externalLabel : Number.NaN;
    const value = this.labelAt === undefined ? null : values[this.labelAt];
    if (value === null) return Number.NaN;
    try {
      const end = writeCell(this.scratch, keyText(value));
      return this.labels.read(this.scratch.bytes, 0, end);
    } catch (error) {
      if (error instanceof Rejection) return Number.NaN;
      throw error;
    }
  }
}
