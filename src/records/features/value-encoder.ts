import { type Bytes, Scratch } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { AMOUNT, HOUR, LARGEST_LONE_INTEGER, MAGNITUDE, MAX_DEVIATIONS, STEP, WEEKDAY } from '../assembly/protocol.js';
import { supports } from '../model-input.js';
import { malformed, Rejection } from '../rejection.js';
import type { ModelSpec } from '../spec.js';
import { parseAmount, plainAmount } from './amounts.js';
import { booleanValueOf, categoryName, mayNeedNormalizing, withoutPadding } from './categories.js';
import { type Column, hasSteps } from './columns.js';
import { clampValue, type FeatureWriter } from './feature-writer.js';
import { readsValuesByColumn } from './hash.js';
import { BOOLEAN_WORDS } from './labels.js';
import { defaultMissingTokens, isPlaceholder, MissingValues } from './missing.js';
import { magnitudeBin, NON_FINITE, parseNumber } from './numbers.js';
import { MIN_EPOCH, parseWrittenTime, readTimeValue } from './time-spellings.js';
import { epochToMilliseconds, hourOf, parseTime, weekdayOf } from './times.js';
import { itemsInCell, VectorPositions } from './vectors.js';

const WORDS = /[\p{L}\p{M}\p{N}]+/gu;
const DASH = 45;
const ZERO = 48;
const OPEN_BRACE = 123;

/** Turns one value of a column into its features, by the column's kind. For usual values, assembly/encode.ts does the same. */
export class ValueEncoder {
  readonly missing: MissingValues;
  /** The tokens that numbers are checked for before they are parsed. With dashes, every "-1" would be a candidate. */
  private readonly missingNumbers: MissingValues;
  private readonly positions: VectorPositions;
  private readonly amountText = new Scratch();
  private readonly itemText = new Scratch();
  /** Set if the model takes numbers without scaling or binning. */
  private readonly isRaw: boolean;
  private readonly isCurrentEncoding: boolean;

  constructor(
    private readonly writer: FeatureWriter,
    private readonly spec: ModelSpec,
  ) {
    this.missing = new MissingValues(spec.declared.missing ?? defaultMissingTokens(spec));
    this.missingNumbers = new MissingValues(spec.declared.missing);
    this.isRaw = supports(spec.type, 'rawValues');
    this.positions = new VectorPositions(this.isRaw);
    this.isCurrentEncoding = readsValuesByColumn(spec);
  }

  begin(): void {
    this.positions.begin();
  }

  addCategory(column: Column, bytes: Bytes, start: number, end: number): void {
    if (!this.missing.at(bytes, start, end) || this.isSign(column, bytes, start, end))
      this.category(column, bytes, start, end);
  }

  /** Adds a value of any kind but a category. */
  add(column: Column, bytes: Bytes, start: number, end: number): void {
    const { role } = column;
    if (role === 'number') {
      if (column.reading.positions) this.vectorCell(column, bytes, start, end);
      else if (!this.missingNumbers.at(bytes, start, end)) this.number(column, bytes, start, end);
    } else if (this.missing.at(bytes, start, end)) return;
    else if (role === 'time') this.time(column, bytes, start, end);
    else if (role === 'text') this.words(column, bytes.text(start, end));
    else if (looksNumeric(bytes, start, end)) this.number(column, bytes, start, end);
    else this.category(column, bytes, start, end);
  }

  private isSign({ reading }: Column, bytes: Bytes, start: number, end: number): boolean {
    return (
      reading.spelling === 'signs' && end - start === 1 && bytes.data[start] === DASH && !this.spec.declared.missing
    );
  }

  private category(column: Column, bytes: Bytes, start: number, end: number): void {
    if (mayNeedNormalizing(bytes.data, start, end, column.reading.spelling))
      this.writer.addText(column, categoryName(bytes.text(start, end), column.reading));
    else this.writer.addToken(column, bytes, start, end, 1);
  }

  private number(column: Column, bytes: Bytes, start: number, end: number): void {
    const value = parseNumber(bytes, start, end);
    if (!Number.isFinite(value)) {
      this.otherNumber(column, bytes.text(start, end), value);
      return;
    }
    if (column.reading.hasCodes && Number.isInteger(value) && !this.hasLoneBin(column, value)) {
      const isPadded = this.isCurrentEncoding && bytes.data[start] === ZERO && end - start > 1;
      if (isPadded) this.writer.addText(column, categoryName(withoutPadding(bytes.text(start, end)), column.reading));
      else this.category(column, bytes, start, end);
    }
    this.quantity(column, value);
  }

  private hasLoneBin({ reading }: Column, integer: number): boolean {
    return Math.abs(integer) <= LARGEST_LONE_INTEGER && reading.hasBins;
  }

  /** Handles a value of a number column that is no plain, finite number. */
  private otherNumber(column: Column, text: string, parsed: number): void {
    const { reading } = column;
    if (this.isCurrentEncoding && isPlaceholder(text)) return;
    const plain = reading.readsAmounts && Number.isNaN(parsed) ? plainAmount(text, reading) : undefined;
    if (plain !== undefined) {
      const length = this.amountText.write(plain);
      this.number(column, this.amountText.bytes, 0, length);
      return;
    }
    const flag = this.isCurrentEncoding ? booleanValueOf(text) : BOOLEAN_WORDS.get(text.toLowerCase());
    if (flag !== undefined) {
      if (!reading.hasBins && reading.hasCodes) this.writer.addText(column, String(flag));
      this.quantity(column, flag);
    } else if (reading.hasTextCodes) this.writer.addText(column, text);
    else throw numberRejection(column, text, parsed);
  }

  /** Adds the features of a number's size, but not its code. */
  private quantity(column: Column, value: number): void {
    const { writer } = this;
    if (this.isRaw) {
      writer.addRaw(column, AMOUNT, clampValue(value));
      return;
    }
    const { hasBins } = column.reading;
    if (hasBins || column.inverseScale === 0) writer.addInteger(column, MAGNITUDE, magnitudeBin(value), 1);
    if (column.inverseScale === 0) return;
    const deviations = Math.max(
      -MAX_DEVIATIONS,
      Math.min(MAX_DEVIATIONS, (value - column.center) * column.inverseScale),
    );
    if (hasSteps(column)) writer.addInteger(column, STEP, Math.round(2 * deviations), 1);
    writer.addInteger(column, AMOUNT, 0, deviations);
  }

  /** Receives an item of a JSON array, or a whole vector in one cell. */
  private vectorCell(column: Column, bytes: Bytes, start: number, end: number): void {
    // Setting bit 5 turns a square bracket into the curly one.
    const items = (bytes.data[start] | 32) === OPEN_BRACE ? itemsInCell(bytes.text(start, end)) : undefined;
    if (!items) this.vectorItem(column, bytes, start, end);
    for (const item of items ?? []) {
      const length = this.itemText.write(item);
      this.vectorItem(column, this.itemText.bytes, 0, length);
    }
  }

  private vectorItem(column: Column, bytes: Bytes, start: number, end: number): void {
    const position = this.positions.next(column);
    if (!this.missingNumbers.at(bytes, start, end)) this.number(position, bytes, start, end);
  }

  private time(column: Column, bytes: Bytes, start: number, end: number): void {
    const { writer } = this;
    const time = this.timeOf(column, bytes, start, end);
    if (Number.isNaN(time)) {
      const text = bytes.text(start, end);
      if (this.isCurrentEncoding && isPlaceholder(text)) return;
      const remedy = 'write ISO 8601 or epoch time, or set input.dayFirst for dates such as 01/02/2024';
      throw malformed(`column ${quote(column.name)} holds ${quote(text)}, which is not a clear time; ${remedy}`);
    }
    if (this.isRaw) {
      writer.addRaw(column, HOUR, hourOf(time));
      writer.addRaw(column, WEEKDAY, weekdayOf(time));
    } else {
      writer.addInteger(column, HOUR, hourOf(time), 1);
      writer.addInteger(column, WEEKDAY, weekdayOf(time), 1);
    }
  }

  private timeOf({ dayFirst, reading: { timeDigits } }: Column, bytes: Bytes, start: number, end: number): number {
    const count = parseNumber(bytes, start, end);
    if (Number.isNaN(count))
      return (this.isCurrentEncoding ? parseWrittenTime : parseTime)(bytes.text(start, end), dayFirst);
    // Epoch times are common in large streams, and need no string.
    if (timeDigits === 'epoch' && count >= MIN_EPOCH) return epochToMilliseconds(count);
    if (this.isCurrentEncoding) return readTimeValue(bytes.text(start, end), { dayFirst, timeDigits });
    return count > 0 && count < MIN_EPOCH ? Number.NaN : epochToMilliseconds(count);
  }

  private words(column: Column, text: string): void {
    for (const [word] of text.toLowerCase().matchAll(WORDS)) this.writer.addText(column, word);
  }
}

function looksNumeric(bytes: Bytes, start: number, end: number): boolean {
  return (
    Number.isFinite(parseNumber(bytes, start, end)) || (end - start <= 9 && NON_FINITE.test(bytes.text(start, end)))
  );
}

function numberRejection({ name, reading }: Column, text: string, parsed: number): Rejection {
  const place = `column ${quote(name)} holds ${quote(text)}`;
  if (!Number.isNaN(parsed) || NON_FINITE.test(text))
    return new Rejection('non_finite', `${place}, which is not finite; leave it empty, or list it in input.missing`);
  if (reading.readsAmounts && parseAmount(text))
    return malformed(
      `${place}, whose mark may be decimal or for thousands; write a plain number, or set input.decimal for a table`,
    );
  return malformed(
    `${place}, which is not a number; declare the column categorical, or list the text in input.missing`,
  );
}
