// Turns plainly encoded values into cells of JSON text.
import { writeDecimal, writeLongDecimal } from './decimals';
import { writeFloat } from './floats';
import { MAX_ESCAPE_BYTES, MINUS, QUOTE, writeByte, writeHex, writeSigned, writeString, writeUnsigned } from './text';
import { writeDate, writeInt96, writeTimeOfDay, writeTimestamp } from './times';

// The forms of text, in the order of KERNEL_FORMS in ../value-types.ts.
const STRING = 0;
const SIGNED = 1;
const UNSIGNED = 2;
const FLOAT = 3;
const DECIMAL = 4;
const LONG_DECIMAL = 5;
const DATE = 6;
const TIME_OF_DAY = 7;
const TIMESTAMP = 8;
const INT96 = 9;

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

function writeValue(out: usize, at: usize, length: usize, form: i32, detail: i32): usize {
  switch (form) {
    case STRING:
      return inline.always(writeString(out, at, length));
    case SIGNED:
      return writeSigned(out, inline.always(integerAt(at, length)));
    case UNSIGNED:
      return writeUnsigned(out, length === 4 ? (load<u32>(at) as u64) : load<u64>(at));
    case FLOAT:
      if (length === 8) return writeFloat(out, load<u64>(at), 11, 52);
      return length === 4 ? writeFloat(out, load<u32>(at), 8, 23) : writeFloat(out, load<u16>(at), 5, 10);
    case DECIMAL:
      return writeDecimal(out, integerAt(at, length), detail);
    case LONG_DECIMAL:
      return writeLongDecimal(out, at, length, detail);
    case DATE:
      return writeDate(out, load<i32>(at));
    case TIME_OF_DAY:
      return writeTimeOfDay(out, integerAt(at, length), detail);
    case TIMESTAMP:
      return writeTimestamp(out, 0, load<i64>(at), detail);
    case INT96:
      return writeInt96(out, at);
    default:
      return writeUuid(out, at);
  }
}

/**
 * Writes up to `count` values, and a cell for each. It returns how many fitted in the free space, or DAMAGED. A `width`
 * of 0 means that each value follows its length. `detail` is a decimal's scale, or the nanoseconds in a unit of time.
 */
export function writeValues(state: usize, count: i32, cells: usize, form: i32, width: usize, detail: i32): i32 {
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
    const next = inline.always(writeValue(out, start, length, form, detail));
    if (!next) return DAMAGED;
    store<usize>(cells + (done << 3), out);
    store<usize>(cells + (done << 3), next - out, 4);
    out = next;
    at = start + length;
  }
  store<usize>(state, at, AT);
  store<usize>(state, out, TEXT);
  return done;
}
