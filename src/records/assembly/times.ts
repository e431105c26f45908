// Gives ISO 8601 and epoch times the features that `ValueEncoder` gives them. Other spellings are left to the host.
import { byteAt, COLON, COMMA, digitBytes, endOfDigits, MINUS, PLUS, POINT, SPACE, ZERO } from './bytes';
import { UNUSUAL } from './categories';
import { markForCrosses } from './crosses';
import { addInteger, addRaw } from './hash';
import { Node } from './nodes';
import { parseNumber } from './numerals';
import { HAS_EPOCH_TIMES, HOUR, IS_RAW, WEEKDAY } from './protocol';

const LETTER_T: u32 = 84;
const LETTER_Z: u32 = 90;
const DATE_BYTES: usize = 10;
/** What a field that is not two digits counts as. It is out of range for all of them. */
const INVALID = 100;
const INVALID_OFFSET = i32.MIN_VALUE;
const DAYS_IN_MONTH = memory.data<u8>([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]);

function twoDigits(at: usize): i32 {
  const tens = byteAt(at) - ZERO;
  const ones = byteAt(at + 1) - ZERO;
  return max(tens, ones) > 9 ? INVALID : ((10 * tens + ones) as i32);
}

function daysInMonth(year: i32, month: i32): i32 {
  const hasLeapDay = month === 2 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return (byteAt(DAYS_IN_MONTH + month) as i32) + i32(hasLeapDay);
}

/** Counting years from March puts the leap day last, and gives the months a regular pattern. */
function daysSince1970(year: i32, month: i32, day: i32): i32 {
  const years = (month > 2 ? year : year - 1) as u32;
  const months = (month > 2 ? month - 3 : month + 9) as u32;
  return ((365 * years + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5) as i32) + day - 719469;
}

/** Returns the minutes by which a zone such as Z, +01, +0100 or +01:00 is ahead of UTC. */
function zoneOffset(at: usize, end: usize): i32 {
  const length = end - at;
  const sign = byteAt(at);
  if (length === 0 || (length === 1 && sign === LETTER_Z)) return 0;
  const hasMinutes = length === 5 || (length === 6 && byteAt(at + 3) === COLON);
  if ((sign !== PLUS && sign !== MINUS) || (length !== 3 && !hasMinutes)) return INVALID_OFFSET;
  const hours = twoDigits(at + 1);
  const minutes = hasMinutes ? twoDigits(end - 2) : 0;
  if (hours === INVALID || minutes === INVALID) return INVALID_OFFSET;
  return sign === PLUS ? 60 * hours + minutes : -60 * hours - minutes;
}

/** Returns the seconds after midnight UTC of a time of day that follows a date, or NaN. */
function parseClock(start: usize, end: usize): f64 {
  const mark = byteAt(start);
  if ((mark !== LETTER_T && mark !== SPACE) || start + 6 > end || byteAt(start + 3) !== COLON) return NaN;
  const hours = inline.always(twoDigits(start + 1));
  const minutes = inline.always(twoDigits(start + 4));
  let seconds = 0;
  let at = start + 6;
  if (at + 3 <= end && byteAt(at) === COLON) {
    seconds = inline.always(twoDigits(at + 1));
    at += 3;
    if (at < end && (byteAt(at) === POINT || byteAt(at) === COMMA)) {
      const stop = inline.always(endOfDigits(at + 1, end));
      if (stop === at + 1) return NaN;
      at = stop;
    }
  }
  const offset = zoneOffset(at, end);
  if (hours > 24 || minutes > 59 || seconds > 60 || offset === INVALID_OFFSET) return NaN;
  return ((hours * 60 + minutes - offset) * 60 + seconds) as f64;
}

/** Returns epoch milliseconds or NaN, for text that starts with four digits and a dash. */
function parseIsoTime(start: usize, end: usize): f64 {
  if (start + DATE_BYTES > end || byteAt(start + 7) !== MINUS) return NaN;
  const year = 100 * inline.always(twoDigits(start)) + inline.always(twoDigits(start + 2));
  const month = inline.always(twoDigits(start + 5));
  const day = inline.always(twoDigits(start + 8));
  if (year < 1000 || month < 1 || month > 12 || day < 1 || day > daysInMonth(year, month)) return NaN;
  const seconds = start + DATE_BYTES === end ? 0 : parseClock(start + DATE_BYTES, end);
  return ((daysSince1970(year, month, day) as f64) * 86400 + seconds) * 1000;
}

/** Returns epoch milliseconds or NaN. The size of the number tells its unit, as in `epochToMilliseconds`. */
function parseEpochTime(node: Node, start: usize, end: usize): f64 {
  const century = twoDigits(start);
  const mayBeCompactDate = century === 19 || century === 20 || century === 99;
  if (mayBeCompactDate && !(node.flags & HAS_EPOCH_TIMES)) return NaN;
  const count = parseNumber(start, end);
  if (count >= 1e8 && count < 1e11) return count * 1000;
  if (count >= 1e11 && count < 1e13) return count;
  if (count >= 1e14 && count < 1e17) return count / 1000;
  return count >= 1e17 && count < 1e20 ? count / 1e6 : NaN;
}

function remainder(value: f64, divisor: i32): i32 {
  const left = (value as i32) % divisor;
  return left < 0 ? left + divisor : left;
}

/** categories.ts explains the arguments and the result. */
export function addTime(size: usize, node: Node, start: usize, end: usize): usize {
  const isWritten = inline.always(digitBytes(start)) === 4 && byteAt(start + 4) === MINUS;
  const time = isWritten ? parseIsoTime(start, end) : parseEpochTime(node, start, end);
  return isNaN(time) ? UNUSUAL : addInstant(size, node, time);
}

/** Adds a time in epoch milliseconds. */
export function addInstant(size: usize, node: Node, time: f64): usize {
  const hour = inline.always(remainder(floor(time / 3600000), 24));
  const weekday = inline.always(remainder(floor(time / 86400000) + 4, 7));
  if (node.flags & IS_RAW) {
    addRaw(size, node, HOUR, hour as f32);
    addRaw(size + 1, node, WEEKDAY, weekday as f32);
  } else {
    inline.always(addInteger(size, node, HOUR, hour, 1));
    inline.always(addInteger(size + 1, node, WEEKDAY, weekday, 1));
    inline.always(markForCrosses(node, size, size + 2));
  }
  return size + 2;
}
