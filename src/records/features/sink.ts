import type { Bytes } from '../../base/bytes.js';
import type { Column } from './columns.js';
import type { Scanner } from './scanner.js';

/**
 * Receives the values of one record from a format's reader. Each value is a span of bytes that is valid only during the
 * call. The encoder hashes the values, and other sinks keep them as text.
 */
export interface RecordSink {
  /** The fast path in WebAssembly, if the sink has one. */
  readonly scanner?: Scanner;
  column(name: string): Column;
  namespace(name: string): Column;
  /** Receives a value of a table or a JSON record. It is called once for each item of an array. */
  cell(column: Column, bytes: Bytes, start: number, end: number): void;
  /** Receives a checked JSON list or object after its cells, with its bracket at `start`. The record's name is ''. */
  nested?(name: string, bytes: Bytes, start: number, isList: boolean): void;
  /** Whether `nested` must be called for the lists, or the objects, of this name. */
  readsNested?(name: string, isList: boolean): boolean;
  /** Receives a named feature of a sparse format. */
  feature(namespace: Column, bytes: Bytes, start: number, end: number, value: number): void;
  label(bytes: Bytes, start: number, end: number): void;
  weight(bytes: Bytes, start: number, end: number): void;
  id(bytes: Bytes, start: number, end: number): void;
  /** Receives an initial score, to which the model's score is added. */
  offset(value: number): void;
}
