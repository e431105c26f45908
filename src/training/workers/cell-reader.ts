import type { Bytes } from '../../base/bytes.js';
import { deriving } from '../../records/expressions/deriving-sink.js';
import { foldName } from '../../records/features/column-names.js';
import { Column } from '../../records/features/columns.js';
import type { RecordSink } from '../../records/features/sink.js';
import type { Decoders, Records } from '../../records/parser.js';
import { RecordReader } from '../../records/record-reader.js';
import { Rejection } from '../../records/rejection.js';
import type { ModelSpec } from '../../records/spec.js';

/** Reads one column's text from single records, whatever role the column has in the model. */
export class CellReader implements RecordSink {
  private readonly reader: RecordReader;
  private readonly chosen: Column;
  private readonly others = new Column('', '');
  private opened: Records | undefined;
  private found: string | undefined;

  constructor(name: string, spec: ModelSpec, decoders: Decoders) {
    this.chosen = new Column(name, name);
    this.others.role = 'ignored';
    this.reader = new RecordReader(deriving(this, spec, 'predict'), spec.limits, decoders, spec);
  }

  /** Returns the column's first value in a record, or a namespace's first feature. */
  read(records: Records, index: number): string | undefined {
    if (this.opened !== records) this.reader.open(records);
    this.opened = records;
    this.found = undefined;
    try {
      this.reader.read(index);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
    }
    return this.found;
  }

  column(name: string): Column {
    return foldName(name) === foldName(this.chosen.name) ? this.chosen : this.others;
  }

  namespace(name: string): Column {
    return name === this.chosen.name ? this.chosen : this.others;
  }

  cell(column: Column, bytes: Bytes, start: number, end: number): void {
    if (column === this.chosen) this.found ??= bytes.text(start, end);
  }

  feature(namespace: Column, bytes: Bytes, start: number, end: number): void {
    this.cell(namespace, bytes, start, end);
  }

  label(): void {}
  weight(): void {}
  id(): void {}
  offset(): void {}
}
