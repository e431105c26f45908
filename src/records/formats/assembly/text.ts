// Pieces of JSON text. A function named `write...` takes the address to write at, and returns the address after its
// text. It may overwrite up to 32 bytes beyond that, so every buffer has that much to spare.

export const QUOTE: u8 = 34;
export const MINUS: u8 = 45;
export const POINT: u8 = 46;
export const ZERO: u8 = 48;

export function writeByte(out: usize, byte: u32): usize {
  store<u8>(out, byte as u8);
  return out + 1;
}

/** This beats `memory.copy`, which is a call into the runtime, on texts as short as most values are. */
export function writeBytes(out: usize, text: usize, length: usize): usize {
  v128.store(out, v128.load(text));
  for (let done: usize = 16; done < length; done += 16) v128.store(out + done, v128.load(text + done));
  return out + length;
}

/** The bytes of `null`, in little-endian order. */
const NULL_WORD: u32 = 0x6c6c756e;

export function writeNull(out: usize): usize {
  store<u32>(out, NULL_WORD);
  return out + 4;
}

function hexDigit(value: u32): u32 {
  return value + select<u32>(87, ZERO, value > 9);
}

export function writeHex(out: usize, byte: u32): usize {
  return writeByte(writeByte(out, hexDigit(byte >> 4)), hexDigit(byte & 15));
}

const BACKSLASH: u8 = 92;
/** The bytes of `\u00`, in little-endian order. */
const UNICODE_ESCAPE: u32 = 0x3030755c;
/** An escaped byte takes at most this many. */
export const MAX_ESCAPE_BYTES: u32 = 6;

/** The letters of the escapes of the bytes from 8 on: \b, \t, \n, none, \f and \r. */
const ESCAPE_LETTERS = memory.data<u8>([98, 116, 110, 0, 102, 114]);

/** Escapes a byte as `JSON.stringify` does. */
function writeEscaped(out: usize, byte: u32): usize {
  if (byte >= 32) return writeByte(writeByte(out, BACKSLASH), byte);
  const letter = byte - 8 < 6 ? load<u8>(ESCAPE_LETTERS + byte - 8) : 0;
  if (letter) return writeByte(writeByte(out, BACKSLASH), letter);
  store<u32>(out, UNICODE_ESCAPE);
  return writeHex(out + 4, byte);
}

export function writeString(start: usize, text: usize, length: usize): usize {
  const end = text + length;
  let out = inline.always(writeByte(start, QUOTE));
  for (let at = text; at < end; ) {
    const bytes = v128.load(at);
    v128.store(out, bytes);
    const marks = v128.or(i8x16.eq(bytes, i8x16.splat(QUOTE)), i8x16.eq(bytes, i8x16.splat(BACKSLASH)));
    const needEscapes = i8x16.bitmask(v128.or(marks, i8x16.lt_u(bytes, i8x16.splat(32))));
    const plain = min<usize>(ctz(needEscapes | 0x10000), end - at);
    at += plain;
    out += plain;
    if (plain < 16 && at < end) out = writeEscaped(out, load<u8>(at++));
  }
  return inline.always(writeByte(out, QUOTE));
}

const EIGHT_ZEROS: u64 = (0x30303030 as u64) * 0x100000001;

/**
 * Returns the eight digits of a number below 10⁸, one in each byte, with the first in the lowest. Each step halves every
 * group of digits at once, and multiplies by a reciprocal in place of dividing.
 */
function eightDigits(value: u64): u64 {
  const firstFour = (value * 109951163) >> 40;
  const fours = firstFour | ((value - 10000 * firstFour) << 32);
  const firstTwos = ((fours * 10486) >> 20) & 0x7f0000007f;
  const twos = firstTwos | ((fours - 100 * firstTwos) << 16);
  const tens = ((twos * 103) >> 10) & 0xf000f000f000f;
  return tens | ((twos - 10 * tens) << 8);
}

/** Writes exactly `width` digits, of at most eight. */
export function writePadded(out: usize, value: u64, width: u32): usize {
  store<u64>(out, (inline.always(eightDigits(value)) | EIGHT_ZEROS) >> (64 - 8 * width));
  return out + width;
}

export function writeUnsigned(out: usize, value: u64): usize {
  if (value >= 100_000_000) {
    const head = value / 100_000_000;
    const tail = writeUnsigned(out, head);
    return inline.always(writePadded(tail, value - 100_000_000 * head, 8));
  }
  const digits = inline.always(eightDigits(value));
  const leadingZeros = ctz(digits | ((1 as u64) << 56)) >> 3;
  store<u64>(out, (digits | EIGHT_ZEROS) >> (leadingZeros << 3));
  return out + 8 - (leadingZeros as usize);
}

export function writeSign(out: usize, isNegative: bool): usize {
  store<u8>(out, MINUS);
  return out + usize(isNegative);
}

export function writeSigned(out: usize, value: i64): usize {
  return writeUnsigned(inline.always(writeSign(out, value < 0)), abs(value) as u64);
}
