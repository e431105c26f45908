// Tests on up to sixteen bytes at once. They may read past a record, which the host leaves room for.
//
// Scanning is bound by its count of instructions. So the first sixteen bytes of anything are handled outside any loop,
// since V8 checks the stack in each, and tests stand one to a line, since `&&` and `||` are compiled to flags.
import { missingLengths } from './memory';

export const SPACE: u32 = 32;

export function byteAt(at: usize): u32 {
  return load<u8>(at) as u32;
}

/** Sixteen copies of a byte. V8 builds a vector constant anew at each use, and loads one in a single instruction. */
export const SPACES = memory.data<u32>([0x20202020, 0x20202020, 0x20202020, 0x20202020], 16);
export const QUOTES = memory.data<u32>([0x22222222, 0x22222222, 0x22222222, 0x22222222], 16);
export const BACKSLASHES = memory.data<u32>([0x5c5c5c5c, 0x5c5c5c5c, 0x5c5c5c5c, 0x5c5c5c5c], 16);
const ZEROS = memory.data<u32>([0x30303030, 0x30303030, 0x30303030, 0x30303030], 16);
const NINES = memory.data<u32>([0x39393939, 0x39393939, 0x39393939, 0x39393939], 16);
const COLONS = memory.data<u32>([0x3a3a3a3a, 0x3a3a3a3a, 0x3a3a3a3a, 0x3a3a3a3a], 16);
const ES = memory.data<u32>([0x65656565, 0x65656565, 0x65656565, 0x65656565], 16);
const BARS = memory.data<u32>([0x7c7c7c7c, 0x7c7c7c7c, 0x7c7c7c7c, 0x7c7c7c7c], 16);

export function sameBytes(one: usize, other: usize): usize {
  return ctz(~i8x16.bitmask(i8x16.eq(v128.load(one), v128.load(other)))) as usize;
}

export function digitBytes(at: usize): usize {
  const bytes = v128.load(at);
  const others = v128.or(i8x16.lt_s(bytes, v128.load(ZEROS)), i8x16.gt_s(bytes, v128.load(NINES)));
  return ctz(i8x16.bitmask(others) | 0x10000) as usize;
}

function bytesBefore(at: usize, one: v128, other: v128): usize {
  const bytes = v128.load(at);
  return ctz(i8x16.bitmask(v128.or(i8x16.eq(bytes, one), i8x16.eq(bytes, other))) | 0x10000) as usize;
}

/** Up to a colon, a bar, a space or a control character. */
export function nameBytes(at: usize): usize {
  const bytes = v128.load(at);
  const marks = v128.or(i8x16.eq(bytes, v128.load(COLONS)), i8x16.eq(bytes, v128.load(BARS)));
  return ctz(i8x16.bitmask(v128.or(marks, i8x16.eq(i8x16.min_u(bytes, v128.load(SPACES)), bytes))) | 0x10000) as usize;
}

/** The first of two bytes, or `end`. */
export function findEither(start: usize, end: usize, one: v128, other: v128): usize {
  let run = inline.always(bytesBefore(start, one, other));
  let stop = start + run;
  if (run === 16) {
    while (run === 16 && stop < end) {
      run = inline.always(bytesBefore(stop, one, other));
      stop += run;
    }
  }
  if (stop > end) return end;
  return stop;
}

/** Whether a spelling of a missing value has this first byte and length. */
export function mayBeMissing(start: usize, length: usize): u32 {
  return (load<u32>((byteAt(start) as usize) << 2, missingLengths) >> (length as u32)) & 1;
}

/** No word that the encoder respells is this long. */
export const SHORTEST_ID: usize = 6;

/** For up to 15 bytes. It is 0 for most ids, without a branch: no sign, point or space, and no lone "e" among digits. */
export function marksOfNumber(start: usize, length: usize): i32 {
  const bytes = v128.load(start);
  const inside = (1 << (length as i32)) - 1;
  const early = i8x16.bitmask(i8x16.lt_s(bytes, v128.load(ZEROS)));
  const late = i8x16.bitmask(i8x16.gt_s(bytes, v128.load(NINES))) & inside;
  const es = i8x16.bitmask(i8x16.eq(v128.or(bytes, v128.load(SPACES)), v128.load(ES)));
  return (early & inside) | (es & late & -i32((late & (late - 1)) === 0));
}

/** False for all that the encoder might trim, take as missing, or respell as a number or a boolean. */
export function isPlainCell(start: usize, length: usize): bool {
  const first = byteAt(start);
  if (inline.always(mayBeMissing(start, length))) return false;
  if (length - SHORTEST_ID < 16 - SHORTEST_ID) {
    if (!inline.always(marksOfNumber(start, length))) return true;
  }
  const last = byteAt(start + length - 1);
  // A sign, a point, a quote and a space all come before the digits.
  if (first < 48) return false;
  if (last <= SPACE) return false;
  if (length < 6) {
    if ((last | 32) === 101) return false;
  }
  const digits = inline.always(digitBytes(start));
  const mark = byteAt(start + digits);
  if (mark === 46) return false;
  if (length - digits - 1 < 4) {
    if ((mark | 32) === 101) {
      // An exponent is one or two digits after an optional sign, which most hexadecimal ids with an "e" do not end in.
      const next = byteAt(start + digits + 1);
      return digits === 0 || last > 57 || next > 57 || (length - digits === 4 && next >= 48);
    }
  }
  if (digits === 16) return inline.always(areDigits(start, length));
  return mark !== 43;
}

function areDigits(start: usize, length: usize): bool {
  for (let at: usize = 0; at < length; at++) if (byteAt(start + at) - 48 > 9) return false;
  return true;
}
