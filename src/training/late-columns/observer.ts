import type { Bytes } from '../../base/bytes.js';
import type { RawRow } from '../../learning/inference/declarations.js';
import { defaultModelType } from '../../learning/model-type.js';
import type { Column } from '../../records/features/columns.js';
import { defaultMissingTokens, MissingValues } from '../../records/features/missing.js';
import { RawRecord } from '../../records/features/raw-record.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import { RecordReader } from '../../records/record-reader.js';
import type { InferredColumn, ModelSpec } from '../../records/spec.js';

export interface Observation {
  /** The label of each record, or NaN if the record is no example. */
  labels: Float64Array;
  /** The values in columns under review, by record. */
  cells: Map<number, RawRow>;
}

/** Returns a spec that finds the same labels and columns with less work. */
function withoutCrosses(spec: ModelSpec): ModelSpec {
  return { ...spec, type: defaultModelType(), leaves: undefined, declared: { ...spec.declared, crosses: [] } };
}

/** Keeps only the columns and namespaces that are under review. */
class ReviewedRecord extends RawRecord {
  constructor(private readonly isUnderReview: (name: string, isNamespace: boolean) => boolean) {
    super();
  }

  override column(name: string, isNamespace = false): Column {
    const column = super.column(name);
    column.isUnderReview = this.isUnderReview(name, isNamespace);
    return column;
  }

  override namespace(name: string): Column {
    return this.column(name, true);
  }

  override cell(column: Column, bytes: Bytes, start: number, end: number): void {
    if (column.isUnderReview) super.cell(column, bytes, start, end);
  }

  /** A feature of sparse text carries its information either in its value or in its name. */
  override feature(namespace: Column, bytes: Bytes, start: number, end: number, value: number): void {
    if (!namespace.isUnderReview || value === 0) return;
    const texts = this.cells.get(namespace.name) ?? [];
    texts.push(value === 1 ? bytes.text(start, end) : String(value));
    this.cells.set(namespace.name, texts);
  }
}

/** Reads the labels of records, and the text of their columns under review. It learns nothing. */
export class ColumnObserver {
  private readonly parsers: Parser[];
  private readonly raw = new ReviewedRecord((name, isNamespace) =>
    this.parsers.some(({ encoder }) => encoder.catalog.column(name, isNamespace).isUnderReview),
  );
  private readonly reader: RecordReader;
  private readonly missing: MissingValues;

  /** A column is under review if it is for any of these models. The first model decides which records are examples. */
  constructor(specs: ModelSpec[], decoders: Decoders) {
    const [own] = specs;
    const distinct = [...new Map(specs.map(withoutCrosses).map((spec) => [JSON.stringify(spec.declared), spec]))];
    this.parsers = distinct.map(
      ([, { declared }]) => new Parser({ ...withoutCrosses(own), declared }, 'learn', decoders),
    );
    this.reader = new RecordReader(this.raw, own.limits, decoders, own);
    this.missing = new MissingValues(own.declared.missing ?? defaultMissingTokens(own));
  }

  use(decisions: InferredColumn[]): void {
    for (const { encoder } of this.parsers) encoder.startReview(decisions);
    this.reader.forgetLayout();
  }

  /** The decoders must have been prepared for the records. */
  observe(records: Records): Observation {
    const labels = new Float64Array(records.count).fill(Number.NaN);
    const wanted = new Set<number>();
    for (const parser of this.parsers) {
      const { rows, catalog } = parser.encoder;
      for (let first = 0; first < records.count; ) {
        catalog.rowsUnderReview.clear();
        first = parser.parse(records, first).next;
        for (const row of catalog.rowsUnderReview) wanted.add(rows.records[row]);
        if (parser !== this.parsers[0]) continue;
        for (let row = 0; row < rows.count; row++) labels[rows.records[row]] = rows.labels[row];
      }
    }
    this.reader.open(records);
    const examples = [...wanted].filter((record) => !Number.isNaN(labels[record]));
    return { labels, cells: new Map(examples.map((record) => [record, this.cellsOf(record)])) };
  }

  private cellsOf(record: number): RawRow {
    this.raw.begin();
    this.reader.read(record);
    const { cells } = this.raw;
    for (const [name, texts] of cells) if (texts.every((text) => this.missing.has(text))) cells.delete(name);
    return cells;
  }
}
