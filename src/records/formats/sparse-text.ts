import { type Bytes, isDigit } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { Column, MAX_CACHED_COLUMNS } from '../features/columns.js';
import { NON_FINITE, parseNumber } from '../features/numbers.js';
import type { RecordSink } from '../features/sink.js';
import { malformed, Rejection } from '../rejection.js';
import { firstFlagged, isSpace, NameBytes } from './reader.js';

export const COLON = 58;
export const BAR = 124;

const ENDS_NAME = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(isSpace(byte) || byte === COLON || byte === BAR),
);

/** Returns where a name ends: at a space, a colon or a bar. It tests four bytes at a time. */
export function endOfName(bytes: Bytes, start: number, end: number): number {
  const { data, view } = bytes;
  let at = start;
  while (at + 4 <= end) {
    const word = view.getInt32(at, true);
    const colons = word ^ 0x3a3a3a3a;
    const bars = word ^ 0x7c7c7c7c;
    const flags =
      ((word - 0x21212121) | 0 | ((colons - 0x01010101) | 0) | ((bars - 0x01010101) | 0)) & ~word & 0x80808080;
    if (flags === 0) at += 4;
    else {
      at += firstFlagged(flags);
      if (ENDS_NAME[data[at]] === 1) return at;
      at++;
    }
  }
  while (at < end && ENDS_NAME[data[at]] === 0) at++;
  return at;
}

/** Returns the start of a numeric name without its leading zeros. For any other name, it returns `start`. */
export function withoutLeadingZeros(data: Uint8Array, start: number, end: number): number {
  if (data[start] !== 48) return start;
  for (let at = start; at < end; at++) if (!isDigit(data[at])) return start;
  let at = start;
  while (at < end - 1 && data[at] === 48) at++;
  return at;
}

/** Returns where a word ends: at a space or a bar. */
export function endOfWord(data: Uint8Array, start: number, end: number): number {
  let at = start;
  while (at < end && !isSpace(data[at]) && data[at] !== BAR) at++;
  return at;
}

/** Starts the sink's scanner, if it has one, with a node for each of the words that may precede a record's features. */
export function startScanner(sink: RecordSink, format: number, roles: ('id' | 'label' | 'weight')[]): void {
  const { scanner } = sink;
  if (!scanner) return;
  scanner.start(format);
  const nodes = scanner.addInOrder(
    roles.map(
      (role) =>
        ({ bytes, start, recordEnd }) =>
          sink[role](bytes, start, endOfWord(bytes.data, start, recordEnd)),
    ),
  );
  for (const [index, role] of roles.entries())
    scanner.describe(nodes[index], Object.assign(new Column('', ''), { role }));
}

export function readValue(bytes: Bytes, start: number, end: number): number {
  if (end - start === 1 && bytes.data[start] === 49) return 1;
  const value = parseNumber(bytes, start, end);
  if (Number.isFinite(value)) return value;
  const text = bytes.text(start, end);
  if (!Number.isNaN(value) || NON_FINITE.test(text)) {
    throw new Rejection('non_finite', `the value ${quote(text)} is not finite; leave the feature out instead`);
  }
  throw malformed(`the value ${quote(text)} is not a number; write features as name:number`);
}

interface Namespace {
  spelling: NameBytes;
  column: Column;
  next: Namespace | undefined;
}

/**
 * Finds namespaces by their bytes. Records usually keep one order, so it first tries the namespace that came next last
 * time.
 */
export class Namespaces {
  private readonly byName = new Map<string, Namespace>();
  private last: Namespace | undefined;

  constructor(private readonly sink: RecordSink) {}

  at(bytes: Bytes, start: number, end: number): Namespace {
    let found = this.last?.next;
    if (!found || found.spelling.length !== end - start || !found.spelling.isAt(bytes.view, start)) {
      found = this.lookUp(bytes, start, end);
    }
    this.last = found;
    return found;
  }

  private lookUp(bytes: Bytes, start: number, end: number): Namespace {
    const name = bytes.text(start, end);
    let found = this.byName.get(name);
    if (!found) {
      if (this.byName.size >= MAX_CACHED_COLUMNS) this.byName.clear();
      const column = this.sink.namespace(name);
      found = { spelling: new NameBytes(bytes, start, end), column, next: undefined };
      this.byName.set(name, found);
      const { scanner } = this.sink;
      // The kernel takes a zero byte for the end of the record.
      if (scanner && !name.includes('\0'))
        scanner.describe(scanner.addNamed(scanner.root, found.spelling.bytes), column);
    }
    if (this.last) this.last.next = found;
    return found;
  }
}
