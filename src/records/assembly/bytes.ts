// SIMD tests on up to sixteen bytes at once. They may read past a record, and the memory layout leaves room for that.
//
// Scanning is limited by its instruction count. The first sixteen bytes of a value are therefore handled outside any
// loop, since V8 checks the stack in every loop. Conditions in hot code are separate `if` statements, since `&&` and
// `||` compile to flags.

export const TAB: u32 = 9;
export const LF: u32 = 10;
export const CR: u32 = 13;
export const SPACE: u32 = 32;
export const QUOTE: u32 = 34;
export const HASH: u32 = 35;
export const APOSTROPHE: u32 = 39;
export const PLUS: u32 = 43;
export const COMMA: u32 = 44;
export const MINUS: u32 = 45;
export const POINT: u32 = 46;
export const SLASH: u32 = 47;
export const ZERO: u32 = 48;
export const NINE: u32 = 57;
export const COLON: u32 = 58;
export const OPEN_LIST: u32 = 91;
export const BACKSLASH: u32 = 92;
export const CLOSE_LIST: u32 = 93;
export const LETTER_E: u32 = 101;
export const OPEN_OBJECT: u32 = 123;
export const BAR: u32 = 124;
export const CLOSE_OBJECT: u32 = 125;
/** Setting this bit turns an ASCII letter into lower case, and changes no digit. */
export const LOWER_CASE: u32 = 32;

/**
 * Each constant holds sixteen copies of a byte. V8 rebuilds a vector literal at each use, but loads these in one
 * instruction.
 */
const QUOTES = memory.data<u32>([0x22222222, 0x22222222, 0x22222222, 0x22222222], 16);
const LAST_CONTROLS = memory.data<u32>([0x1f1f1f1f, 0x1f1f1f1f, 0x1f1f1f1f, 0x1f1f1f1f], 16);
const SPACES = memory.data<u32>([0x20202020, 0x20202020, 0x20202020, 0x20202020], 16);
const PLUSES = memory.data<u32>([0x2b2b2b2b, 0x2b2b2b2b, 0x2b2b2b2b, 0x2b2b2b2b], 16);
const ZEROS = memory.data<u32>([0x30303030, 0x30303030, 0x30303030, 0x30303030], 16);
const NINES = memory.data<u32>([0x39393939, 0x39393939, 0x39393939, 0x39393939], 16);
const COLONS = memory.data<u32>([0x3a3a3a3a, 0x3a3a3a3a, 0x3a3a3a3a, 0x3a3a3a3a], 16);
const BARS = memory.data<u32>([0x7c7c7c7c, 0x7c7c7c7c, 0x7c7c7c7c, 0x7c7c7c7c], 16);
const BACKSLASHES = memory.data<u32>([0x5c5c5c5c, 0x5c5c5c5c, 0x5c5c5c5c, 0x5c5c5c5c], 16);
const ES = memory.data<u32>([0x65656565, 0x65656565, 0x65656565, 0x65656565], 16);
/** Loading sixteen bytes from `MASKS + 16 - n` gives a mask of the first n. */
const MASKS = memory.data<i64>([-1, -1, 0, 0], 32);

export function byteAt(at: usize): u32 {
  return load<u8>(at) as u32;
}

export function isDigit(byte: u32): bool {
  return byte - ZERO <= 9;
}

export function isSpace(byte: u32): bool {
  return byte === SPACE || byte === TAB || byte === CR || byte === LF;
}

/** Loads up to sixteen bytes, padded with zeros. */
export function padded(start: usize, length: usize): v128 {
  return v128.and(v128.load(start), v128.load(16 - length, MASKS));
}

/** Returns the index of the first lane that is set, or 16. */
function firstOf(lanes: v128): usize {
  return ctz(i8x16.bitmask(lanes) | 0x10000) as usize;
}

function notAbove(bytes: v128, limits: usize): v128 {
  return i8x16.eq(i8x16.min_u(bytes, v128.load(limits)), bytes);
}

/** Returns how many leading bytes are equal, up to sixteen. */
export function equalBytes(one: usize, other: usize): usize {
  return ctz(~i8x16.bitmask(i8x16.eq(v128.load(one), v128.load(other)))) as usize;
}

export function areEqual(one: usize, other: usize, length: usize): bool {
  let same = inline.always(equalBytes(one, other));
  if (same >= length) return true;
  for (let run = same; run === 16 && same < length; same += run)
    run = inline.always(equalBytes(one + same, other + same));
  return same >= length;
}

/** Returns how many leading bytes are digits, up to sixteen. */
export function digitBytes(at: usize): usize {
  const bytes = v128.load(at);
  return inline.always(firstOf(v128.or(i8x16.lt_s(bytes, v128.load(ZEROS)), i8x16.gt_s(bytes, v128.load(NINES)))));
}

/** Returns the address of the first byte that is no digit, or `end`. */
export function endOfDigits(start: usize, end: usize): usize {
  let run = inline.always(digitBytes(start));
  let stop = start + run;
  if (run === 16) {
    for (; run === 16 && stop < end; stop += run) run = inline.always(digitBytes(stop));
  }
  if (stop > end) return end;
  return stop;
}

/** Returns how many leading bytes could be part of a number, up to sixteen. A comma and a slash count too. */
export function numeralBytes(at: usize): usize {
  const bytes = v128.load(at);
  const outside = v128.or(i8x16.lt_s(bytes, v128.load(PLUSES)), i8x16.gt_s(bytes, v128.load(NINES)));
  return inline.always(firstOf(v128.andnot(outside, i8x16.eq(v128.or(bytes, v128.load(SPACES)), v128.load(ES)))));
}

/** Returns how many bytes precede a colon, a bar, a space or a control character, up to sixteen. */
export function nameBytes(at: usize): usize {
  const bytes = v128.load(at);
  const marks = v128.or(i8x16.eq(bytes, v128.load(COLONS)), i8x16.eq(bytes, v128.load(BARS)));
  return inline.always(firstOf(v128.or(marks, inline.always(notAbove(bytes, SPACES)))));
}

// The remaining searches have no bound. They stop at the zero byte that follows a record while it is scanned.

function stringBytes(at: usize): usize {
  const bytes = v128.load(at);
  const marks = v128.or(i8x16.eq(bytes, v128.load(QUOTES)), i8x16.eq(bytes, v128.load(BACKSLASHES)));
  return inline.always(firstOf(v128.or(marks, inline.always(notAbove(bytes, LAST_CONTROLS)))));
}

/** Returns the address of the first quote, backslash or control character. */
export function endOfPlainString(start: usize): usize {
  let run = inline.always(stringBytes(start));
  let stop = start + run;
  if (run === 16) {
    for (; run === 16; stop += run) run = inline.always(stringBytes(stop));
  }
  return stop;
}

export function skipSpaces(start: usize): usize {
  if (byteAt(start) > SPACE) return start;
  let at = start;
  while (inline.always(isSpace(byteAt(at)))) at++;
  return at;
}
