import { trimEnd } from '../formats/reader.js';
import { prefixLength, schemaKeyAt } from '../schemas/wire-format.js';

/**
 * Returns where a record's JSON starts, after any prefix of Confluent's wire format. JSON needs no schema to be read, so
 * it needs no registry. For any other record, this returns `start`.
 */
export function startOfJson(data: Buffer, start: number, end: number): number {
  if (data[start] > 1) return start;
  const key = schemaKeyAt(data, start, end);
  if (key === undefined) return start;
  const first = start + prefixLength(key);
  const last = trimEnd(data, first, end) - 1;
  // Setting bit 5 turns a square bracket into the curly one, and each closing bracket comes two after its opening one.
  return last > first && (data[first] | 32) === 123 && data[last] === data[first] + 2 ? first : start;
}
