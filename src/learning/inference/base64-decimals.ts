import { quote } from '../../base/errors.js';
import { declaredRole } from '../../records/features/columns.js';
import type { ModelSpec } from '../../records/spec.js';
import type { RawRow } from './declarations.js';

/** Fewer distinct values could be a handful of codes, and would serve as categories anyway. */
const MIN_DISTINCT = 20;
/** Up to twelve bytes, which hold 28 digits. */
const SHORT_BASE64 = /^(?=.{4,16}$)([A-Za-z\d+/]{4})*([A-Za-z\d+/][AQgw]==|[A-Za-z\d+/]{2}[AEIMQUYcgkosw048]=)?$/;

/** Java writes a number in the fewest bytes of two's complement, where an id has a fixed width. */
function isShortest(bytes: Buffer): boolean {
  return bytes.length === 1 || !((bytes[0] === 0 && bytes[1] < 128) || (bytes[0] === 255 && bytes[1] >= 128));
}

function areDecimals(values: Set<string>): boolean {
  if (values.size < MIN_DISTINCT) return false;
  for (const value of values) if (!SHORT_BASE64.test(value)) return false;
  // Words and codes of four or eight letters are valid base64 too, but never have these signs.
  if (![...values].some((value) => value.endsWith('=') || value.includes('+'))) return false;
  const decoded = [...values].map((value) => Buffer.from(value, 'base64'));
  if (!decoded.every(isShortest) || decoded.every((bytes) => /^[ -~]+$/.test(bytes.toString('latin1')))) return false;
  // The first byte of an amount is mostly close to zero, and that of a random id is not.
  const nearZero = decoded.filter((bytes) => Math.abs(bytes.readInt8()) < 32).length;
  const isMostlyPositive = decoded.filter((bytes) => bytes[0] < 128).length > 0.9 * decoded.length;
  const hasManyLengths = decoded.some(({ length }) => length !== decoded[0].length);
  return hasManyLengths ? isMostlyPositive || nearZero > decoded.length / 3 : isMostlyPositive && decoded[0].length < 8;
}

/** Returns an error message if a column holds Kafka Connect's decimals without the schema that gives their scale. */
export function refusalOfDecimals({ columns, declared, layout }: ModelSpec, rows: RawRow[]): string | undefined {
  if (layout.format !== 'json') return undefined;
  for (const { name, kind } of columns) {
    if (kind !== 'category' || declaredRole(declared, name)) continue;
    const values = new Set(rows.flatMap((row) => row.get(name) ?? []).filter(Boolean));
    if (!areDecimals(values)) continue;
    const [example] = values;
    return `Column ${quote(name)} holds Kafka Connect's decimals in base64, such as ${quote(example)}, and the records have no schema to give their scale. Set the connector's value.converter.decimal.format to NUMERIC, or its value.converter.schemas.enable to true. If the values are codes, list the column in input.categorical.`;
  }
  return undefined;
}
