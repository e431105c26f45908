import { REASONS, Rejection } from '../rejection.js';
import type { Layout } from '../spec.js';

/*
 * Supplied values travel as a trailer on a record's own bytes, so that whatever copies records carries them too. A
 * trailer has a tag and a payload for each column of `Layout.supplied`, and then the length of all those. Numbers take
 * seven bits a byte, since a byte beyond ASCII would take the records around it off the parser's fast path.
 */

/** NaN and undefined are missing, as null is. */
export type SuppliedValue = number | string | null | undefined;

const MISSING = 0;
const WHOLE = 1;
const DOUBLE = 2;
const TEXT = 3;
/** In place of all values, for a record that the supplier could not read. A reason and a message follow. */
const REJECTED = 4;
const MAX_MESSAGE_BYTES = 1000;

const USUAL_TRAILER_BYTES = 80;
const WORD_BYTES = 5;
const LENGTH_BYTES = 3;
/** A longer text is cut. */
export const MAX_SUPPLIED_TEXT_BYTES = 256;

const double = new DataView(new ArrayBuffer(8));

function writeBits(target: Uint8Array, at: number, bits: number, count: number): number {
  for (let byte = 0; byte < count; byte++) target[at + byte] = (bits >>> (7 * byte)) & 127;
  return at + count;
}

function readBits(data: Uint8Array, at: number, count: number): number {
  let bits = 0;
  for (let byte = 0; byte < count; byte++) bits |= data[at + byte] << (7 * byte);
  return bits >>> 0;
}

/** Returns the room that a trailer of this many values may need. */
export const maxTrailerBytes = (values: number): number =>
  values * (1 + LENGTH_BYTES + MAX_SUPPLIED_TEXT_BYTES) + LENGTH_BYTES;

function writeValue(target: Buffer, at: number, value: SuppliedValue): number {
  if (typeof value === 'string') {
    target[at] = TEXT;
    const length = target.write(value, at + 1 + LENGTH_BYTES, MAX_SUPPLIED_TEXT_BYTES);
    return writeBits(target, at + 1, length, LENGTH_BYTES) + length;
  }
  if (typeof value !== 'number' || !Number.isFinite(value)) {
    target[at] = MISSING;
    return at + 1;
  }
  if (value >>> 0 === value) {
    target[at] = WHOLE;
    return writeBits(target, at + 1, value, WORD_BYTES);
  }
  target[at] = DOUBLE;
  double.setFloat64(0, value);
  const middle = writeBits(target, at + 1, double.getUint32(0), WORD_BYTES);
  return writeBits(target, middle, double.getUint32(4), WORD_BYTES);
}

/** Writes a trailer at the end of a record, and returns the new end. `target` needs room for `maxTrailerBytes`. */
export function writeTrailer(target: Buffer, recordEnd: number, values: ArrayLike<SuppliedValue>): number {
  let at = recordEnd;
  for (let index = 0; index < values.length; index++) at = writeValue(target, at, values[index]);
  return writeBits(target, at, at - recordEnd, LENGTH_BYTES);
}

function writeRejection(target: Buffer, recordEnd: number, { reason, message }: Rejection): number {
  target[recordEnd] = REJECTED;
  target[recordEnd + 1] = REASONS.indexOf(reason);
  const length = 2 + target.write(message, recordEnd + 2, MAX_MESSAGE_BYTES);
  return writeBits(target, recordEnd + length, length, LENGTH_BYTES);
}

/** Throws if the supplier has rejected the record whose trailer lies between these two ends. */
export function throwIfRejected(data: Buffer, ownEnd: number, end: number): void {
  if (ownEnd === end || data[ownEnd] !== REJECTED) return;
  throw new Rejection(REASONS[data[ownEnd + 1]], data.toString('utf8', ownEnd + 2, end - LENGTH_BYTES));
}

/** Takes the end of a record with any trailer that its layout has, and returns the end of the record itself. */
export function ownEndOf({ supplied }: Layout, data: Uint8Array, end: number): number {
  return supplied ? end - LENGTH_BYTES - readBits(data, end - LENGTH_BYTES, LENGTH_BYTES) : end;
}

/** Fills `values`, which has an item for each column, from the trailer that starts at the record's own end. */
export function readTrailer(data: Buffer, ownEnd: number, values: (number | string | null)[]): void {
  let at = ownEnd;
  for (let index = 0; index < values.length; index++) {
    const tag = data[at++];
    if (tag === WHOLE) {
      values[index] = readBits(data, at, WORD_BYTES);
      at += WORD_BYTES;
    } else if (tag === DOUBLE) {
      double.setUint32(0, readBits(data, at, WORD_BYTES));
      double.setUint32(4, readBits(data, at + WORD_BYTES, WORD_BYTES));
      values[index] = double.getFloat64(0);
      at += 2 * WORD_BYTES;
    } else if (tag === TEXT) {
      const start = at + LENGTH_BYTES;
      at = start + readBits(data, at, LENGTH_BYTES);
      values[index] = data.toString('utf8', start, at);
    } else values[index] = null;
  }
}

/** Returns the layout of the records themselves, which is the one that a spec stores. */
export function withoutTrailer(layout: Layout): Layout {
  const { supplied, ...own } = layout;
  return supplied ? own : layout;
}

interface RecordSpans {
  bytes: Uint8Array;
  count: number;
  starts: Int32Array;
  ends: Int32Array;
}

/**
 * Returns a copy of records that have no trailer, with one on each. `valuesOf` gives a record's values in the order of
 * the `supplied` of the layout that the copy is to have, or the reason why the record is bad.
 */
export function appendSupplied(
  records: RecordSpans,
  valuesOf: (record: number) => ArrayLike<SuppliedValue> | Rejection,
): RecordSpans {
  const { count } = records;
  const starts = new Int32Array(count);
  const ends = new Int32Array(count);
  let ownBytes = 0;
  for (let record = 0; record < count; record++) ownBytes += records.ends[record] - records.starts[record];
  let bytes = Buffer.allocUnsafe(ownBytes + USUAL_TRAILER_BYTES * count);
  let used = 0;
  for (let record = 0; record < count; record++) {
    const own = records.bytes.subarray(records.starts[record], records.ends[record]);
    const values = valuesOf(record);
    const isRejected = values instanceof Rejection;
    const needed = used + own.length + (isRejected ? 2 * MAX_MESSAGE_BYTES : maxTrailerBytes(values.length));
    if (needed > bytes.length) {
      const larger = Buffer.allocUnsafe(2 * needed);
      bytes.copy(larger, 0, 0, used);
      bytes = larger;
    }
    bytes.set(own, used);
    starts[record] = used;
    used += own.length;
    used = isRejected ? writeRejection(bytes, used, values) : writeTrailer(bytes, used, values);
    ends[record] = used;
  }
  return { bytes: bytes.subarray(0, used), count, starts, ends };
}
