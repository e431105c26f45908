// Gives numbers the features that `ValueEncoder` gives them. categories.ts explains the arguments and results.
import { byteAt, COMMA, digitBytes, endOfDigits, isDigit, MINUS, NINE, PLUS, POINT, SPACE, ZERO } from './bytes';
import { addCategory, UNUSUAL } from './categories';
import { rewrittenEnd } from './cells';
import { markForCrosses } from './crosses';
import { addInteger, addNamed, addRaw, clampValue } from './hash';
import { Node } from './nodes';
import { parseNumber } from './numerals';
import {
  AMOUNT,
  DROPS_LEADING_ZEROS,
  HAS_BINS,
  HAS_CODES,
  HAS_DECIMAL_COMMA,
  HAS_STEPS,
  IS_RAW,
  LARGEST_LONE_INTEGER,
  MAGNITUDE,
  MAX_DEVIATIONS,
  STEP,
} from './protocol';

/** `DelimitedReader` takes no longer text for a localised number. */
const MAX_LOCALIZED_BYTES: usize = 40;

function magnitudeBin(value: f64): i32 {
  const bin = reinterpret<i32>(abs(value) as f32) >> 22;
  return value < 0 ? -bin : bin;
}

/** Adds the features of a number's size. The number's features start at `first`, with its code if it has one. */
export function addQuantity(first: usize, from: usize, node: Node, value: f64): usize {
  const flags = node.flags;
  let size = from;
  if (flags & IS_RAW) {
    markForCrosses(node, first, size);
    addRaw(size, node, AMOUNT, clampValue(value));
    return size + 1;
  }
  const isScaled = node.inverseScale !== 0;
  if (flags & HAS_BINS || !isScaled)
    inline.always(addInteger(size++, node, MAGNITUDE, inline.always(magnitudeBin(value)), 1));
  let crossedEnd = size;
  if (isScaled) {
    let deviations = (value - node.center) * node.inverseScale;
    if (abs(deviations) > MAX_DEVIATIONS) deviations = copysign<f64>(MAX_DEVIATIONS, deviations);
    if (flags & HAS_STEPS) inline.always(addInteger(size++, node, STEP, Math.round(2 * deviations) as i32, 1));
    crossedEnd = size;
    if (deviations !== 0) inline.always(addInteger(size++, node, AMOUNT, 0, deviations as f32));
    // Crosses leave out the standard score, unless the number has no other feature.
    if (!(flags & (HAS_BINS | HAS_CODES))) crossedEnd = size;
  }
  inline.always(markForCrosses(node, first, crossedEnd));
  return size;
}

function hasLoneBin(node: Node, integer: f64): bool {
  return bool(u32(abs(integer) <= LARGEST_LONE_INTEGER) & u32((node.flags & HAS_BINS) !== 0));
}

/** Adds the code of a number that has a sign, a point, an exponent, padding or many digits. */
function addRespelledCode(size: usize, node: Node, start: usize, length: usize, value: f64): usize {
  if (trunc(value) !== value || hasLoneBin(node, value)) return size;
  if (byteAt(start) === ZERO && !(node.flags & DROPS_LEADING_ZEROS)) return UNUSUAL;
  return addCategory(size, node, start, length);
}

export function addNumber(first: usize, node: Node, start: usize, length: usize): usize {
  const value = inline.always(parseNumber(start, start + length));
  if (isNaN(value)) return UNUSUAL;
  let size = first;
  if (node.flags & HAS_CODES) {
    const isPadded = u32(byteAt(start) === ZERO) & u32(length > 1);
    if (isPadded | u32(inline.always(digitBytes(start)) < length)) {
      size = addRespelledCode(size, node, start, length, value);
      if (size === UNUSUAL) return UNUSUAL;
    } else {
      // The processor cannot predict which numbers are small, so the code is written even if it is not kept.
      inline.always(addNamed(size, node, start, length, 1));
      size += usize(!inline.always(hasLoneBin(node, value)));
    }
  }
  return inline.always(addQuantity(first, size, node, value));
}

/**
 * Takes a cell of a table that has a known decimal mark. It returns the start of text of the same length in which a
 * number has a decimal point, or UNUSUAL if the cell may have thousands marks.
 */
export function delocalize(node: Node, start: usize, length: usize): usize {
  const end = start + length;
  if (length > MAX_LOCALIZED_BYTES || byteAt(start) > NINE || !isDigit(byteAt(end - 1))) return start;
  const first = start + usize(byteAt(start) === MINUS);
  const at = endOfDigits(first, end);
  const mark = byteAt(at);
  const mayBeMark = mark === POINT || mark === COMMA || mark === SPACE || mark === PLUS || mark > 127;
  if (at === end || !mayBeMark) return start;
  if (at === first || endOfDigits(at + 1, end) < end) return UNUSUAL;
  if (!(node.flags & HAS_DECIMAL_COMMA)) return mark === POINT ? start : UNUSUAL;
  if (mark !== COMMA) return UNUSUAL;
  memory.copy(rewrittenEnd, start, length);
  store<u8>(rewrittenEnd + at - start, POINT);
  return rewrittenEnd;
}
