import { type Bytes, isDigit, type Scratch } from '../../base/bytes.js';
import { plainAmount } from '../features/amounts.js';
import { isPlaceholder, type MissingValues } from '../features/missing.js';
import { NON_FINITE, parseNumber } from '../features/numbers.js';
import { holdsFractions } from '../features/reading.js';
import { MIN_EPOCH, readExactTime, readTimeValue } from '../features/time-spellings.js';
import { malformed } from '../rejection.js';
import type { ColumnKind, InferredColumn } from '../spec.js';
import { asText, isoText, type Present, parseNumeric, Time, timeAt, type Value } from './value.js';

/* Turns cells into the values of expressions, and values into cells. */

/** Making a string costs more than most expressions, so each column caches its recent short values. */
const CACHE_SLOTS = 256;
const SHORT_TEXT = 32;
/** A numeral that is more likely a code: it has a plus sign or a leading zero, or is hexadecimal with one "e". */
const CODE = /^(\+|0\d|\d+e\d+$)/i;

export interface CellType {
  /** It is undefined if each value is read by its appearance. */
  kind: ColumnKind | undefined;
  /** Whether the user chose the kind. Only then is "007" in a column of numbers known to be 7. */
  isDeclared: boolean;
  dayFirst: boolean | undefined;
  inferred: InferredColumn | undefined;
}

/** Reads the cells of one column. */
export class CellValues {
  private readonly mayHoldNumbers: boolean;
  /** Set if digits may be a date such as 20240131, or a spreadsheet's count of days. */
  private readonly hasDigitsAsDates: boolean;
  private readonly cachedTexts = new Array<string>(CACHE_SLOTS).fill('');
  private readonly cachedValues = new Array<Value>(CACHE_SLOTS).fill(null);

  constructor(
    private readonly type: CellType,
    private readonly missing: MissingValues,
  ) {
    this.mayHoldNumbers = type.kind !== 'category' && type.kind !== 'text';
    this.hasDigitsAsDates = type.kind === 'time' && type.inferred?.timeDigits !== 'epoch';
  }

  /** `parsed` is the cell as a number, if the caller knows that already. */
  read(bytes: Bytes, start: number, end: number, parsed = Number.NaN): Value {
    if (this.missing.at(bytes, start, end)) return null;
    if (this.mayHoldNumbers && !this.hasDigitsAsDates) {
      const number = Number.isNaN(parsed) ? parseNumber(bytes, start, end) : parsed;
      if (Math.abs(number) <= Number.MAX_SAFE_INTEGER && !mayBeCode(bytes.data, start, end)) return number;
    }
    if (end - start > SHORT_TEXT) return this.fromText(bytes.text(start, end));
    const { data } = bytes;
    let hash = 0;
    for (let at = start; at < end; at++) hash = (Math.imul(hash, 31) + data[at]) | 0;
    const slot = (hash ^ (hash >>> 8)) & (CACHE_SLOTS - 1);
    if (!isAsciiAt(this.cachedTexts[slot], data, start, end)) {
      const text = shortText(bytes, start, end);
      this.cachedValues[slot] = this.fromText(text);
      this.cachedTexts[slot] = text;
    }
    return this.cachedValues[slot];
  }

  private fromText(text: string): Value {
    const { kind, isDeclared } = this.type;
    if (kind === 'text') return text;
    if (text.length <= 5 && /^(true|false)$/i.test(text)) return text.length === 4;
    if (!this.mayHoldNumbers) return text;
    const numeric = parseNumeric(text);
    if (Number.isNaN(numeric)) return this.fromOtherText(text);
    const date = this.hasDigitsAsDates ? this.dateInDigits(text, Number(numeric)) : null;
    if (date) return date;
    if (!(isDeclared && kind === 'number') && CODE.test(text)) return text;
    return typeof numeric === 'bigint' || Number.isFinite(numeric) ? numeric : null;
  }

  /** Reads text that is no plain number, in a column that may hold numbers or times. */
  private fromOtherText(text: string): Value {
    const { kind, dayFirst, inferred } = this.type;
    if (NON_FINITE.test(text) || (kind && isPlaceholder(text))) return null;
    if (kind === 'time') return timeAt(readExactTime(text, dayFirst), text) ?? text;
    const style = { decimal: inferred?.decimal, hasFractions: holdsFractions(inferred) };
    const amount = kind === 'number' ? plainAmount(text, style) : undefined;
    return amount === undefined ? text : Number(amount);
  }

  /** An epoch time stays a number. */
  private dateInDigits(text: string, number: number): Time | null {
    const { dayFirst, inferred } = this.type;
    const time = readTimeValue(text, { dayFirst, timeDigits: inferred?.timeDigits });
    const isEpoch = number >= MIN_EPOCH && time === readTimeValue(text, { dayFirst, timeDigits: 'epoch' });
    return isEpoch ? null : timeAt(time, text);
  }
}

/** A fast filter that accepts every numeral that matches CODE, and few others. 43 is "+", 48 is "0" and 101 is "e". */
function mayBeCode(data: Uint8Array, start: number, end: number): boolean {
  if (data[start] === 43 || (data[start] === 48 && start + 1 < end && isDigit(data[start + 1]))) return true;
  for (let at = Math.max(start, end - 4); at < end; at++) if ((data[at] | 32) === 101) return true;
  return false;
}

/** For each length, an array for the codes of that many characters. */
const CODES = Array.from({ length: SHORT_TEXT + 1 }, (_, length) => Array.from({ length }, () => 0));

/** Like `bytes.text`, but makes ASCII text without a call into Node, which costs several times as much. */
function shortText(bytes: Bytes, start: number, end: number): string {
  const { data } = bytes;
  const codes = CODES[end - start];
  for (let at = start; at < end; at++) {
    if (data[at] > 127) return bytes.text(start, end);
    codes[at - start] = data[at];
  }
  return String.fromCharCode(...codes);
}

function isAsciiAt(text: string, data: Uint8Array, start: number, end: number): boolean {
  if (text.length !== end - start) return false;
  for (let at = start; at < end; at++) if (data[at] > 127 || text.charCodeAt(at - start) !== data[at]) return false;
  return true;
}

/** Spells a single value of a computed column as a cell. Like the readers, it trims text. */
export function cellText(value: Present, setting: string): string {
  if (value instanceof Map) throw malformed(`${setting}: the value is an object; pick one of its fields`);
  return value instanceof Time ? isoText(value) : asText(value).trim();
}

/** Spells a whole number from 0 up to 2³², and returns its length. */
export function writeDigits(data: Uint8Array, start: number, number: number): number {
  let length = 1;
  for (let power = 10; power <= number; power *= 10) length++;
  for (let at = start + length - 1, rest = number >>> 0; at >= start; at--, rest = (rest / 10) >>> 0)
    data[at] = 48 + (rest % 10);
  return length;
}

/** Returns false if the text is not ASCII. For short text, this is faster than a call into Node. */
export function writeAscii(data: Uint8Array, start: number, text: string): boolean {
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code > 127) return false;
    data[start + at] = code;
  }
  return true;
}

/** Like `scratch.write`, but faster for short ASCII text, which most values are. */
export function writeCell(scratch: Scratch, text: string): number {
  return text.length <= SHORT_TEXT && writeAscii(scratch.bytes.data, 0, text) ? text.length : scratch.write(text);
}
