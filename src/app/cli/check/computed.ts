import type { Decoders, Records } from '../../../records/parser.js';
import { Rejection } from '../../../records/rejection.js';
import type { ModelSpec } from '../../../records/spec.js';
import { RowReader, valueJson } from '../features/rows.js';

const VALUE_LENGTH_SHOWN = 80;

/** Returns a function that lists the computed columns of a record, for `freshet check`. */
export function computedValuesIn(records: Records, spec: ModelSpec, decoders: Decoders): (record: number) => string[] {
  const rows = new RowReader(spec, decoders);
  if (rows.computed.length === 0) return () => [];
  rows.open(records);
  return (record) => {
    try {
      const row = rows.read(record);
      const shown = (name: string): string => valueJson(row?.get(name) ?? null).slice(0, VALUE_LENGTH_SHOWN);
      return [`  computed: ${rows.computed.map((name) => `${name} = ${shown(name)}`).join(', ')}`];
    } catch (error) {
      // Learning does not evaluate an ignored column, so the record can be an example even so.
      if (error instanceof Rejection) return [`  computed: ${error.message}`];
      throw error;
    }
  };
}
