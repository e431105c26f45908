// SIMD tests on up to sixteen bytes at once. They may read past a record, and the memory layout leaves room for that.
//
// Scanning is limited by its instruction count. The first sixteen bytes of a value are therefore handled outside any
// loop, since V8 checks the stack in every loop. Conditions are separate `if` statements, since `&&` and `||` compile
// to flags.
import { missingLengths } from './memory';

export const SPACE: u32 = 32;

export function byteAt(at: usize): u32 {
  return load<u8>(at) as u32;
}

/**
 * Each constant holds sixteen copies of a byte. V8 rebuilds a vector literal at each use, but loads these in one
 * instruction.
 */
const SPACES = memory.data<u32>([0x20202020, 0x20202020, 0x20202020, 0x20202020], 16);
export const QUOTES = memory.data<u32>([0x22222222, 0x22222222, 0x22222222, 0x22222222], 16);
export const BACKSLASHES = memory.data<u32>([0x5c5c5c5c, 0x5c5c5c5c, 0x5c5c5c5c, 0x5c5c5c5c], 16);
const ZEROS = memory.data<u32>([0x30303030, 0x30303030, 0x30303030, 0x30303030], 16);
const NINES = memory.data<u32>([0x39393939, 0x39393939, 0x39393939, 0x39393939], 16);
const COLONS = memory.data<u32>([0x3a3a3a3a, 0x3a3a3a3a, 0x3a3a3a3a, 0x3a3a3a3a], 16);
const ES = memory.data<u32>([0x65656565, 0x65656565, 0x65656565, 0x65656565], 16);
const BARS = memory.data<u32>([0x7c7c7c7c, 0x7c7c7c7c, 0x7c7c7c7c, 0x7c7c7c7c], 16);

/** Returns how many leading bytes are equal, up to sixteen. */
export function sameBytes(one: usize, other: usize): usize {
  return ctz(~i8x16.bitmask(i8x16.eq(v128.load(one), v128.load(other)))) as usize;
}

/** Returns how many leading bytes are digits, up to sixteen. */
export function digitBytes(at: usize): usize {
  const bytes = v128.load(at);
  const others = v128.or(i8x16.lt_s(bytes, v128.load(ZEROS)), i8x16.gt_s(bytes, v128.load(NINES)));
  return ctz(i8x16.bitmask(others) | 0x10000) as usize;
}

function bytesBefore(at: usize, one: v128, other: v128): usize {
  const bytes = v128.load(at);
  return ctz(i8x16.bitmask(v128.or(i8x16.eq(bytes, one), i8x16.eq(bytes, other))) | 0x10000) as usize;
}

/** Returns how many bytes precede a colon, a bar, a space or a control character, up to sixteen. */
export function nameBytes(at: usize): usize {
  const bytes = v128.load(at);
  const marks = v128.or(i8x16.eq(bytes, v128.load(COLONS)), i8x16.eq(bytes, v128.load(BARS)));
  return ctz(i8x16.bitmask(v128.or(marks, i8x16.eq(i8x16.min_u(bytes, v128.load(SPACES)), bytes))) | 0x10000) as usize;
}

/** Returns the address of the first byte that equals either value, or `end`. */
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

/** Whether any token for a missing value has this first byte and length. */
export function mayBeMissing(start: usize, length: usize): u32 {
  return (load<u32>((byteAt(start) as usize) << 2, missingLengths) >> (length as u32)) & 1;
}

/** Values of this length or more cannot be "true" or "false", which the encoder normalises. */
export const SHORTEST_ID: usize = 6;

/**
 * Returns 0 if a value of up to 15 bytes has no sign, point or space, and no lone "e" among digits. Most ids pass this
 * test, which has no branch.
 */
export function marksOfNumber(start: usize, length: usize): i32 {
  const bytes = v128.load(start);
  const inside = (1 << (length as i32)) - 1;
  const early = i8x16.bitmask(i8x16.lt_s(bytes, v128.load(ZEROS)));
  const late = i8x16.bitmask(i8x16.gt_s(bytes, v128.load(NINES))) & inside;
  const es = i8x16.bitmask(i8x16.eq(v128.or(bytes, v128.load(SPACES)), v128.load(ES)));
  return (early & inside) | (es & late & -i32((late & (late - 1)) === 0));
}

/** Returns false for any value that the encoder might trim, treat as missing, or normalise as a number or a boolean. */
export function isPlainCell(start: usize, length: usize): bool {
  const first = byteAt(start);
  if (inline.always(mayBeMissing(start, length))) return false;
  if (length - SHORTEST_ID < 16 - SHORTEST_ID) {
    if (!inline.always(marksOfNumber(start, length))) return true;
  }
  const last = byteAt(start + length - 1);
  // In ASCII, a sign, a point, a quote and a space all come before the digits.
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
