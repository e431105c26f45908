// What the scanners of VW, LIBSVM and libffm text share. The features of these formats need no rules of a column, so they
// go straight into the row, and only the words before them become cells. A scanner returns the number of features, or
// UNUSUAL to leave the record to the host.
import { byteAt, digitBytes, endOfDigits, ZERO } from './bytes';
import { addNamed } from './hash';
import { findChild, isSpelledAt, Node } from './nodes';
import { CATEGORY } from './protocol';

function skipLeadingZeros(start: usize, end: usize): usize {
  if (endOfDigits(start, end) < end) return start;
  let at = start;
  while (at + 1 < end && byteAt(at) === ZERO) at++;
  return at;
}

/** A number with leading zeros is the same name as one without. */
export function withoutLeadingZeros(start: usize, end: usize): usize {
  if (byteAt(start) !== ZERO) return start;
  return inline.always(digitBytes(start)) < min<usize>(16, end - start) ? start : skipLeadingZeros(start, end);
}

export function addFeature(size: usize, namespace: Node, start: usize, end: usize, value: f32): usize {
  if (namespace.role !== CATEGORY) return size;
  const first = inline.always(withoutLeadingZeros(start, end));
  inline.always(addNamed(size, namespace, first, end - first, value));
  return size + 1;
}

/** Returns the namespace with this name, and tries the one that followed `previous` last time first. */
export function namespaceAfter(previous: Node, root: Node, start: usize, length: usize): Node {
  const expected = previous.next;
  if (expected.spellingLength === length) {
    if (inline.always(isSpelledAt(expected, start))) return expected;
  }
  const found = findChild(root, start, length);
  previous.next = found;
  return found;
}
