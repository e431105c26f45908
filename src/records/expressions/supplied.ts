import { Bytes, Scratch } from '../../base/bytes.js';
import { REASONS, Rejection } from '../rejection.js';
import type { Layout } from '../spec.js';

/*
 * Supplied values travel as a trailer on a record's own bytes, so that whatever copies records carries them too. A
 * trailer has an item for each column of `Layout.supplied`, and then the length of all those. An item is a double in
 * three words. The last two hold the low seven bits of its bytes, and the first holds their top bits and a tag, since a
 * byte beyond ASCII would take the records around it off the parser's fast path. A text follows the item of its length.
 */

/** NaN and undefined are missing, as null is. */
export type SuppliedValue = number | string | null | undefined;

const NUMBER = 0;
const TEXT = 4;
/** In place of all values, for a record that the supplier could not read. A reason and a message follow. */
const REJECTED = 8;
const MAX_MESSAGE_BYTES = 1000;

const ITEM_BYTES = 12;
const LOW_BITS = 0x7f7f7f7f;
const TOP_BITS = 0x80808080 | 0;
const LENGTH_BYTES = 3;
/** A longer text is cut. */
const MAX_TEXT_BYTES = 256;

const double = new DataView(new ArrayBuffer(8));

function writeItem(view: DataView, at: number, tag: number, number: number): number {
  double.setFloat64(0, number, true);
  const first = double.getInt32(0, true);
  const second = double.getInt32(4, true);
  view.setInt32(at, ((first & TOP_BITS) >>> 7) | ((second & TOP_BITS) >>> 6) | tag, true);
  view.setInt32(at + 4, first & LOW_BITS, true);
  view.setInt32(at + 8, second & LOW_BITS, true);
  return at + ITEM_BYTES;
}

function readItem(view: DataView, at: number): number {
  const topBits = view.getInt32(at, true);
  double.setInt32(0, view.getInt32(at + 4, true) | ((topBits << 7) & TOP_BITS), true);
  double.setInt32(4, view.getInt32(at + 8, true) | ((topBits << 6) & TOP_BITS), true);
  return double.getFloat64(0, true);
}

function writeLength(data: Uint8Array, at: number, length: number): number {
  for (let byte = 0; byte < LENGTH_BYTES; byte++) data[at + byte] = (length >>> (7 * byte)) & 127;
  return at + LENGTH_BYTES;
}

/** Writes a trailer at the end of a record, and returns the new end. */
function writeTrailer({ data, view }: Bytes, recordEnd: number, values: ArrayLike<SuppliedValue>): number {
  let at = recordEnd;
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value === 'string') {
      const length = data.write(value, at + ITEM_BYTES, MAX_TEXT_BYTES);
      at = writeItem(view, at, TEXT, length) + length;
    } else at = writeItem(view, at, NUMBER, value ?? Number.NaN);
  }
  return writeLength(data, at, at - recordEnd);
}

function writeRejection({ data }: Bytes, recordEnd: number, { reason, message }: Rejection): number {
  data[recordEnd] = REJECTED;
  data[recordEnd + 1] = REASONS.indexOf(reason);
  const length = 2 + data.write(message, recordEnd + 2, MAX_MESSAGE_BYTES);
  return writeLength(data, recordEnd + length, length);
}

/** Throws if the supplier has rejected the record whose trailer lies between these two ends. */
export function throwIfRejected(data: Buffer, ownEnd: number, end: number): void {
  if (ownEnd === end || data[ownEnd] !== REJECTED) return;
  throw new Rejection(REASONS[data[ownEnd + 1]], data.toString('utf8', ownEnd + 2, end - LENGTH_BYTES));
}

/** Takes the end of a record with any trailer that its layout has, and returns the end of the record itself. */
export function ownEndOf({ supplied }: Layout, data: Uint8Array, end: number): number {
  if (!supplied) return end;
  const at = end - LENGTH_BYTES;
  return at - (data[at] | (data[at + 1] << 7) | (data[at + 2] << 14));
}

/** Sets the value of each column's slot, if it has one, from the trailer that starts at the record's own end. */
export function readTrailer({ data, view }: Bytes, ownEnd: number, slots: ({ value: unknown } | undefined)[]): void {
  let at = ownEnd;
  for (let index = 0; index < slots.length; index++) {
    const slot = slots[index];
    const isText = (data[at] & TEXT) !== 0;
    const number = readItem(view, at);
    const start = at + ITEM_BYTES;
    at = isText ? start + (number | 0) : start;
    if (!slot) continue;
    if (isText) slot.value = data.toString('utf8', start, at);
    // Adding 0 turns -0 into 0.
    else slot.value = Number.isFinite(number) ? number + 0 : null;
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
 * the `supplied` of the layout that the copy is to have, or the reason why the record is bad. A caller that passes
 * the same `memory` again overwrites its earlier copy.
 */
export function appendSupplied(
  records: RecordSpans,
  valuesOf: (record: number) => ArrayLike<SuppliedValue> | Rejection,
  memory = new Scratch(),
): RecordSpans {
  const { count } = records;
  const starts = new Int32Array(count);
  const ends = new Int32Array(count);
  let ownBytesLeft = 0;
  for (let record = 0; record < count; record++) ownBytesLeft += records.ends[record] - records.starts[record];
  const { buffer, byteOffset } = records.bytes;
  let used = 0;
  for (let record = 0; record < count; record++) {
    const own = new Uint8Array(
      buffer,
      byteOffset + records.starts[record],
      records.ends[record] - records.starts[record],
    );
    const values = valuesOf(record);
    const isRejected = values instanceof Rejection;
    const items = isRejected ? 0 : values.length;
    const needed =
      used + own.length + (isRejected ? 2 * MAX_MESSAGE_BYTES : items * (ITEM_BYTES + MAX_TEXT_BYTES) + LENGTH_BYTES);
    if (needed > memory.bytes.data.length) {
      const expected = needed + ownBytesLeft + (count - record) * (items * ITEM_BYTES + LENGTH_BYTES);
      const larger = Buffer.allocUnsafe(Math.max(expected, 2 * used));
      memory.bytes.data.copy(larger, 0, 0, used);
      memory.bytes = new Bytes(larger);
    }
    const { bytes } = memory;
    bytes.data.set(own, used);
    starts[record] = used;
    used += own.length;
    ownBytesLeft -= own.length;
    used = isRejected ? writeRejection(bytes, used, values) : writeTrailer(bytes, used, values);
    ends[record] = used;
  }
  return { bytes: memory.bytes.data.subarray(0, used), count, starts, ends };
}
