// Numbers with a fraction. They are written as Python writes them: 12.5, 3.0 and 0.001.
import { placePoint } from '../../../../records/formats/assembly/points';
import { writePadded, writeSign, writeUnsigned } from '../../../../records/formats/assembly/text';

function scaleDigits(start: usize, end: usize, scale: i32): usize {
  return scale === 0 ? end : placePoint(start, end, ((end - start) as i32) - scale);
}

export function writeDecimal(out: usize, unscaled: i64, scale: i32): usize {
  const start = writeSign(out, unscaled < 0);
  return scaleDigits(start, writeUnsigned(start, abs(unscaled) as u64), scale);
}

const MAX_DECIMAL_BYTES: usize = 32;
/** The big-endian magnitude of the decimal that is being written. */
const MAGNITUDE = memory.data(MAX_DECIMAL_BYTES as i32);

/** Writes the magnitude's bytes from `first` up to `end`. Long division takes off the last eight digits at a time. */
function writeMagnitude(out: usize, first: usize, end: usize): usize {
  let start = first;
  while (start < end && load<u8>(start) === 0) start++;
  let rest: u64 = 0;
  if (end - start <= 8) {
    for (let at = start; at < end; at++) rest = (rest << 8) | load<u8>(at);
    return writeUnsigned(out, rest);
  }
  for (let at = start; at < end; at++) {
    rest = (rest << 8) | load<u8>(at);
    store<u8>(at, (rest / 100_000_000) as u8);
    rest %= 100_000_000;
  }
  return writePadded(writeMagnitude(out, start, end), rest, 8);
}

/** Writes a decimal that is stored in big-endian two's complement. It returns 0 if that is empty or too long. */
export function writeLongDecimal(out: usize, bytes: usize, length: usize, scale: i32): usize {
  if (length === 0 || length > MAX_DECIMAL_BYTES) return 0;
  const isNegative = load<i8>(bytes) < 0;
  const inversion: u32 = isNegative ? 255 : 0;
  let carry = u32(isNegative);
  for (let left = length; left > 0; left--) {
    carry += load<u8>(bytes + left - 1) ^ inversion;
    store<u8>(MAGNITUDE + left - 1, carry as u8);
    carry >>= 8;
  }
  const start = writeSign(out, isNegative);
  return scaleDigits(start, writeMagnitude(start, MAGNITUDE, MAGNITUDE + length), scale);
}
