// Turns plainly encoded values into cells of JSON text.

import {
  MAX_ESCAPE_BYTES,
  MINUS,
  QUOTE,
  writeByte,
  writeHex,
  writeSigned,
  writeString,
  writeUnsigned,
  ZERO,
} from '../../../../records/formats/assembly/text';
import { CELL_SHIFT, fillCell } from './cells';
import { writeDecimal, writeLongDecimal } from './decimals';
import { writeDouble, writeFloat } from './floats';
import { writeDate, writeInt96, writeTimeOfDay, writeTimestamp } from './times';

// The forms of text, in the order of KERNEL_FORMS in ../value-types.ts. The last is a float.
const STRING = 0;
const SIGNED = 1;
const UNSIGNED = 2;
const DECIMAL = 3;
const LONG_DECIMAL = 4;
const DATE = 5;
const TIME_OF_DAY = 6;
const TIMESTAMP = 7;
const INT96 = 8;
const UUID = 9;

// The words of the state: the unread values, and the free space for text.
const AT: usize = 0;
const END: usize = 4;
const TEXT: usize = 8;
const TEXT_END: usize = 12;

/** No number or time has a longer text. */
const MAX_NUMBER_BYTES: u64 = 128;
const DAMAGED = -1;

function integerAt(at: usize, length: usize): i64 {
  return length === 4 ? (load<i32>(at) as i64) : load<i64>(at);
}

function writeUuid(start: usize, value: usize): usize {
  let out = writeByte(start, QUOTE);
  for (let index: usize = 0; index < 16; index++) {
    if (index === 4 || index === 6 || index === 8 || index === 10) out = writeByte(out, MINUS);
    out = writeHex(out, load<u8>(value + index));
  }
  return writeByte(out, QUOTE);
}

function writeNumber(out: usize, at: usize, length: usize, form: i32, scale: i32): usize {
  if (form === SIGNED) return writeSigned(out, inline.always(integerAt(at, length)));
  if (form === UNSIGNED) return writeUnsigned(out, length === 4 ? (load<u32>(at) as u64) : load<u64>(at));
  if (form === DECIMAL) return writeDecimal(out, integerAt(at, length), scale);
  if (form === LONG_DECIMAL) return writeLongDecimal(out, at, length, scale);
  if (length === 8) return writeDouble(out, load<f64>(at));
  return length === 4 ? writeFloat(out, load<u32>(at), 8, 23) : writeFloat(out, load<u16>(at), 5, 10);
}

function writeQuotedNumber(out: usize, at: usize, length: usize, form: i32, scale: i32): usize {
  const end = writeNumber(writeByte(out, QUOTE), at, length, form, scale);
  const endsWithDigit = end !== 0 && load<u8>(end - 1) <= ZERO + 9;
  // Null and Infinity would mean something else in quotes.
  return endsWithDigit ? writeByte(end, QUOTE) : writeNumber(out, at, length, form, scale);
}

/**
 * Returns 0 if the value is damaged. The quick spellings give the same features as the others. A time becomes epoch
 * milliseconds, and a number is put in quotes, since the JSON reader parses a bare number an extra time to validate it.
 */
function writeValue(out: usize, at: usize, length: usize, form: i32, detail: i32, isQuick: bool): usize {
  switch (form) {
    case STRING:
      return inline.always(writeString(out, at, length));
    case DATE:
      return writeDate(out, load<i32>(at), isQuick);
    case TIME_OF_DAY:
      return writeTimeOfDay(out, integerAt(at, length), detail);
    case TIMESTAMP:
      return writeTimestamp(out, 0, load<i64>(at), detail, isQuick);
    case INT96:
      return writeInt96(out, at, isQuick);
    case UUID:
      return writeUuid(out, at);
    default:
      return isQuick ? writeQuotedNumber(out, at, length, form, detail) : writeNumber(out, at, length, form, detail);
  }
}

/**
 * Writes up to `count` values, and a cell for each. It returns how many fitted in the free space, or DAMAGED. A `width`
 * of 0 means that each value follows its length. `detail` is a decimal's scale, or the nanoseconds in a unit of time.
 */
export function writeValues(
  state: usize,
  count: i32,
  cells: usize,
  form: i32,
  width: usize,
  detail: i32,
  isQuick: bool,
): i32 {
  let at = load<usize>(state, AT);
  const end = load<usize>(state, END);
  let out = load<usize>(state, TEXT);
  const outEnd = load<usize>(state, TEXT_END);
  let done = 0;
  for (; done < count; done++) {
    const start = width ? at : at + 4;
    const length = width ? width : load<usize>(at);
    if (start > end || length > end - start) return DAMAGED;
    if (MAX_NUMBER_BYTES + (length as u64) * MAX_ESCAPE_BYTES > ((outEnd - out) as u64)) break;
    const next = inline.always(writeValue(out, start, length, form, detail, isQuick));
    if (!next) return DAMAGED;
    const cell = cells + (done << CELL_SHIFT);
    out += inline.always(fillCell(cell, out, next - out));
    at = start + length;
  }
  store<usize>(state, at, AT);
  store<usize>(state, out, TEXT);
  return done;
}
