import { type Bytes, Scratch } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { Rejection } from '../rejection.js';
import type { InferredColumn, ModelSpec } from '../spec.js';
import { plainAmount } from './amounts.js';
import { readBaseline } from './baseline.js';
import { type Column, ColumnCatalog } from './columns.js';
import { clampValue, FeatureWriter } from './feature-writer.js';
import { readsValuesByColumn } from './hash.js';
import { LabelReader, readWeight } from './labels.js';
import { LaterColumns } from './later-columns.js';
import { MissingValues } from './missing.js';
import { parseNumber } from './numbers.js';
import type { ValueReading } from './reading.js';
import { Rows } from './rows.js';
import { Scanner } from './scanner.js';
import type { RecordSink } from './sink.js';
import { ValueEncoder } from './value-encoder.js';

/** Whether labels and weights are read (`learn`) or skipped (`predict`). */
export type EncodingPurpose = 'learn' | 'predict';

/** A value of a new column. Its features are those of `rows` from `start` up to `end`. */
export interface NewValue {
  column: Column;
  start: number;
  end: number;
}

/** A row that has values of new columns. */
export interface RowWithNewColumns {
  row: number;
  values: NewValue[];
  /** Whether the row also has features of known columns. */
  hasOthers: boolean;
}

/** Turns the values of records into rows of hashed keys. A row depends on nothing but its record and the spec. */
export class Encoder implements RecordSink {
  readonly rows: Rows;
  readonly catalog: ColumnCatalog;
  readonly scanner: Scanner | undefined;

  /** The rows that have new columns, when predicting. The caller resets it whenever it clears the rows. */
  rowsWithNewColumns: RowWithNewColumns[] = [];
  /** The new columns of the examples so far, when learning. */
  readonly laterColumns = new LaterColumns();
  /** Set when a new column has become known and the scanner could handle it. Only a new reader registers it there. */
  needsNewReader = false;

  readonly labels: LabelReader;
  private newValues: NewValue[] = [];
  /** A label may be a dash, so labels and weights have fewer tokens for "no value" than features have. */
  private readonly missingLabels: MissingValues;
  private readonly writer: FeatureWriter;
  private readonly values: ValueEncoder;
  private readonly scratch = new Scratch();
  private readonly learning: boolean;

  constructor(
    private readonly spec: ModelSpec,
    purpose: EncodingPurpose,
    /** If given, it receives the readable name of each feature, at the feature's index. */
    readonly names?: string[],
  ) {
    this.rows = new Rows();
    this.learning = purpose === 'learn';
    if (this.learning && spec.declared.baseline !== undefined)
      this.rows.baselines = this.rows.kernel.view(Float64Array, 'baselines');
    this.catalog = new ColumnCatalog(spec);
    this.labels = new LabelReader(spec.loss, spec.declared, spec.classes, readsValuesByColumn(spec));
    this.missingLabels = new MissingValues(spec.declared.missing);
    this.writer = new FeatureWriter(this.rows, spec, names);
    this.values = new ValueEncoder(this.writer, spec);
    this.scanner = names ? undefined : new Scanner(this.rows, this.values.missing, spec, this.learning);
  }

  /** See `ColumnCatalog.startReview`. It takes effect at the next parse. */
  startReview(decisions: InferredColumn[]): void {
    this.catalog.startReview(decisions);
    this.needsNewReader = true;
  }

  /** Starts a row, and discards the previous one if it was not finished. */
  begin(): void {
    const { rows } = this;

    rows.size = rows.starts[rows.count];
    rows.labels[rows.count] = Number.NaN;
    rows.weights[rows.count] = 1;
    rows.offsets[rows.count] = 0;
    if (rows.baselines) rows.baselines[rows.count] = Number.NaN;
    if (rows.ids.size > 0) rows.ids.delete(rows.count);
    this.writer.begin();
    this.values.begin();
    if (this.newValues.length > 0) this.newValues = [];
    rows.limit = rows.size + this.spec.limits.features;
  }

  finish(record: number, needsLabel: boolean): void {
    const { rows } = this;
    if (needsLabel && this.learning && Number.isNaN(rows.labels[rows.count])) {
      const name = quote(this.spec.declared.label ?? 'label');
      throw new Rejection(
        'label',
        `no value for the label ${name}; if another column holds it, name that with --label`,
      );
    }
    if (this.newValues.length > 0) this.trackNewColumns();
    this.writer.finish();
    rows.records[rows.count] = record;
    rows.count++;
    rows.starts[rows.count] = rows.size;
  }

  column(name: string): Column {
    return this.catalog.column(name, false);
  }

  namespace(name: string): Column {
    return this.catalog.column(name, true);
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    const first = this.rows.size;
    if (column.isBaseline) this.baseline(readBaseline(bytes, start, end, this.values.missing));
    if (column.role === 'category') this.values.addCategory(column, bytes, start, end);
    else if (column.isLenient && column.role !== 'ignored') this.lenientCell(column, bytes, start, end);
    else if (column.role !== 'ignored') this.otherCell(column, bytes, start, end);
    if (column.isNew && !this.values.missing.at(bytes, start, end))
      this.newValues.push({ column, start: first, end: this.rows.size });
    if (this.scanner) this.scanner.hasEncodedValue = true;
  }

  feature(namespace: Column, bytes: Bytes, start: number, end: number, value: number): void {
    if (namespace.isBaseline) this.baseline(value);
    if (value === 0) return;
    const first = this.rows.size;
    if (namespace.role !== 'ignored')
      this.writer.addToken(namespace, bytes, start, end, value === 1 ? 1 : clampValue(value));
    if (namespace.isNew) this.newValues.push({ column: namespace, start: first, end: this.rows.size });
  }

  label(bytes: Bytes, start: number, end: number): void {
    const { labels, count } = this.rows;
    if (!Number.isNaN(labels[count])) throw new Rejection('label', 'the record has more than one label; send one');
    if (this.learning) labels[count] = this.labels.read(bytes, start, end);
    if (this.scanner) this.scanner.hasEncodedValue = true;
  }

  weight(bytes: Bytes, start: number, end: number): void {
    if (this.learning) this.rows.weights[this.rows.count] = readWeight(bytes, start, end);
  }

  id(bytes: Bytes, start: number, end: number): void {
    this.rows.ids.set(this.rows.count, bytes.text(start, end));
  }

  offset(value: number): void {
    this.rows.offsets[this.rows.count] = clampValue(value);
  }

  private baseline(score: number): void {
    const { baselines, count } = this.rows;
    if (baselines) baselines[count] = score;
  }

  /** Only finished rows get here, so a rejected record cannot make a column known. */
  private trackNewColumns(): void {
    const { rows, newValues: values } = this;
    if (!this.learning) {
      const newFeatures = values.reduce((sum, { start, end }) => sum + end - start, 0);
      this.rowsWithNewColumns.push({
        row: rows.count,
        values,
        hasOthers: rows.size - rows.starts[rows.count] > newFeatures,
      });
      return;
    }
    if (Number.isNaN(rows.labels[rows.count])) return;
    for (const { column } of values) {
      if (column.isUnderReview) this.catalog.rowsUnderReview.add(rows.count);
      if (!column.isNew || column.isUnderReview) continue;
      column.isNew = false;
      if (this.laterColumns.add(column.name) && column.role !== 'auto') this.needsNewReader = true;
    }
  }

  /** A column that nobody asked for must not cost the pipeline its records. */
  private lenientCell(column: Column, bytes: Bytes, start: number, end: number): void {
    try {
      this.otherCell(column, bytes, start, end);
    } catch (error) {
      if (!(error instanceof Rejection) || error.reason !== 'malformed') throw error;
      this.values.addCategory(column, bytes, start, end);
    }
  }

  private otherCell(column: Column, bytes: Bytes, start: number, end: number): void {
    const { role } = column;
    if (role === 'id') this.id(bytes, start, end);
    else if (role !== 'label' && role !== 'weight') this.values.add(column, bytes, start, end);
    else if (!this.missingLabels.at(bytes, start, end)) this.labelOrWeight(role, column.reading, bytes, start, end);
  }

  private labelOrWeight(
    role: 'label' | 'weight',
    reading: ValueReading,
    bytes: Bytes,
    start: number,
    end: number,
  ): void {
    const mayBeAmount = reading.readsAmounts && Number.isNaN(parseNumber(bytes, start, end));
    const plain = mayBeAmount ? plainAmount(bytes.text(start, end), reading) : undefined;
    if (plain === undefined) {
      this[role](bytes, start, end);
      return;
    }
    const length = this.scratch.write(plain);
    this[role](this.scratch.bytes, 0, length);
  }
}
