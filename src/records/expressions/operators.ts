import { spend, spendOnText } from './evaluation.js';
import {
  asList,
  asNumber,
  asNumeric,
  asText,
  asTime,
  booleanOf,
  Duration,
  entryOf,
  finite,
  fromBigInt,
  numericOf,
  type Present,
  spendOnItem,
  Time,
  timeAt,
  timeOf,
  type Value,
  withoutPointZero,
} from './value.js';

/* CEL's binary operators, for operands that are not missing. */

export type Operator = (left: Present, right: Present) => Value;

const isWhole = (value: number | bigint): boolean => typeof value === 'bigint' || Number.isSafeInteger(value);

/** Whole numbers are computed exactly if a double would round an operand or the result. */
function calculate(
  left: Present,
  right: Present,
  onDoubles: (a: number, b: number) => number,
  onWholes: (a: bigint, b: bigint) => bigint,
): Value {
  const a = asNumeric(left);
  const b = asNumeric(right);
  const result = onDoubles(Number(a), Number(b));
  if (!Number.isFinite(result)) return null;
  const isRounded = typeof a === 'bigint' || typeof b === 'bigint' || !isSmall(result);
  return isRounded && isWhole(a) && isWhole(b) ? fromBigInt(onWholes(BigInt(a), BigInt(b))) : result;
}

const isSmall = (number: number): boolean => Math.abs(number) <= Number.MAX_SAFE_INTEGER;

export function joinTexts(left: Present, right: Present): Value {
  const text = asText(left) + asText(right);
  spendOnText(text.length);
  return text;
}

/** Adds anything but text. */
export function addValues(left: Present, right: Present): Value {
  if (typeof left === 'number' && typeof right === 'number' && isSmall(left + right)) return left + right;
  if (Array.isArray(left) && Array.isArray(right)) return spendOnItem(left.concat(right));
  if (left instanceof Duration && right instanceof Duration)
    return new Duration(left.milliseconds + right.milliseconds);
  if (right instanceof Duration) return timeAt(asTime(left) + right.milliseconds);
  if (left instanceof Duration) return timeAt(asTime(right) + left.milliseconds);
  return calculate(
    left,
    right,
    (a, b) => a + b,
    (a, b) => a + b,
  );
}

/** For operands whose types only the record shows. */
export function add(left: Present, right: Present): Value {
  if (typeof left === 'string' && typeof right === 'string')
    return joinTexts(withoutPointZero(left), withoutPointZero(right));
  return addValues(left, right);
}

/** Whether a value is a time, or text that spells a date. An epoch time is a number like any other. */
const isDate = (value: Present): boolean =>
  value instanceof Time ||
  (typeof value === 'string' && Number.isNaN(numericOf(value)) && !Number.isNaN(timeOf(value)));

export function subtract(left: Present, right: Present): Value {
  if (typeof left === 'number' && typeof right === 'number' && isSmall(left - right)) return left - right;
  if (left instanceof Duration && right instanceof Duration)
    return new Duration(left.milliseconds - right.milliseconds);
  if (right instanceof Duration) return timeAt(asTime(left) - right.milliseconds);
  if (isDate(left) || isDate(right)) return new Duration(asTime(left) - asTime(right));
  return calculate(
    left,
    right,
    (a, b) => a - b,
    (a, b) => a - b,
  );
}

export function multiply(left: Present, right: Present): Value {
  if (typeof left === 'number' && typeof right === 'number' && isSmall(left * right)) return left * right;
  return calculate(
    left,
    right,
    (a, b) => a * b,
    (a, b) => a * b,
  );
}

export const divide: Operator = (left, right) => finite(asNumber(left) / asNumber(right));

export function remainder(left: Present, right: Present): Value {
  return calculate(
    left,
    right,
    (a, b) => a % b,
    (a, b) => a % b,
  );
}

/** JavaScript compares a bigint with a double exactly. The result is NaN if either is NaN. */
function order<Item extends number | bigint | string>(a: Item, b: Item): number {
  if (a < b) return -1;
  if (a > b) return 1;
  return a >= b ? 0 : Number.NaN;
}

/** Returns a negative number if `left` comes first, 0 for a tie, and NaN if either is text such as "NaN". */
export function compare(left: Present, right: Present): number {
  if (typeof left === 'number' && typeof right === 'number') return left - right;
  if (typeof left === 'string' && typeof right === 'string') {
    spendOnText(Math.min(left.length, right.length));
    const asNumbers = order(numericOf(left), numericOf(right));
    if (!Number.isNaN(asNumbers)) return asNumbers;
    const asTimes = timeOf(left) - timeOf(right);
    return Number.isNaN(asTimes) ? order(left, right) : asTimes;
  }
  if (isDate(left) || isDate(right)) return asTime(left) - asTime(right);
  return order(asNumeric(left), asNumeric(right));
}

function areItemsEqual(left: Value | undefined, right: Value | undefined): boolean {
  spend(1);
  if (left === undefined || right === undefined) return false;
  return left === null || right === null ? left === right : equals(left, right);
}

/** Two texts are equal only as text, so "02134" is not "2134". Otherwise text is read as the other side's type. */
export function equals(left: Present, right: Present): boolean {
  if (typeof left === 'string' && typeof right === 'string') {
    spendOnText(Math.min(left.length, right.length));
    return left === right || withoutPointZero(left) === withoutPointZero(right);
  }
  if (typeof left === 'number' && typeof right === 'number') return left === right;
  if (typeof left === 'boolean' || typeof right === 'boolean') return booleanOf(left) === booleanOf(right);
  if (left instanceof Time || right instanceof Time) return timeOf(left) === timeOf(right);
  if (Array.isArray(left) && Array.isArray(right))
    return left.length === right.length && left.every((item, index) => areItemsEqual(item, right[index]));
  if (left instanceof Map && right instanceof Map)
    return left.size === right.size && asList(left).every((key) => hasSameEntry(left, right, key as string));
  return order(numericOf(left), numericOf(right)) === 0;
}

const hasSameEntry = (left: Map<string, Value>, right: Map<string, Value>, key: string): boolean =>
  areItemsEqual(left.get(key), entryOf(right, key));

export function isIn(item: Present, collection: Present): boolean {
  if (collection instanceof Map) return entryOf(collection, item) !== undefined;
  return asList(collection).some((other) => areItemsEqual(item, other));
}

/** Returns an item of a list or an entry of a map, which is missing if there is none. Index -1 is the last item. */
export function itemAt(collection: Present, index: Present): Value {
  if (collection instanceof Map) return entryOf(collection, index) ?? null;
  const position = asNumber(index);
  return Number.isInteger(position) ? (asList(collection).at(position) ?? null) : null;
}

export function comparison(test: (difference: number) => boolean): Operator {
  return (left, right) => {
    const difference = compare(left, right);
    return Number.isNaN(difference) ? null : test(difference);
  };
}
