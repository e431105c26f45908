import { quote } from '../../base/errors.js';
import { booleanValueOf, VERSION_ENDING_IN_ZERO } from '../features/categories.js';
import { foldName } from '../features/column-names.js';
import { NON_FINITE, plainSpelling, toNumber } from '../features/numbers.js';
import { readExactTime } from '../features/time-spellings.js';
import { epochToMilliseconds } from '../features/times.js';
import { malformed, type Rejection } from '../rejection.js';
import { evaluation, spend, spendOnText } from './evaluation.js';

/*
 * The values of expressions, and how one type is read as another. A table has only text, and JSON producers quote
 * numbers as they please, so the conversions let one expression give the same result in every format.
 */

export class Time {
  constructor(
    /** Epoch milliseconds. */
    readonly milliseconds: number,
    /** The cell that the time was read from. */
    readonly written?: string,
  ) {}
}

export class Duration {
  constructor(readonly milliseconds: number) {}
}

/** An object of a JSON record. Unlike the keys of other maps, its names match whatever their case, as columns do. */
export class Fields extends Map<string, Value> {}

/** `null` is a missing value. A number is always finite, and a bigint is a whole number that a double would round. */
export type Value = null | boolean | number | bigint | string | Time | Duration | Value[] | Map<string, Value>;
export type Present = Exclude<Value, null>;

/** Longer whole numbers are rounded, which bounds the cost of arithmetic. */
const LONG_INTEGER = /^[+-]?\d{16,40}$/;
const LONGEST_NUMERAL = 400;
const LARGEST_EXACT = 10n ** 40n;
/** A smaller number is more likely a difference of two times than a time in January 1970. */
const MIN_EPOCH_TIME = 1e6;
const MAX_TIME = 8e15;

export const finite = (number: number): number | null => (Number.isFinite(number) ? number : null);

/** Returns a whole number as a double if that is exact, or if the number is too long to keep. */
export function fromBigInt(whole: bigint): number | bigint | null {
  const number = Number(whole);
  return Number.isSafeInteger(number) || whole >= LARGEST_EXACT || whole <= -LARGEST_EXACT ? finite(number) : whole;
}

/** Reads a numeral, and keeps a long whole number exact. Other text gives NaN. */
export function parseNumeric(text: string): number | bigint {
  if (text.length > LONGEST_NUMERAL) return Number.NaN;
  const number = toNumber(text);
  return Math.abs(number) > Number.MAX_SAFE_INTEGER && LONG_INTEGER.test(text) ? BigInt(text) : number;
}

export function timeAt(milliseconds: number, written?: string): Time | null {
  return Math.abs(milliseconds) <= MAX_TIME ? new Time(milliseconds, written) : null;
}

function describe(value: Present): string {
  if (Array.isArray(value)) return 'a list';
  if (value instanceof Map) return 'an object';
  return typeof value === 'string' ? quote(value) : asText(value);
}

export const wrongType = (value: Present, expected: string): Rejection =>
  malformed(`${describe(value)} is not ${expected}`);

/** Returns NaN for a value that cannot be read as a number. Times and durations count in seconds. */
export function numericOf(value: Present): number | bigint {
  if (typeof value === 'number' || typeof value === 'bigint') return value;
  if (typeof value === 'boolean') return Number(value);
  if (typeof value === 'string') return parseNumeric(value);
  return value instanceof Time || value instanceof Duration ? value.milliseconds / 1000 : Number.NaN;
}

/** The result is NaN only for text such as "NaN", which then makes the operation's result missing. */
export function asNumeric(value: Present): number | bigint {
  const numeric = numericOf(value);
  if (!Number.isNaN(numeric) || (typeof value === 'string' && NON_FINITE.test(value))) return numeric;
  throw wrongType(value, 'a number; double() makes such a value missing, and string() lets + join it');
}

export const asNumber = (value: Present): number => (typeof value === 'number' ? value : Number(asNumeric(value)));

export function booleanOf(value: Present): boolean | undefined {
  if (typeof value === 'boolean') return value;
  const isWord = typeof value === 'string' && value.length <= 5;
  const flag = (isWord ? booleanValueOf(value) : undefined) ?? numericOf(value);
  if (flag === 1) return true;
  return flag === 0 || flag === -1 ? false : undefined;
}

export function asBoolean(value: Present): boolean {
  const flag = booleanOf(value);
  if (flag === undefined) throw wrongType(value, 'true or false; compare it with something');
  return flag;
}

export const isoText = ({ milliseconds }: Time): string => new Date(milliseconds).toISOString().replace('.000Z', 'Z');

export function asText(value: Present): string {
  if (typeof value === 'string') return value;
  if (typeof value !== 'object') return String(value);
  if (value instanceof Time) return value.written ?? isoText(value);
  if (value instanceof Duration) return String(value.milliseconds / 1000);
  throw wrongType(value, 'a single value; pick one item or field');
}

/** Drops the ".0" that data frames add to whole numbers in a column with missing values. */
export const withoutPointZero = (text: string): string =>
  text.charCodeAt(text.length - 2) === 46 && /^\d{1,40}\.0$/.test(text) ? text.slice(0, -2) : text;

/** Returns a value's time in epoch milliseconds, or NaN. The unit of a number is inferred from its size. */
export function timeOf(value: Value, dayFirst: boolean | undefined = evaluation.dayFirst): number {
  if (value instanceof Time) return value.milliseconds;
  if (typeof value === 'number' || typeof value === 'bigint') return Math.round(epochToMilliseconds(Number(value)));
  if (typeof value !== 'string' || value.length > 100) return Number.NaN;
  const count = toNumber(value);
  return Number.isNaN(count) ? readExactTime(value, dayFirst) : timeOf(count);
}

/** Returns epoch milliseconds. */
export function asTime(value: Present): number {
  const milliseconds = timeOf(value);
  const isTooSmall = typeof value === 'number' && value > 0 && value < MIN_EPOCH_TIME;
  if (Math.abs(milliseconds) <= MAX_TIME && !isTooSmall) return milliseconds;
  throw wrongType(value, 'a clear time; convert it with timestamp(), or set input.dayFirst');
}

/** A map stands for its keys. A single value is a list of one, since producers often leave out the brackets. */
export function asList(value: Present): Value[] {
  if (Array.isArray(value)) return value;
  if (!(value instanceof Map)) return [value];
  spend(value.size);
  return [...value.keys()];
}

/** Spells a value as the encoder spells a category, so that 5, "5" and "5.0" agree. A missing value gives ''. */
export function keyText(value: Value): string {
  if (value === null) return '';
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value);
  if (Array.isArray(value)) return JSON.stringify(value.map(keyText));
  if (value instanceof Map) return keyText([...value]);
  const text = asText(value);
  if (text.charCodeAt(0) <= 57) return VERSION_ENDING_IN_ZERO.test(text) ? text : (plainSpelling(text) ?? text);
  return text.length <= 5 && /^(true|false)$/i.test(text) ? text.toLowerCase() : text;
}

/** Returns undefined if the map has no such key. */
export function entryOf(map: Map<string, Value>, key: Present): Value | undefined {
  const text = map instanceof Fields ? asText(key) : keyText(key);
  spendOnText(text.length);
  const exact = map.get(text);
  if (exact !== undefined || !(map instanceof Fields)) return exact;
  const folded = foldName(text);
  for (const [name, value] of map) {
    spend(1 + (name.length >> 3));
    if (foldName(name) === folded) return value;
  }
  return undefined;
}

/** Returns a field of an object. For a list of objects, it returns the values of that field as one list. */
export function fieldOf(value: Value, name: string): Value {
  if (value === null) return null;
  if (value instanceof Map) return entryOf(value, name) ?? null;
  if (!Array.isArray(value)) return null;
  spend(value.length);
  return value.flatMap((item) => fieldOf(item, name) ?? []);
}

/** Accounts for a value that is put into a new list or map, so that sharing cannot build a value of unbounded size. */
export function spendOnItem(item: Value): Value {
  spend(1);
  if (typeof item === 'string') spendOnText(item.length);
  else if (Array.isArray(item) || item instanceof Map) for (const inner of item.values()) spendOnItem(inner);
  return item;
}
