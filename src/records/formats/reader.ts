import type { Bytes } from '../../base/bytes.js';

/** Reads records of one format into the sink that it was made with. */
export interface Reader {
  /** Returns false for a record that holds no row, such as a comment. Throws a Rejection for a bad one. */
  read(bytes: Bytes, start: number, end: number): boolean;
}

/** Whether a byte is a space, a tab, CR or LF. */
export const isSpace = (byte: number): boolean =>
  byte <= 32 && (byte === 32 || byte === 9 || byte === 13 || byte === 10);

export function skipSpaces(data: Uint8Array, start: number, end: number): number {
  let at = start;
  while (at < end && isSpace(data[at])) at++;
  return at;
}

export function trimEnd(data: Uint8Array, start: number, end: number): number {
  let at = end;
  while (at > start && isSpace(data[at - 1])) at--;
  return at;
}

/** Returns the index of a byte, or `end`. Unlike `indexOf`, it never searches past the record. */
export function findByte(bytes: Bytes, byte: number, start: number, end: number): number {
  const { data, view } = bytes;
  const pattern = Math.imul(byte, 0x01010101);
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true) ^ pattern;
    const zeros = ((word - 0x01010101) | 0) & ~word & 0x80808080;
    if (zeros !== 0) return at + firstFlagged(zeros);
  }
  while (at < end && data[at] !== byte) at++;
  return at;
}

/** Returns the index of the first byte of a little-endian word whose top bit is set. */
export const firstFlagged = (flags: number): number => (31 - Math.clz32(flags & -flags)) >> 3;

/** A name kept as bytes, so that the next record can be checked against it without making a string. */
export class NameBytes {
  readonly length: number;
  readonly bytes: Uint8Array;
  private readonly view: DataView;

  constructor(bytes: Bytes, start: number, end: number) {
    this.length = end - start;
    this.bytes = new Uint8Array(bytes.data.subarray(start, end));
    this.view = new DataView(this.bytes.buffer);
  }

  /** The caller makes sure that `length` bytes follow `start`. */
  isAt(other: DataView, start: number): boolean {
    const { view, length } = this;
    let at = 0;
    for (; at + 4 <= length; at += 4) if (view.getInt32(at, true) !== other.getInt32(start + at, true)) return false;
    for (; at < length; at++) if (view.getUint8(at) !== other.getUint8(start + at)) return false;
    return true;
  }
}
