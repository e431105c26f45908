import { quote } from '../../base/errors.js';
import type { DerivingPurpose } from '../../records/expressions/deriving-sink.js';
import { ExpressionReader } from '../../records/expressions/reader.js';
import { columnExpression } from '../../records/expressions/syntax.js';
import { asBoolean, asNumber, keyText, type Present, type Value } from '../../records/expressions/value.js';
import { ExternalLabel, externalLabelOf } from '../../records/external-labels.js';
import type { ValueReading } from '../../records/features/reading.js';
import type { Decoders, Records } from '../../records/parser.js';
import { malformed, Rejection } from '../../records/rejection.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Aggregate, Operation } from './aggregates/store.js';
import { categoryReading, KeyHash, LabelValues, timeReaderFor } from './event-values.js';
import { aggregateIdOf, type HistoryFeature, type HistorySpec, historyOf } from './history-spec.js';
import { createRecordEvents, type RecordEvents } from './record-events.js';

/** A larger amount could make a sum infinite. */
const MAX_AMOUNT = 1e30;

/** A column that history reads. */
interface InputColumn {
  /** Its place among a record's values. */
  at: number;
  reading: ValueReading;
}

/** What a feature needs from a record in order to add it. */
interface FeatureInputs {
  op: Operation;
  of: InputColumn | undefined;
  whereAt: number | undefined;
  /** The names of the settings, for messages. */
  ofSetting: string;
  whereSetting: string;
}

/** What the store needs to know about a feature. */
export interface FeaturePlan {
  aggregate: Aggregate;
  /** Indexes the distinct lists of key columns. */
  keyIndex: number;
}

function convert<Result>(conversion: (value: Present) => Result, value: Present, place: string): Result {
  try {
    return conversion(value);
  } catch (error) {
    throw error instanceof Rejection ? malformed(`${place}: ${error.message}`) : error;
  }
}

function meetsCondition({ whereAt, whereSetting }: FeatureInputs, values: Value[]): boolean {
  const condition = whereAt === undefined ? true : values[whereAt];
  return condition !== null && (condition === true || convert(asBoolean, condition, whereSetting));
}

/**
 * Reads what history needs from records: each one's time, keys and amounts. For requests, whose purpose is `predict`,
 * it reads no amounts, since they add nothing.
 */
export class EventReader {
  readonly plans: FeaturePlan[];
  private readonly history: HistorySpec;
  /** It is empty for requests. */
  private readonly inputs: FeatureInputs[];
  /** The distinct lists of key columns. */
  private readonly keyColumns: InputColumn[][] = [];
  private readonly time: { at: number; place: string; read: (value: Present) => number } | undefined;
  private readonly label: InputColumn | undefined;
  private readonly expressions: string[] = [];
  private readonly reader: ExpressionReader;
  private readonly labels: LabelValues;
  private readonly hash = new KeyHash();

  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders,
    private readonly purpose: DerivingPurpose,
  ) {
    this.history = historyOf(spec);
    const { time, features } = this.history;
    const { label } = spec.declared;
    if (time !== undefined)
      this.time = { at: this.column(time).at, place: `column ${quote(time)}`, read: timeReaderFor(spec) };
    this.plans = features.map((feature) => this.planOf(feature));
    this.inputs = purpose === 'predict' ? [] : features.map((feature) => this.inputsOf(feature));
    if (label !== undefined && this.inputs.some(({ op }) => op === 'labelRate')) this.label = this.column(label);
    this.reader = new ExpressionReader(spec, decoders, this.expressions, purpose);
    this.labels = new LabelValues(spec);
  }

  createEvents(count: number): RecordEvents {
    return createRecordEvents(count, this.keyColumns.length, this.history.features);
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
        const time = this.timeIn(values) ?? timestampOf(record);
        this.readAmounts(values, externalLabelOf(records, record, this.spec.loss), events, record);
        this.readKeys(values, events, record);
        events.times[record] = time;
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
        events.rejections.set(record, error);
      }
    }
    return events;
  }

  private planOf(feature: HistoryFeature): FeaturePlan {
    const { op, by, window, delay } = feature;
    const columns = by.map((name) => this.column(name));
    const isSame = (known: InputColumn[]): boolean =>
      known.length === columns.length && known.every(({ at }, index) => at === columns[index].at);
    if (!this.keyColumns.some(isSame)) this.keyColumns.push(columns);
    return {
      aggregate: { id: aggregateIdOf(feature), op, window, delay },
      keyIndex: this.keyColumns.findIndex(isSame),
    };
  }

  private inputsOf({ name, op, of, where }: HistoryFeature): FeatureInputs {
    return {
      op,
      of: of === undefined ? undefined : this.column(of),
      whereAt: where === undefined ? undefined : this.placeOf(where),
      ofSetting: `history.features.${name}.of`,
      whereSetting: `history.features.${name}.where`,
    };
  }

  private column(name: string): InputColumn {
    return { at: this.placeOf(columnExpression(name)), reading: categoryReading(this.spec, name) };
  }

  private placeOf(expression: string): number {
    if (!this.expressions.includes(expression)) this.expressions.push(expression);
    return this.expressions.indexOf(expression);
  }

  /** A record that is only scored may leave its time out, and is then scored as of now. */
  private timeIn(values: Value[]): number | undefined {
    if (!this.time) return undefined;
    const { at, place, read } = this.time;
    const value = values[at];
    if (value !== null) return convert(read, value, place);
    if (this.purpose !== 'learn') return Date.now();
    throw malformed(`${place} has no value; send the event's time, or correct history.time`);
  }

  /** A key with a missing part stays 0, which the store reads as no key. */
  private readKeys(values: Value[], { keys }: RecordEvents, record: number): void {
    for (let index = 0; index < keys.length; index++) {
      if (!this.hashKey(this.keyColumns[index], values)) continue;
      keys[index][2 * record] = this.hash.high;
      keys[index][2 * record + 1] = this.hash.low;
    }
  }

  /** Returns false if a part of the key is missing. */
  private hashKey(columns: InputColumn[], values: Value[]): boolean {
    this.hash.reset();
    for (const { at, reading } of columns) {
      const value = values[at];
      if (value === null) return false;
      this.hash.add(value, reading);
    }
    return true;
  }

  private readAmounts(values: Value[], externalLabel: number | undefined, events: RecordEvents, record: number): void {
    const { inputs } = this;
    for (let index = 0; index < inputs.length; index++) {
      const feature = inputs[index];
      const { op, of } = feature;
      const value = of ? values[of.at] : 1;
      if (value === null || !meetsCondition(feature, values)) continue;
      const texts = events.texts[index];
      const amounts = events.amounts[index];
      if (texts) texts[record] = keyText(value);
      else if (!of) amounts[record] = op === 'labelRate' ? this.labelIn(values, externalLabel) : 1;
      else if (op === 'distinct') amounts[record] = this.hashOf(value, of);
      else amounts[record] = Math.max(-MAX_AMOUNT, Math.min(MAX_AMOUNT, convert(asNumber, value, feature.ofSetting)));
    }
  }

  private hashOf(value: Present, { reading }: InputColumn): number {
    this.hash.reset();
    this.hash.add(value, reading);
    return this.hash.high;
  }

  /** Returns NaN for a record without a usable label. */
  private labelIn(values: Value[], externalLabel: number | undefined): number {
    if (externalLabel !== undefined) return externalLabel;
    const value = this.label ? values[this.label.at] : null;
    return value === null ? Number.NaN : this.labels.read(value);
  }
}
