import { type Bytes, Scratch } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import {
  JSON_FORMAT,
  MAY_OPEN_ENVELOPE,
  NESTING,
  NULL_ITEM,
  REPORTS_LISTS,
  REPORTS_OBJECTS,
} from '../assembly/protocol.js';
import { mayBeWrapped } from '../envelopes/unwrapper.js';
import { POINT_BEFORE_THREE_DIGITS } from '../features/amounts.js';
import { type Column, MAX_CACHED_COLUMNS } from '../features/columns.js';
import { NON_FINITE, parseNumber } from '../features/numbers.js';
import type { LeftValue } from '../features/scanner.js';
import type { RecordSink } from '../features/sink.js';
import { malformed, Rejection, tooLarge } from '../rejection.js';
import { firstFlagged, isSpace, NameBytes, type Reader, skipSpaces, trimEnd } from './reader.js';

const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const OPEN_ARRAY = 91;
const BACKSLASH = 92;
const CLOSE_ARRAY = 93;
const OPEN_OBJECT = 123;
const CLOSE_OBJECT = 125;
const MAX_NAME_LENGTH = 1024;
const NOT_A_NUMBER = /^[+-]?nan$/i;

/** A key of a JSON object. It remembers the key that followed it, since producers usually keep the same order. */
class KeyPath {
  /** It is created at the first scalar value, so that a key which only holds objects does not become a column. */
  column: Column | undefined = undefined;
  children: Map<string, KeyPath> | undefined = undefined;
  first: KeyPath | undefined = undefined;
  next: KeyPath | undefined = undefined;
  /** The key's node in the scanner, or 0 if it has none. */
  node = 0;

  constructor(
    readonly name: string,
    /** The key as it was written, with its quotes and colon. */
    readonly spelling: NameBytes | undefined,
  ) {}
}

/** Returns the position of the first quote or backslash, or `end`. It tests four bytes at a time. */
function findStringStop(bytes: Bytes, start: number, end: number): number {
  const { data, view } = bytes;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true);
    const flags =
      (((word ^ 0x22222222) - 0x01010101) | 0 | (((word ^ 0x5c5c5c5c) - 0x01010101) | 0)) & ~word & 0x80808080;
    if (flags !== 0) return at + firstFlagged(flags);
  }
  while (at < end && data[at] !== QUOTE && data[at] !== BACKSLASH) at++;
  return at;
}

/** Reads one JSON object without building it. Numbers reach the sink as their digits, so long ids stay exact. */
export class JsonReader implements Reader {
  private root: KeyPath;
  private paths = 0;
  private recordStart = 0;
  /** Where the record's latest null or NaN ended. */
  private endOfNull = -1;
  private readonly scratch = new Scratch();

  constructor(
    private readonly sink: RecordSink,
    private readonly maxDepth: number,
  ) {
    this.root = this.createRoot();
  }

  read(bytes: Bytes, start: number, end: number): boolean {
    if (this.paths > MAX_CACHED_COLUMNS) {
      this.root = this.createRoot();
      this.paths = 0;
    }
    if (this.sink.scanner?.read(bytes, start, end)) return true;
    const { data } = bytes;
    this.recordStart = start;
    this.endOfNull = -1;
    let at = skipSpaces(data, start, end);
    if (at === end || data[at] !== OPEN_OBJECT) throw this.expected('an object', bytes, at, end);
    const open = at;
    at = skipSpaces(data, this.object(this.root, bytes, at, end, 1), end);
    this.sink.nested?.(this.root.name, bytes, open, false);
    if (at < end && data[at] === COMMA) at = skipSpaces(data, at + 1, end);
    if (at < end) throw this.expected('the end of the record', bytes, at, end);
    return true;
  }

  private createRoot(): KeyPath {
    const root = new KeyPath('', undefined);
    const { scanner } = this.sink;
    scanner?.start(JSON_FORMAT, { maxDepth: this.maxDepth }, (value) => this.readLeftValue(root, value));
    root.node = scanner?.root ?? 0;
    scanner?.addFlags(root.node, this.nestingFlagsOf(root));
    return root;
  }

  private addNode(parent: KeyPath, path: KeyPath): void {
    const { scanner } = this.sink;
    if (!scanner) return;
    const { bytes } = path.spelling as NameBytes;
    path.node = scanner.addNamed(parent.node, bytes, (value) => this.readLeftValue(path, value));
    scanner.addFlags(path.node, this.nestingFlagsOf(path));
    if (mayBeWrapped(Buffer.of(OPEN_OBJECT, ...bytes.subarray(0, 3)), 0))
      scanner.addFlags(path.node, MAY_OPEN_ENVELOPE);
  }

  private nestingFlagsOf({ name }: KeyPath): number {
    const { sink } = this;
    return (
      (sink.readsNested?.(name, true) ? REPORTS_LISTS : 0) | (sink.readsNested?.(name, false) ? REPORTS_OBJECTS : 0)
    );
  }

  /** The kernel has checked the nesting, and leaves only scalars to be read. */
  private readLeftValue(path: KeyPath, { bytes, recordStart, recordEnd, start, mark }: LeftValue): void {
    this.recordStart = recordStart;
    this.endOfNull = -1;
    if (mark === NESTING) this.sink.nested?.(path.name, bytes, start, bytes.data[start] === OPEN_ARRAY);
    else if (mark === NULL_ITEM) this.item(path, bytes, start, recordEnd, 0);
    else this.value(path, bytes, start, recordEnd, 0);
  }

  private object(parent: KeyPath, bytes: Bytes, open: number, end: number, depth: number): number {
    const { data, view } = bytes;
    let at = skipSpaces(data, open + 1, end);
    let previous: KeyPath | undefined;
    while (at >= end || data[at] !== CLOSE_OBJECT) {
      let path = previous ? previous.next : parent.first;
      if (!path?.spelling || at + path.spelling.length > end || !path.spelling.isAt(view, at)) {
        path = this.key(parent, bytes, at, end);
        if (previous) previous.next = path;
        else parent.first = path;
      }
      previous = path;
      at = skipSpaces(data, at + (path.spelling as NameBytes).length, end);
      at = this.afterItem(bytes, this.value(path, bytes, at, end, depth), end, CLOSE_OBJECT);
    }
    return at + 1;
  }

  private array(path: KeyPath, bytes: Bytes, open: number, end: number, depth: number): number {
    let at = skipSpaces(bytes.data, open + 1, end);
    while (at >= end || bytes.data[at] !== CLOSE_ARRAY)
      at = this.afterItem(bytes, this.item(path, bytes, at, end, depth), end, CLOSE_ARRAY);
    return at + 1;
  }

  private item(path: KeyPath, bytes: Bytes, start: number, end: number, depth: number): number {
    const stop = this.value(path, bytes, start, end, depth);
    // A null or a NaN is passed on as an empty value, so that the items after it keep their positions.
    if (stop === this.endOfNull) this.sink.cell(path.column as Column, bytes, start, start);
    return stop;
  }

  /** Moves to the next item, or to the closing bracket. */
  private afterItem(bytes: Bytes, from: number, end: number, closer: number): number {
    const { data } = bytes;
    const at = skipSpaces(data, from, end);
    if (at < end && data[at] === COMMA) return skipSpaces(data, at + 1, end);
    if (at < end && data[at] === closer) return at;
    throw this.expected(`"," or "${String.fromCharCode(closer)}"`, bytes, at, end);
  }

  private value(path: KeyPath, bytes: Bytes, start: number, end: number, depth: number): number {
    const { data } = bytes;
    if (start >= end || data[start] !== QUOTE) return this.otherValue(path, bytes, start, end, depth);
    path.column ??= this.columnOf(path);
    const stop = findStringStop(bytes, start + 1, end);
    if (stop === end || data[stop] !== QUOTE) return this.escapedValue(path.column, bytes, start, end);
    const first = skipSpaces(data, start + 1, stop);
    const last = trimEnd(data, first, stop);
    // Only here is it known that "1.234" was a string. The number 1.234 has a decimal point, whatever the column's mark.
    if (path.column.reading.decimal === ',' && POINT_BEFORE_THREE_DIGITS.test(bytes.text(first, last)))
      this.rewrittenValue(path.column, bytes.text(first, last).replace('.', ''));
    else this.sink.cell(path.column, bytes, first, last);
    return stop + 1;
  }

  private rewrittenValue(column: Column, text: string): void {
    const length = this.scratch.write(text);
    this.sink.cell(column, this.scratch.bytes, 0, length);
  }

  private columnOf(path: KeyPath): Column {
    const column = this.sink.column(path.name);
    // With a decimal comma, a value's meaning depends on its quotes, which the kernel's cells do not show.
    if (column.reading.decimal === ',') return column;
    this.sink.scanner?.describe(path.node, column);
    this.sink.scanner?.describeVector(path.node, column, (position) => {
      const item = new KeyPath(path.name, undefined);
      item.column = position;
      return (value) => this.readLeftValue(item, value);
    });
    return column;
  }

  private escapedValue(column: Column, bytes: Bytes, start: number, end: number): number {
    const stop = this.endOfString(bytes, start, end);
    this.rewrittenValue(column, this.unescape(bytes, start, stop).trim());
    return stop;
  }

  private otherValue(path: KeyPath, bytes: Bytes, start: number, end: number, depth: number): number {
    const { data } = bytes;
    if (start < end && (data[start] === OPEN_OBJECT || data[start] === OPEN_ARRAY)) {
      if (depth >= this.maxDepth) throw tooLarge(`the record is nested more than ${this.maxDepth} deep`, 'depth');
      const isList = data[start] === OPEN_ARRAY;
      const after = isList
        ? this.array(path, bytes, start, end, depth + 1)
        : this.object(path, bytes, start, end, depth + 1);
      this.sink.nested?.(path.name, bytes, start, isList);
      return after;
    }
    let stop = start;
    while (stop < end && data[stop] !== COMMA && (data[stop] | 32) !== CLOSE_OBJECT && !isSpace(data[stop])) stop++;
    if (stop === start) throw this.expected('a value', bytes, start, end);
    path.column ??= this.columnOf(path);
    if (Number.isNaN(parseNumber(bytes, start, stop))) {
      const text = bytes.text(start, stop);
      if (text === 'null' || (NOT_A_NUMBER.test(text) && !path.column.reading.refusesNaN)) {
        this.endOfNull = stop;
        return stop;
      }
      if (NON_FINITE.test(text)) {
        if (path.column.role === 'ignored') return stop;
        throw new Rejection('non_finite', `${quote(path.name)} is ${text}, which is not finite; send null instead`);
      }
      if (text !== 'true' && text !== 'false') throw this.expected('a value', bytes, start, end);
    }
    this.sink.cell(path.column, bytes, start, stop);
    return stop;
  }

  private key(parent: KeyPath, bytes: Bytes, start: number, end: number): KeyPath {
    if (start >= end || bytes.data[start] !== QUOTE) throw this.expected('a key in double quotes', bytes, start, end);
    const stop = this.endOfString(bytes, start, end);
    const colon = skipSpaces(bytes.data, stop, end);
    if (colon === end || bytes.data[colon] !== COLON) throw this.expected('":"', bytes, colon, end);
    if (parent.name.length + colon - start > MAX_NAME_LENGTH) {
      throw new Rejection('too_large', `a key's dotted name is longer than ${MAX_NAME_LENGTH} bytes; shorten it`);
    }
    const written = bytes.text(start, colon);
    parent.children ??= new Map();
    let path = parent.children.get(written);
    if (!path) {
      const key = this.unescape(bytes, start, stop);
      path = new KeyPath(parent === this.root ? key : `${parent.name}.${key}`, new NameBytes(bytes, start, colon + 1));
      parent.children.set(written, path);
      this.paths++;
      this.addNode(parent, path);
    }
    return path;
  }

  private endOfString(bytes: Bytes, open: number, end: number): number {
    let at = findStringStop(bytes, open + 1, end);
    while (at < end && bytes.data[at] === BACKSLASH) at = findStringStop(bytes, at + 2, end);
    if (at >= end) throw this.expected('a closing quote', bytes, end, end);
    return at + 1;
  }

  private unescape(bytes: Bytes, start: number, stop: number): string {
    try {
      return (JSON.parse(bytes.text(start, stop)) as string).normalize('NFC');
    } catch {
      throw this.expected('a string with valid escapes', bytes, start, stop);
    }
  }

  private expected(what: string, bytes: Bytes, at: number, end: number): Rejection {
    const found = at < end ? quote(bytes.text(at, Math.min(end, at + 20))) : 'the end of the record';
    return malformed(
      `invalid JSON: expected ${what} at byte ${at - this.recordStart + 1}, found ${found}; send one whole object a record`,
    );
  }
}
