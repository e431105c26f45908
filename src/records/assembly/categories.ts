// Gives categories and words the features that `ValueEncoder` gives them.
//
// Each function that adds a value takes the number of features so far, and returns the new number. It returns UNUSUAL,
// and has added nothing, if the value is of a kind that it leaves to the host.
import {
  byteAt,
  digitBytes,
  endOfDigits,
  isDigit,
  LETTER_E,
  LOWER_CASE,
  MINUS,
  numeralBytes,
  POINT,
  ZERO,
} from './bytes';
import { addNamed } from './hash';
import { respelled } from './memory';
import { Node } from './nodes';
import { endOfNumber } from './numerals';
import { DROPS_LEADING_ZEROS, DROPS_TRAILING_ZEROS } from './protocol';
import { skipAscii } from './unicode';

export const UNUSUAL: usize = -1;

/** `plainSpelling` leaves a longer number as it is. */
const MAX_NUMERAL_BYTES: usize = 64;

function addName(size: usize, node: Node, start: usize, end: usize): usize {
  inline.always(addNamed(size, node, start, end - start, 1));
  return size + 1;
}

/** A hexadecimal id such as 123456e2 is also a number, whose name is 12345600. */
function addWithExponent(size: usize, node: Node, start: usize, mark: usize, end: usize): usize {
  if (end - mark > 3 || !isDigit(byteAt(mark + 1))) return UNUSUAL;
  let zeros = byteAt(end - 1) - ZERO;
  if (end - mark === 3) zeros += 10 * (byteAt(mark + 1) - ZERO);
  memory.copy(respelled, start, mark - start);
  memory.fill(respelled + mark - start, ZERO as u8, zeros);
  return addName(size, node, respelled, respelled + mark - start + zeros);
}

/** Whether a fraction is that of a version such as 4.10, which is not 4.1. */
function endsVersion(point: usize, end: usize): bool {
  return end - point - 3 < 2 && byteAt(point + 1) !== ZERO && byteAt(end - 1) === ZERO;
}

/** Adds a category that may be a number. All spellings of a number have one name, as in `categoryName`. */
function addNumeral(size: usize, node: Node, start: usize, end: usize): usize {
  if (endOfNumber(start, end) !== end) return addName(size, node, start, end);
  const isNegative = byteAt(start) === MINUS;
  let first = start + usize(isNegative);
  const point = endOfDigits(first, end);
  if (point === first || end - start > MAX_NUMERAL_BYTES) return UNUSUAL;
  const isPadded = byteAt(first) === ZERO && point - first > 1;
  if (point < end && (byteAt(point) | LOWER_CASE) === LETTER_E) {
    if (isPadded) return addName(size, node, start, end);
    return byteAt(first) === ZERO ? UNUSUAL : addWithExponent(size, node, start, point, end);
  }
  let stop = end;
  if (point < end) {
    if (endOfDigits(point + 1, end) < end) return UNUSUAL;
    while (byteAt(stop - 1) === ZERO) stop--;
    if (byteAt(stop - 1) === POINT) stop--;
  }
  if (isPadded) {
    if (isNegative || stop > point || !(node.flags & DROPS_LEADING_ZEROS)) return addName(size, node, start, end);
    while (byteAt(first) === ZERO && first + 1 < point) first++;
    return addName(size, node, first, point);
  }
  if (isNegative) return stop === first + 1 && byteAt(first) === ZERO ? UNUSUAL : addName(size, node, start, stop);
  const isVersion = !(node.flags & DROPS_TRAILING_ZEROS) && endsVersion(point, end);
  return addName(size, node, start, isVersion ? end : stop);
}

/** The caller has ruled out missing values, "true" and "false". */
export function addCategory(size: usize, node: Node, start: usize, length: usize): usize {
  // Few ids pass this test, whether they start with a digit or not, so the processor predicts it.
  if (inline.always(numeralBytes(start)) >= min<usize>(length, 16)) {
    if (inline.always(digitBytes(start)) < length) return addNumeral(size, node, start, start + length);
    if (byteAt(start) === ZERO) return addNumeral(size, node, start, start + length);
  }
  inline.always(addNamed(size, node, start, length, 1));
  return size + 1;
}

function isLetterOrDigit(byte: u32): bool {
  return (byte | LOWER_CASE) - 97 < 26 || isDigit(byte);
}

/** Adds each word of ASCII text, in lower case. */
export function addWords(from: usize, node: Node, start: usize, end: usize): usize {
  if (skipAscii(start, end) < end) return UNUSUAL;
  let size = from;
  for (let at = start; at < end; at++) {
    let stop = respelled;
    for (; at < end && inline.always(isLetterOrDigit(byteAt(at))); at++) store<u8>(stop++, byteAt(at) | LOWER_CASE);
    if (stop > respelled) size = addName(size, node, respelled, stop);
  }
  return size;
}
