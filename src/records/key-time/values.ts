import { type Bytes, isDigit } from '../../base/bytes.js';
import { plainAmount } from '../features/amounts.js';
import { booleanValueOf } from '../features/categories.js';
import { parseNumber } from '../features/numbers.js';
import { readExactTime } from '../features/time-spellings.js';
import { epochToMilliseconds } from '../features/times.js';

/* Examples and their external labels come from different programs, which may write the same key or time differently. */

const ZERO = 48;
const POINT = 46;
export const UNIT_MS = { s: 1000, ms: 1, us: 1e-3, ns: 1e-6 };

/** A smaller epoch time is before September 2001 in every unit, so its unit cannot be inferred from its size. */
export const MIN_EPOCH_TIME = 1e9;

/** Returns epoch milliseconds, or NaN if the value is not a time. */
export function readTime(
  bytes: Bytes,
  start: number,
  end: number,
  { dayFirst, timeUnit }: { dayFirst?: boolean; timeUnit?: TimeUnit },
): number {
  const count = parseNumber(bytes, start, end);
  if (Number.isNaN(count)) return readExactTime(bytes.text(start, end), dayFirst);
  if (timeUnit) return Math.round(count * UNIT_MS[timeUnit]);
  return Math.round(count < MIN_EPOCH_TIME ? count : epochToMilliseconds(count));
}

/** Returns an outcome's value, or NaN if it is unclear. It may be written as "$1,200.50", or as a boolean. */
export function readValue(bytes: Bytes, start: number, end: number): number {
  const number = parseNumber(bytes, start, end);
  if (!Number.isNaN(number)) return number;
  const text = bytes.text(start, end);
  return booleanValueOf(text) ?? Number(plainAmount(text, {}));
}

/** Returns the end of a key without the ".0" that data frames add to whole numbers in a column with missing values. */
export function endOfKey(data: Uint8Array, start: number, end: number): number {
  const point = end - 2;
  if (point <= start || data[point] !== POINT || data[point + 1] !== ZERO) return end;
  return data.subarray(start, point).every(isDigit) ? point : end;
}

/** Returns the start of a feature including the leading zeros that the VW reader drops, since other formats keep them. */
export function startOfFeature(data: Uint8Array, start: number): number {
  let at = start;
  while (data[at - 1] === ZERO) at--;
  return at;
}

/** As the name of a key column, this stands for the key of the Kafka record. */
export const RECORD_KEY = '_key';

export type TimeUnit = 's' | 'ms' | 'us' | 'ns';
