import { inferSpec } from '../../../src/learning/inference/infer.js';
import { ExpressionReader } from '../../../src/records/expressions/reader.js';
import { toJsonText } from '../../../src/records/formats/json-text.js';
import { Parser } from '../../../src/records/parser.js';
import { configOf, recordsOf, rowsOf } from '../support.js';

/** Each record is an object, or JSON text. */
export const asJson = (records) =>
  recordsOf(
    { format: 'json' },
    records.map((record) => (typeof record === 'string' ? record : toJsonText(record, 32))),
  );

export function asTable(records) {
  const columns = [...new Set(records.flatMap(Object.keys))];
  const lines = records.map((record) => columns.map((name) => record[name] ?? '').join(','));
  return recordsOf({ format: 'csv', delimiter: ',', columns }, lines);
}

export const inferFrom = (records, input, model = {}) =>
  inferSpec(records, configOf(input, model), {}, { isOfFiles: true });

/** The values of some expressions for each record, or the message that rejects the record. */
export function evaluate(expressions, records, input = {}) {
  const { spec } = inferSpec(records, configOf(input), {}, { mayLackLabel: true });
  const reader = new ExpressionReader(spec, {}, expressions);
  reader.open(records);
  return Array.from({ length: records.count }, (_, record) => {
    try {
      return reader.read(record)?.slice();
    } catch (error) {
      return `${error.reason}: ${error.message}`;
    }
  });
}

/** With `named`, features have their names, and the scanners are off. */
export function parse(spec, records, { purpose = 'learn', decoders = {}, named = false } = {}) {
  const parser = new Parser(spec, purpose, decoders, named ? [] : undefined);
  const { rejected, filtered } = parser.parse(records);
  return { rows: rowsOf(parser), rejected, filtered, encoder: parser.encoder };
}
