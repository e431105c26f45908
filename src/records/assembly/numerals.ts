// Parses decimal numbers with correct rounding, as `parseNumber` in features/numbers.ts does.
import { byteAt, endOfDigits, LETTER_E, LOWER_CASE, MINUS, PLUS, POINT, ZERO } from './bytes';

/** Ten to this power is exact as a double. */
export const MAX_EXPONENT = 22;
/** This many digits fit in 64 bits. */
const MAX_DIGITS: usize = 19;
const LARGEST_EXACT: u64 = 1 << 53;
const HIDDEN_BIT: u64 = 1 << 52;

const POWERS_OF_TEN = memory.data<f64>([
  1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
  1e21, 1e22,
]);
const WHOLE_POWERS_OF_TEN = memory.data<u64>([1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000]);

export function powerOfTen(exponent: i32): f64 {
  return load<f64>((exponent as usize) << 3, POWERS_OF_TEN);
}

/** Loads one to eight bytes into the top of a word, with each digit turned into its value. */
function loadDigits(start: usize, count: usize): u64 {
  return (load<u64>(start) ^ 0x3030303030303030) << ((64 - (count << 3)) as u64);
}

/** Each step joins neighbouring groups: of one digit, of two, and of four. */
function joinDigits(digits: u64): u64 {
  const pairs = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
  const fours = ((pairs * (1 + (100 << 16))) >> 16) & 0x0000ffff0000ffff;
  return (fours * (1 + ((10000 as u64) << 32))) >> 32;
}

function appendEight(before: u64, start: usize, count: usize): u64 {
  return before * load<u64>(count << 3, WHOLE_POWERS_OF_TEN) + inline.always(joinDigits(loadDigits(start, count)));
}

/** There must be at least one digit. */
function appendDigits(before: u64, start: usize, end: usize): u64 {
  let number = before;
  let at = start;
  if (end - at > 8) {
    for (; end - at > 8; at += 8) number = inline.always(appendEight(number, at, 8));
  }
  return inline.always(appendEight(number, at, end - at));
}

/**
 * Divides a number of more than 53 bits by a power of ten, as programs that write all 17 digits of a double require.
 * A floating-point division is at most one unit off, and the exact remainder tells in which direction. That remainder
 * is small, so it does not matter that the products overflow. The result is NaN in the rare cases that need more care.
 */
function divideLong(digits: u64, exponent: i32): f64 {
  // Ten is five times two, and dividing by a power of two is exact.
  const twos = ((1 as u64) << (exponent as u64)) as f64;
  const fives = powerOfTen(exponent) / twos;
  const bits = reinterpret<u64>((digits as f64) / fives);
  const significand = (bits & (HIDDEN_BIT - 1)) | HIDDEN_BIT;
  if (significand === HIDDEN_BIT) return NaN;
  const shift = ((bits >> 52) as i64) - 1075;
  const divisor = (fives as i64) << max<i64>(shift, 0);
  const remainder = ((digits as i64) << max<i64>(-shift, 0)) - (significand as i64) * divisor;
  const correction = i64(2 * remainder > divisor) - i64(2 * remainder < -divisor);
  if (2 * abs(remainder - correction * divisor) >= divisor) return NaN;
  return reinterpret<f64>(bits + correction) / twos;
}

/** Returns the end of an exponent whose "e" is at `at`, or `at` if no digits follow. */
function endOfExponent(at: usize, end: usize): usize {
  const sign = byteAt(at + 1);
  const first = at + 1 + usize(sign === MINUS || sign === PLUS);
  const stop = endOfDigits(first, end);
  return stop > first ? stop : at;
}

function hasExponentAt(at: usize, end: usize): bool {
  return (byteAt(at) | LOWER_CASE) === LETTER_E && at < end;
}

/** Returns the end of the number at `start`, or `start` if there is none. */
export function endOfNumber(start: usize, end: usize): usize {
  const sign = byteAt(start);
  const first = start + usize(sign === MINUS) + usize(sign === PLUS);
  let at = inline.always(endOfDigits(first, end));
  if (byteAt(at) === POINT && at < end) {
    const point = at;
    at = inline.always(endOfDigits(point + 1, end));
    if (point === first && at === point + 1) return start;
  }
  if (at <= first) return start;
  return inline.always(hasExponentAt(at, end)) ? endOfExponent(at, end) : at;
}

/** Returns the exponent that runs from the "e" at `at` to `end`, or one that is out of range. */
function exponentOf(at: usize, end: usize): i32 {
  const sign = byteAt(at + 1);
  const first = at + 1 + usize(sign === MINUS || sign === PLUS);
  if (!hasExponentAt(at, end) || endOfExponent(at, end) !== end || end > first + 3) return 1000;
  const written = appendDigits(0, first, end) as i32;
  return sign === MINUS ? -written : written;
}

function hasFewSignificantDigits(first: usize, end: usize): bool {
  let at = first;
  while (at < end && (byteAt(at) === ZERO || byteAt(at) === POINT)) at++;
  return end - at <= MAX_DIGITS && end - first <= (MAX_EXPONENT as usize);
}

/** Parses a number of any length, without its sign. */
function parseLong(first: usize, end: usize): f64 {
  const point = inline.always(endOfDigits(first, end));
  const stop = point < end && byteAt(point) === POINT ? inline.always(endOfDigits(point + 1, end)) : point;
  const decimals = stop > point ? ((stop - point - 1) as i32) : 0;
  if (point <= first && !decimals) return NaN;
  if (stop - first > MAX_DIGITS && !hasFewSignificantDigits(first, stop)) return NaN;
  let digits: u64 = point > first ? inline.always(appendDigits(0, first, point)) : 0;
  if (decimals) digits = inline.always(appendDigits(digits, point + 1, stop));
  const exponent = stop === end ? -decimals : exponentOf(stop, end) - decimals;
  if (abs(exponent) > MAX_EXPONENT) return NaN;
  if (exponent === 0) return digits as f64;
  if (digits > LARGEST_EXACT) return exponent < 0 ? divideLong(digits, -exponent) : NaN;
  // One operation on two exact doubles rounds correctly (Clinger's fast path).
  return exponent < 0 ? (digits as i64 as f64) / powerOfTen(-exponent) : (digits as i64 as f64) * powerOfTen(exponent);
}

/** Most numbers have at most eight bytes, of which one may be a point. They are parsed within one word. */
function parseUnsigned(start: usize, end: usize): f64 {
  const length = end - start;
  if (length - 1 >= 8) return parseLong(start, end);
  const digits = inline.always(loadDigits(start, length));
  const others = ((digits + 0x7676767676767676) | digits) & 0x8080808080808080;
  if (!others) return inline.always(joinDigits(digits)) as i32 as f64;
  const decimals = (clz(others) >> 3) as usize;
  if (others & (others - 1) || byteAt(end - 1 - decimals) !== POINT || length === 1) return parseLong(start, end);
  // The digits before the point move up by one byte, over it.
  const whole = digits & ((others >> 7) - 1);
  const fraction = digits & (0 - (others << 1));
  return (inline.always(joinDigits((whole << 8) | fraction)) as i32 as f64) / powerOfTen(decimals as i32);
}

/** Returns NaN for text that is no number, and for the rarest spellings of one. */
export function parseNumber(start: usize, end: usize): f64 {
  if (byteAt(start) > MINUS) return inline.always(parseUnsigned(start, end));
  if (byteAt(start) === MINUS) return -parseUnsigned(start + 1, end);
  return byteAt(start) === PLUS ? parseUnsigned(start + 1, end) : NaN;
}
