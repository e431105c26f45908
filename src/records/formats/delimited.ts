import { type Bytes, isDigit, Scratch } from '../../base/bytes.js';
import { DELIMITED_FORMAT, HAS_DECIMAL_COMMA, HAS_DECIMAL_POINT } from '../assembly/protocol.js';
import { plainAmount } from '../features/amounts.js';
import type { Column } from '../features/columns.js';
import { parseNumber } from '../features/numbers.js';
import type { LeftValue, Scanner } from '../features/scanner.js';
import type { RecordSink } from '../features/sink.js';
import { malformed } from '../rejection.js';
import type { Layout } from '../spec.js';
import { findByte, isSpace, type Reader, trimEnd } from './reader.js';

export const QUOTE = 34;

const QUOTED_OR_PADDED = /["\s\p{Cc}]/u;
const LOCAL_NUMBER = {
  ',': /^[+-]?(\d+|[1-9]\d{0,2}([. \u00a0\u202f]\d{3})+)(,\d+)?([eE][+-]?\d+)?$/,
  '.': /^[+-]?[1-9]\d{0,2}([, \u00a0\u202f]\d{3})+(\.\d+)?$/,
};

/** Rewrites a localised number, such as "1.234,5", as a plain one. It returns undefined for any other text. */
export function plainNumber(text: string, decimal: '.' | ','): string | undefined {
  if (!LOCAL_NUMBER[decimal].test(text)) return undefined;
  return decimal === ',' ? text.replace(/[.\s]/g, '').replace(',', '.') : text.replace(/[,\s]/g, '');
}

/** Returns the position of the quote that closes the one at `open`, or `end`. Doubled quotes are skipped. */
export function closingQuote(bytes: Bytes, open: number, end: number): number {
  let at = findByte(bytes, QUOTE, open + 1, end);
  while (at + 1 < end && bytes.data[at + 1] === QUOTE) at = findByte(bytes, QUOTE, at + 2, end);
  return at;
}

/** Walks the cells of one record of delimited text. After `next`, the cell is `bytes` from `start` to `end`. */
export class Cells {
  bytes: Bytes;
  start = 0;
  end = 0;
  private readonly separator: number;
  private readonly hasTwoByteDelimiter: boolean;
  private readonly scratch = new Scratch();

  constructor(private readonly delimiter: string) {
    this.separator = delimiter.charCodeAt(0);
    this.hasTwoByteDelimiter = delimiter.length === 2;
    this.bytes = this.scratch.bytes;
  }

  /** Reads the cell at `from`, and returns where the next cell starts. After the last cell, that is past `end`. */
  next(record: Bytes, from: number, end: number): number {
    const { data } = record;
    const start = this.skipPadding(data, from, end);
    if (start < end && data[start] === QUOTE) {
      const after = this.readQuoted(record, start, end);
      if (after >= 0) return after;
    }
    let stop = findByte(record, this.separator, start, end);
    if (this.hasTwoByteDelimiter)
      while (stop < end && !this.isDelimiter(data, stop, end)) stop = findByte(record, this.separator, stop + 1, end);
    this.bytes = record;
    this.start = start;
    this.end = trimEnd(data, start, stop);
    return stop + (this.hasTwoByteDelimiter && stop < end ? 2 : 1);
  }

  /** Replaces the current cell's text. */
  replace(text: string): void {
    this.end = this.scratch.write(text);
    this.bytes = this.scratch.bytes;
    this.start = 0;
  }

  texts(record: Bytes, start: number, end: number): string[] {
    const line = record.text(start, end);
    if (!QUOTED_OR_PADDED.test(line)) return line.split(this.delimiter);
    const texts: string[] = [];
    for (let at = start; at <= end; ) {
      at = this.next(record, at, end);
      texts.push(this.bytes.text(this.start, this.end));
    }
    return texts;
  }

  private isDelimiter(data: Uint8Array, at: number, end: number): boolean {
    return (
      data[at] === this.separator && (!this.hasTwoByteDelimiter || (at + 1 < end && data[at + 1] === this.separator))
    );
  }

  private skipPadding(data: Uint8Array, start: number, end: number): number {
    let at = start;
    while (at < end && isSpace(data[at]) && data[at] !== this.separator) at++;
    return at;
  }

  /** Like `next`, but returns -1 if the quotes are ordinary text, as in `"Hi" she said`. */
  private readQuoted(record: Bytes, open: number, end: number): number {
    const { data } = record;
    const close = closingQuote(record, open, end);
    // Tab-separated text is often written with no quoting at all.
    if (close === end && this.separator === 9) return -1;
    if (close === end) throw malformed('a quote opens a cell and never closes; close it, and double the quotes inside');
    const stop = this.skipPadding(data, close + 1, end);
    if (stop < end && !this.isDelimiter(data, stop, end)) return -1;
    let start = open + 1;
    let isPlain = true;
    for (let at = start; at < close; at++) if (data[at] === QUOTE || data[at] === 13) isPlain = false;
    if (isPlain) {
      while (start < close && isSpace(data[start])) start++;
      this.bytes = record;
      this.start = start;
      this.end = trimEnd(data, start, close);
    } else this.replace(record.text(start, close).replaceAll('""', '"').replace(/\r\n?/g, '\n').trim());
    return stop + (this.hasTwoByteDelimiter && stop < end ? 2 : 1);
  }
}

export class DelimitedReader implements Reader {
  private readonly cells: Cells;
  private readonly columns: Column[];
  private readonly decimal: Layout['decimal'];

  constructor(
    private readonly sink: RecordSink,
    { delimiter = ',', columns = [], decimal }: Layout,
  ) {
    this.cells = new Cells(delimiter);
    this.columns = columns.map((name) => sink.column(name));
    this.decimal = decimal;
    if (sink.scanner && delimiter.length === 1) this.addNodes(sink.scanner, delimiter.charCodeAt(0));
  }

  read(record: Bytes, start: number, end: number): boolean {
    const { cells, columns } = this;
    if (this.sink.scanner?.read(record, start, end)) return true;
    let count = 0;
    let filled = 0;
    for (let at = start; at <= end; count++) {
      at = cells.next(record, at, end);
      if (cells.start === cells.end) continue;
      filled = count + 1;
      if (count < columns.length) this.passCell(columns[count]);
    }
    if (filled === 0) return false;
    if (count < columns.length || filled > columns.length) {
      throw malformed(
        `the row has ${count} cells, not ${columns.length}; quote cells that hold the delimiter, or check --format`,
      );
    }
    return true;
  }

  private addNodes(scanner: Scanner, separator: number): void {
    scanner.start(DELIMITED_FORMAT, { separator });
    const nodes = scanner.addInOrder(this.columns.map((column) => (value) => this.readLeftValue(column, value)));
    for (const [index, column] of this.columns.entries()) {
      const decimal = this.decimalOf(column);
      // An observer would see a number as it is written, and not with a decimal point.
      if (decimal && column.observer) continue;
      scanner.describe(nodes[index], column);
      if (decimal) scanner.addFlags(nodes[index], decimal === ',' ? HAS_DECIMAL_COMMA : HAS_DECIMAL_POINT);
    }
  }

  private readLeftValue(column: Column, { bytes, start, recordEnd }: LeftValue): void {
    this.cells.next(bytes, start, recordEnd);
    this.passCell(column);
  }

  private decimalOf(column: Column): Layout['decimal'] {
    return this.decimal ?? column.reading.decimal;
  }

  private passCell(column: Column): void {
    const { cells } = this;
    const decimal = this.decimalOf(column);
    if (decimal) this.delocalize(column, decimal);
    this.sink.cell(column, cells.bytes, cells.start, cells.end);
  }

  /** Only the reader knows this file's decimal mark, which may differ from that of the model's first records. */
  private delocalize({ reading }: Column, decimal: '.' | ','): void {
    const { bytes, start, end } = this.cells;
    const mayBeNumber = end - start <= 40 && isDigit(bytes.data[end - 1]) && bytes.data[start] <= 57;
    let plain = mayBeNumber ? plainNumber(bytes.text(start, end), decimal) : undefined;
    if (plain === undefined && reading.readsAmounts && Number.isNaN(parseNumber(bytes, start, end)))
      plain = plainAmount(bytes.text(start, end), { decimal, hasFractions: reading.hasFractions });
    if (plain !== undefined) this.cells.replace(plain);
  }
}
