import type { Bytes } from '../../base/bytes.js';
import type { Column } from './columns.js';
import type { Scanner } from './scanner.js';

/**
 * What readers write one record into. Values are passed as spans of bytes, valid only during the call. The encoder
 * hashes them; other sinks keep the names and raw values.
 */
export interface RecordSink {
  /** A faster way for runs of plain categories, where the sink has one. */
  readonly scanner?: Scanner;
  column(name: string): Column;
  namespace(name: string): Column;
  /** A value of a table or of a JSON record. An array makes one call for each item. */
  cell(column: Column, bytes: Bytes, start: number, end: number): void;
  /** A named feature of a sparse format. */
  feature(namespace: Column, bytes: Bytes, start: number, end: number, value: number): void;
  label(bytes: Bytes, start: number, end: number): void;
  weight(bytes: Bytes, start: number, end: number): void;
  id(bytes: Bytes, start: number, end: number): void;
  /** A score that the model's own is added to. */
  offset(value: number): void;
}
