// Dates and times, as ISO 8601 strings. One that lies outside the years 0 to 9999 is a missing value.
import { FIRST_DAY, LAST_DAY, writeDay } from '../../../../records/formats/assembly/days';
import {
  POINT,
  QUOTE,
  writeByte,
  writeNull,
  writePadded,
  writeUnsigned,
} from '../../../../records/formats/assembly/text';

const COLON: u8 = 58;
const LETTER_T: u8 = 84;
const LETTER_Z: u8 = 90;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/** The fraction of a second gets 0, 3, 6 or 9 digits, as it needs. */
function writeClock(out: usize, nanos: u64): usize {
  const seconds = (nanos / NANOS_PER_SECOND) as u32;
  let at = writePadded(out, seconds / 3600, 2);
  at = writePadded(writeByte(at, COLON), (seconds / 60) % 60, 2);
  at = writePadded(writeByte(at, COLON), seconds % 60, 2);
  let fraction = (nanos - NANOS_PER_SECOND * seconds) as u32;
  if (fraction > 0) at = writeByte(at, POINT);
  for (; fraction > 0; fraction = (fraction % 1_000_000) * 1000) at = writePadded(at, fraction / 1_000_000, 3);
  return at;
}

/** From September 2001 to 2286, epoch milliseconds have 13 digits, and cannot be taken for another unit or a date. */
function hasClearEpoch(day: i64): bool {
  return day >= 11_575 && day <= 115_739;
}

function writeEpoch(out: usize, day: i64, nanos: u64): usize {
  return writeByte(writeUnsigned(writeByte(out, QUOTE), day * 86_400_000 + nanos / 1_000_000), QUOTE);
}

export function writeDate(out: usize, day: i64, prefersEpoch: bool): usize {
  if (prefersEpoch && hasClearEpoch(day)) return writeEpoch(out, day, 0);
  if (day < FIRST_DAY || day > LAST_DAY) return writeNull(out);
  return writeByte(writeDay(writeByte(out, QUOTE), day), QUOTE);
}

export function writeTimeOfDay(out: usize, count: i64, nanosPerUnit: i64): usize {
  if (count < 0 || count > NANOS_PER_DAY / nanosPerUnit) return writeNull(out);
  return writeByte(writeClock(writeByte(out, QUOTE), count * nanosPerUnit), QUOTE);
}

/** Writes the time that is `count` units after the start of a day. */
export function writeTimestamp(out: usize, startDay: i64, count: i64, nanosPerUnit: i64, prefersEpoch: bool): usize {
  const unitsPerDay = NANOS_PER_DAY / nanosPerUnit;
  let days = count / unitsPerDay;
  let rest = count - days * unitsPerDay;
  if (rest < 0) {
    days--;
    rest += unitsPerDay;
  }
  const day = startDay + days;
  if (prefersEpoch && hasClearEpoch(day)) return writeEpoch(out, day, rest * nanosPerUnit);
  if (day < FIRST_DAY || day > LAST_DAY) return writeNull(out);
  const clock = writeByte(writeDay(writeByte(out, QUOTE), day), LETTER_T);
  return writeByte(writeByte(writeClock(clock, rest * nanosPerUnit), LETTER_Z), QUOTE);
}

/** An INT96 holds nanoseconds, and then a Julian day. */
export function writeInt96(out: usize, value: usize, prefersEpoch: bool): usize {
  return writeTimestamp(out, (load<i32>(value, 8) as i64) - JULIAN_DAY_OF_1970, load<i64>(value), 1, prefersEpoch);
}
