import type { Bytes } from '../../base/bytes.js';
import { Column } from './columns.js';
import type { RecordSink } from './sink.js';

/** A sink that keeps a record's names and text without hashing them, for inference, filters and explanations. */
export class RawRecord implements RecordSink {
  cells = new Map<string, string[]>();
  namespaces = new Map<string, [name: string, value: number][]>();
  labelText: string | undefined;
  weightText: string | undefined;
  idText: string | undefined;

  /** Starts the next record. It creates new maps, because callers may keep those of the previous record. */
  begin(): void {
    this.cells = new Map();
    this.namespaces = new Map();
    this.labelText = undefined;
    this.weightText = undefined;
    this.idText = undefined;
  }

  column(name: string): Column {
    return new Column(name, name);
  }

  namespace(name: string): Column {
    return this.column(name);
  }

  cell({ name }: Column, bytes: Bytes, start: number, end: number): void {
    append(this.cells, name, bytes.text(start, end));
  }

  feature({ name }: Column, bytes: Bytes, start: number, end: number, value: number): void {
    append(this.namespaces, name, [bytes.text(start, end), value]);
  }

  label(bytes: Bytes, start: number, end: number): void {
    this.labelText = bytes.text(start, end);
  }

  weight(bytes: Bytes, start: number, end: number): void {
    this.weightText = bytes.text(start, end);
  }

  id(bytes: Bytes, start: number, end: number): void {
    this.idText = bytes.text(start, end);
  }

  offset(): void {}
}

function append<Item>(lists: Map<string, Item[]>, name: string, item: Item): void {
  const list = lists.get(name);
  if (list) list.push(item);
  else lists.set(name, [item]);
}
