// Writes values exactly as ../../formats/json-text.ts does. formats/assembly/text.ts explains the arguments.
import { COLON, LETTER_E, PLUS } from '../../assembly/bytes';
import { MAX_EXPONENT, powerOfTen } from '../../assembly/numerals';
import { writeDay } from '../../formats/assembly/days';
import { placePoint, shiftRight, withoutTrailingZeros } from '../../formats/assembly/points';
import { shortestDigitsOfDouble, shortestExponent } from '../../formats/assembly/shortest';
import { POINT, writeByte, writePadded, writeSign, writeSigned, writeUnsigned } from '../../formats/assembly/text';

export const MILLISECONDS_PER_DAY: i64 = 86_400_000;
const LETTER_T: u8 = 84;
const LETTER_Z: u8 = 90;
const EQUALS: u8 = 61;

/** Writes a finite number as JavaScript does: 3, 0.000001, 1e-7 and 1e+21. */
export function writeNumber(start: usize, value: f64): usize {
  const out = writeSign(start, value < 0);
  const end = writeUnsigned(out, shortestDigitsOfDouble(value));
  const wholeDigits = ((end - out) as i32) + shortestExponent;
  // `placePoint` ends a whole number with ".0".
  if (wholeDigits > -6 && wholeDigits <= 21)
    return placePoint(out, end, wholeDigits) - 2 * usize(trunc(value) === value);
  let stop = withoutTrailingZeros(out, end);
  if (stop > out + 1) {
    shiftRight(out + 1, stop - out - 1, 1);
    store<u8>(out + 1, POINT);
    stop++;
  }
  stop = writeByte(stop, LETTER_E);
  if (wholeDigits > 0) stop = writeByte(stop, PLUS);
  return writeSigned(stop, wholeDigits - 1);
}

function timesPowerOfTen(value: f64, exponent: i32): f64 {
  return exponent < 0 ? value / powerOfTen(-exponent) : value * powerOfTen(exponent);
}

/**
 * Does what `shortFloat` does: it rounds to six digits, and then to more, until that gives the same float. The result is
 * infinite if the float is too large, too small or too near a tie for doubles to round it exactly.
 */
export function shortenFloat(value: f32): f64 {
  if (value === 0 || !Number.isFinite(value)) return value;
  const magnitude = abs(value) as f64;
  // Multiplying by 1233 / 4096 turns a power of two into a power of ten, or one less.
  let exponent = 5 - (((((reinterpret<u32>(abs(value)) >> 23) as i32) - 127) * 1233) >> 12);
  if (exponent <= -MAX_EXPONENT || exponent + 3 > MAX_EXPONENT) return Infinity;
  if (timesPowerOfTen(magnitude, exponent) >= 1e6) exponent--;
  const areTiesExact = magnitude >= 1e-4 && magnitude < 1e15;
  for (const last = exponent + 3; exponent <= last; exponent++) {
    const scaled = timesPowerOfTen(magnitude, exponent);
    const fraction = scaled - floor(scaled);
    if (!areTiesExact && abs(fraction - 0.5) < 1e-6) break;
    const short = timesPowerOfTen(floor(scaled) + f64(fraction >= 0.5), -exponent);
    if ((short as f32) === abs(value)) return copysign<f64>(short, value);
  }
  return Infinity;
}

/** Writes epoch milliseconds of the years 0 to 9999 as `Date` does, without quotes. */
export function writeInstant(out: usize, time: i64): usize {
  const day = time / MILLISECONDS_PER_DAY - i64(time % MILLISECONDS_PER_DAY < 0);
  const milliseconds = (time - day * MILLISECONDS_PER_DAY) as u32;
  let at = writePadded(writeByte(writeDay(out, day), LETTER_T), milliseconds / 3_600_000, 2);
  at = writePadded(writeByte(at, COLON), (milliseconds / 60_000) % 60, 2);
  at = writePadded(writeByte(at, COLON), (milliseconds / 1000) % 60, 2);
  return writeByte(writePadded(writeByte(at, POINT), milliseconds % 1000, 3), LETTER_Z);
}

/** The alphabet is A to Z, a to z, 0 to 9, plus and slash. */
function base64Digit(bits: u32): u32 {
  if (bits < 52) return bits + (bits < 26 ? 65 : 71);
  if (bits < 62) return bits - 4;
  return bits === 62 ? 43 : 47;
}

export function writeBase64(start: usize, bytes: usize, length: usize): usize {
  let out = start;
  for (let done: usize = 0; done < length; done += 3) {
    const count = min<usize>(length - done, 3) as u32;
    const group = bswap<u32>(load<u32>(bytes + done)) & ~((-1 as u32) >> (8 * count));
    for (let digit: u32 = 0; digit < 4; digit++)
      out = writeByte(out, digit > count ? EQUALS : base64Digit((group >> (26 - 6 * digit)) & 63));
  }
  return out;
}
