// Writes a float as the shortest decimal that reads back as the same float, in Python's notation.
import { placePoint, shiftRight, withoutTrailingZeros } from '../../../../records/formats/assembly/points';
import {
  shortestDigits,
  shortestDigitsOfDouble,
  shortestExponent,
} from '../../../../records/formats/assembly/shortest';
import {
  POINT,
  writeByte,
  writeBytes,
  writeNull,
  writeSign,
  writeSigned,
  writeUnsigned,
} from '../../../../records/formats/assembly/text';

const INFINITY_TEXT = memory.data<u8>([73, 110, 102, 105, 110, 105, 116, 121]);
const LETTER_E: u8 = 101;

/** Writes `digits` × 10^`exponent`. */
function writeDigits(out: usize, digits: u64, exponent: i32): usize {
  const end = writeUnsigned(out, digits);
  const wholeDigits = ((end - out) as i32) + exponent;
  if (wholeDigits > -4 && wholeDigits <= 16) return placePoint(out, end, wholeDigits);
  let stop = withoutTrailingZeros(out, end);
  if (stop > out + 1) {
    shiftRight(out + 1, stop - out - 1, 1);
    store<u8>(out + 1, POINT);
    stop++;
  }
  return writeSigned(writeByte(stop, LETTER_E), wholeDigits - 1);
}

/** Writes an IEEE 754 float of any width. NaN is a missing value. */
export function writeFloat(start: usize, bits: u64, exponentBits: i32, fractionBits: i32): usize {
  const fraction = bits & (((1 as u64) << fractionBits) - 1);
  const maxExponent = (1 << exponentBits) - 1;
  const storedExponent = ((bits >> fractionBits) as i32) & maxExponent;
  if (storedExponent === maxExponent && fraction !== 0) return writeNull(start);
  const out = writeSign(start, bits >> (exponentBits + fractionBits) !== 0);
  if (storedExponent === maxExponent) return writeBytes(out, INFINITY_TEXT, 8);
  const digits = shortestDigits(bits, exponentBits, fractionBits);
  return writeDigits(out, digits, shortestExponent);
}

export function writeDouble(out: usize, value: f64): usize {
  if (!Number.isFinite(value)) return writeFloat(out, reinterpret<u64>(value), 11, 52);
  const digits = inline.always(shortestDigitsOfDouble(value));
  return writeDigits(writeSign(out, reinterpret<i64>(value) < 0), digits, shortestExponent);
}
