import type { Column } from './features/columns.js';
import { RawRecord } from './features/raw-record.js';
import type { Decoders, Records } from './parser.js';
import { RecordReader } from './record-reader.js';
import { Rejection } from './rejection.js';
import type { Limits } from './settings.js';

/** Collects the names of a record's fields, including fields without a value. */
export class FieldNames extends RawRecord {
  readonly names: string[] = [];

  override column(name: string): Column {
    this.names.push(name);
    return super.column(name);
  }
}

/** An empty list or object has no cell, and so only this shows its name. */
class AllFieldNames extends FieldNames {
  readonly containers = new Set<string>();

  nested(name: string): void {
    if (name !== '') this.containers.add(name);
  }
}

/** Returns every name in some records that a setting could refer to, whether or not it has a value there. */
export function fieldNamesIn(records: Records, limits: Limits, { decode }: Decoders): string[] {
  const sink = new AllFieldNames();
  const reader = new RecordReader(sink, limits, { decode });
  reader.open(records);
  for (let record = 0; record < records.count; record++) {
    try {
      sink.begin();
      reader.read(record);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
    }
  }
  return [...new Set([...sink.names, ...sink.containers])];
}
