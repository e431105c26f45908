import { type Bytes, isDigit, Scratch } from '../../base/bytes.js';
import type { MissingValues } from '../features/missing.js';
import { NON_FINITE, parseNumber } from '../features/numbers.js';
import { parseExactTime } from '../features/times.js';
import type { ColumnKind } from '../spec.js';
import { parseNumeric, timeAt, type Value } from './value.js';

/* Turns cells into the values of expressions, and values into cells. */

/** Making a string costs more than most expressions, so each column caches its recent short values. */
const CACHE_SLOTS = 256;
const LONGEST_CACHED = 32;
/** A numeral that is more likely a code: it has a plus sign or a leading zero, or is hexadecimal with one "e". */
const CODE = /^(\+|0\d|\d+e\d+$)/i;

export interface CellType {
  /** It is undefined if each value is read by its appearance. */
  kind: ColumnKind | undefined;
  /** Whether the user chose the kind. Only then is "007" in a column of numbers known to be 7. */
  isDeclared: boolean;
  dayFirst: boolean | undefined;
}

/** Reads the cells of one column. */
export class CellValues {
  private readonly mayHoldNumbers: boolean;
  private readonly cachedTexts = new Array<string>(CACHE_SLOTS).fill('');
  private readonly cachedValues = new Array<Value>(CACHE_SLOTS).fill(null);

  constructor(
    private readonly type: CellType,
    private readonly missing: MissingValues,
  ) {
    this.mayHoldNumbers = type.kind !== 'category' && type.kind !== 'text';
  }

  read(bytes: Bytes, start: number, end: number): Value {
    if (this.missing.at(bytes, start, end)) return null;
    if (this.mayHoldNumbers) {
      const number = parseNumber(bytes, start, end);
      if (Math.abs(number) <= Number.MAX_SAFE_INTEGER && !mayBeCode(bytes.data, start, end)) return number;
    }
    if (end - start > LONGEST_CACHED) return this.fromText(bytes.text(start, end));
    const { data } = bytes;
    let hash = 0;
    for (let at = start; at < end; at++) hash = (Math.imul(hash, 31) + data[at]) | 0;
    const slot = (hash ^ (hash >>> 8)) & (CACHE_SLOTS - 1);
    if (!isAsciiAt(this.cachedTexts[slot], data, start, end)) {
      const text = bytes.text(start, end);
      this.cachedValues[slot] = this.fromText(text);
      this.cachedTexts[slot] = text;
    }
    return this.cachedValues[slot];
  }

  private fromText(text: string): Value {
    const { kind, isDeclared, dayFirst } = this.type;
    if (kind === 'text') return text;
    if (text.length <= 5 && /^(true|false)$/i.test(text)) return text.length === 4;
    if (!this.mayHoldNumbers) return text;
    const numeric = parseNumeric(text);
    if (Number.isNaN(numeric)) {
      if (NON_FINITE.test(text)) return null;
      return (kind === 'time' && timeAt(parseExactTime(text, dayFirst), text)) || text;
    }
    if (!(isDeclared && kind === 'number') && CODE.test(text)) return text;
    return typeof numeric === 'bigint' || Number.isFinite(numeric) ? numeric : null;
  }
}

/** A fast filter that accepts every numeral that matches CODE, and few others. 43 is "+", 48 is "0" and 101 is "e". */
function mayBeCode(data: Uint8Array, start: number, end: number): boolean {
  if (data[start] === 43 || (data[start] === 48 && start + 1 < end && isDigit(data[start + 1]))) return true;
  for (let at = Math.max(start, end - 4); at < end; at++) if ((data[at] | 32) === 101) return true;
  return false;
}

function isAsciiAt(text: string, data: Uint8Array, start: number, end: number): boolean {
  if (text.length !== end - start) return false;
  for (let at = start; at < end; at++) if (data[at] > 127 || text.charCodeAt(at - start) !== data[at]) return false;
  return true;
}

/** A double holds this many digits exactly, which is twice what a feature's value keeps. */
const DIGITS = 15;
const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));
const SHORT_TEXT = 32;

/** Writes values as cells. After each call, the cell is `bytes` from 0 up to the returned end. */
export class CellWriter {
  private readonly scratch = new Scratch();

  get bytes(): Bytes {
    return this.scratch.bytes;
  }

  text(text: string): number {
    if (text.length > SHORT_TEXT) return this.scratch.write(text);
    const { data } = this.scratch.bytes;
    for (let at = 0; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code > 127) return this.scratch.write(text);
      data[at] = code;
    }
    return text.length;
  }

  /** With `mayRound`, a fraction is written as 15 digits and an exponent, which is many times faster to write and read. */
  number(value: number, mayRound: boolean): number {
    const size = Math.abs(value);
    const isWhole = Number.isInteger(size);
    if (size >= POWERS_OF_TEN[DIGITS] || !(isWhole || (mayRound && size >= 1e-7))) return this.text(String(value));
    const { data } = this.scratch.bytes;
    data[0] = 45;
    const start = value < 0 ? 1 : 0;
    if (isWhole) return this.writeDigits(size, start);
    const decimals = Math.max(0, DIGITS - 1 - Math.floor(Math.log10(size)));
    const end = this.writeDigits(Math.round(size * POWERS_OF_TEN[decimals]), start);
    data[end] = 101;
    data[end + 1] = 45;
    return this.writeDigits(decimals, end + 2);
  }

  /** The number is split in two, since dividing 32-bit integers is much faster than dividing doubles. */
  private writeDigits(whole: number, start: number): number {
    let count = 1;
    while (whole >= POWERS_OF_TEN[count]) count++;
    const { data } = this.scratch.bytes;
    const high = Math.floor(whole / 1e8);
    let rest = (whole - high * 1e8) | 0;
    for (let digit = 0; digit < count; digit++) {
      if (digit === 8) rest = high | 0;
      const next = (rest / 10) | 0;
      data[start + count - 1 - digit] = 48 + rest - 10 * next;
      rest = next;
    }
    return start + count;
  }
}
