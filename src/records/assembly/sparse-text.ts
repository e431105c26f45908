// Scans VW, LIBSVM and libffm text. Their features need no rules of a column, so they go straight into the row. Only the
// words before them become cells. A scanner returns the number of features, or UNUSUAL to leave the record to the host.
import {
  APOSTROPHE,
  BAR,
  byteAt,
  COLON,
  digitBytes,
  endOfDigits,
  endOfName,
  HASH,
  isDigit,
  LOWER_CASE,
  MINUS,
  OPEN_OBJECT,
  PLUS,
  POINT,
  SPACE,
  skipSpaces,
  ZERO,
} from './bytes';
import { UNUSUAL } from './categories';
import { addCell } from './cells';
import { markForCrosses } from './crosses';
import { addNamed, clampValue } from './hash';
import { findChild, isSpelledAt, type Node, noNode } from './nodes';
import { numberEnd, readNumber } from './numerals';
import { CATEGORY, FOR_HOST } from './protocol';

const LETTER_I: u32 = 105;
const LETTER_N: u32 = 110;
/** "qid:" as a little-endian word. */
const QUERY_WORD: u32 = 0x3a646971;

/** A number with leading zeros is the same name as one without. */
function withoutLeadingZeros(start: usize, end: usize): usize {
  if (inline.always(digitBytes(start)) < min<usize>(16, end - start)) return start;
  if (byteAt(start) !== ZERO) return start;
  if (endOfDigits(start, end) < end) return start;
  let at = start;
  while (at + 1 < end && byteAt(at) === ZERO) at++;
  return at;
}

function addFeature(size: usize, namespace: Node, start: usize, end: usize, value: f64): usize {
  if (value === 0) return size;
  if (namespace.role !== CATEGORY) return size;
  inline.always(addNamed(size, namespace, start, end - start, inline.always(clampValue(value))));
  return size + 1;
}

/** Returns the address of the first bar, space or control character. */
function endOfWord(start: usize): usize {
  let at = inline.always(endOfName(start));
  while (byteAt(at) === COLON) at = inline.always(endOfName(at + 1));
  return at;
}

function endsWord(at: usize): bool {
  return byteAt(at) <= SPACE || byteAt(at) === BAR;
}

/** Whether a feature's value is surely text, as in `city:paris`. "nan", "inf" and "infinity" are not. */
function isText(start: usize, end: usize): bool {
  const first = byteAt(start);
  if (start === end || isDigit(first) || first === MINUS || first === PLUS || first === POINT) return false;
  const letter = first | LOWER_CASE;
  return (letter !== LETTER_N && letter !== LETTER_I) || (end - start !== 3 && end - start !== 8);
}

/** Returns the namespace with this name, and tries the one that followed `previous` last time first. */
function namespaceAfter(previous: Node, root: Node, start: usize, length: usize): Node {
  const expected = previous.next;
  if (expected.spellingLength === length) {
    if (inline.always(isSpelledAt(expected, start))) return expected;
  }
  const found = findChild(root, start, length);
  previous.next = found;
  return found;
}

/** Lists the words before the first bar, and returns its address or 0. The root's children are their nodes. */
function scanVwLabels(root: Node, start: usize): usize {
  const tag = root.first;
  let node = tag.next;
  let at = start;
  while (true) {
    while (byteAt(at) === SPACE) at++;
    if (byteAt(at) === BAR) return at;
    const stop = endOfWord(at);
    // JSON may be an envelope around the text.
    if (stop === at || byteAt(at) === OPEN_OBJECT) return 0;
    let next = stop;
    while (byteAt(next) === SPACE) next++;
    const hasApostrophe = byteAt(at) === APOSTROPHE;
    // The last word is the tag if it touches the bar or starts with an apostrophe.
    if (byteAt(next) === BAR && (next === stop || hasApostrophe)) {
      addCell(tag, at, (stop - at) as i32, at + usize(hasApostrophe));
      return next;
    }
    if (node === noNode()) return 0;
    inline.always(addCell(node, at, (stop - at) as i32, at));
    at = next;
    node = node.next;
  }
}

export function scanVw(root: Node, start: usize, end: usize, from: usize, limit: usize): usize {
  let at = scanVwLabels(root, start);
  if (!at) return UNUSUAL;
  let size = from;
  for (let namespace = root; at < end; ) {
    let stop = inline.always(endOfName(at + 1));
    namespace = inline.always(namespaceAfter(namespace, root, at + 1, stop - at - 1));
    if (namespace.role === FOR_HOST) return UNUSUAL;
    let weight: f64 = 1;
    if (byteAt(stop) === COLON) {
      weight = readNumber(stop + 1, end);
      stop = numberEnd;
      if (isNaN(weight) || !endsWord(stop)) return UNUSUAL;
    }
    const first = size;
    while (true) {
      if (byteAt(stop) === SPACE) stop++;
      at = inline.always(skipSpaces(stop));
      if (byteAt(at) === BAR) break;
      if (at === end) break;
      stop = inline.always(endOfName(at));
      if (stop === at) return UNUSUAL;
      if (size === limit) return UNUSUAL;
      let nameEnd = stop;
      let value = weight;
      if (byteAt(stop) === COLON) {
        value *= readNumber(stop + 1, end);
        stop = numberEnd;
        if (isNaN(value) || !inline.always(endsWord(stop))) {
          // VW takes `name:text` as one feature with the value 1.
          stop = endOfWord(nameEnd);
          if (!isText(nameEnd + 1, stop)) return UNUSUAL;
          nameEnd = stop;
          value = weight;
        }
      }
      size = inline.always(
        addFeature(size, namespace, inline.always(withoutLeadingZeros(at, nameEnd)), nameEnd, value),
      );
    }
    inline.always(markForCrosses(namespace, first, size));
  }
  return size;
}

/** Lists the label, if the record has one, and returns where the features start. The root's child is its node. */
function scanLibsvmLabel(root: Node, start: usize): usize {
  const stop = endOfName(start);
  if (byteAt(stop) === COLON) return start;
  for (let at = start; at < stop; at++) if (byteAt(at) === HASH) return 0;
  if (stop === start) return 0;
  addCell(root.first, start, (stop - start) as i32, start);
  return stop;
}

/** With `hasFields`, it reads libffm's `field:index:value`. Otherwise all features are in the namespace without a name. */
export function scanLibsvm(root: Node, start: usize, end: usize, from: usize, limit: usize, hasFields: bool): usize {
  let stop = scanLibsvmLabel(root, skipSpaces(start));
  if (!stop) return UNUSUAL;
  let namespace = hasFields ? root : namespaceAfter(root, root, start, 0);
  let size = from;
  while (true) {
    if (byteAt(stop) === SPACE) stop++;
    let at = inline.always(skipSpaces(stop));
    if (at === end || byteAt(at) === HASH) return size;
    if (load<u32>(at) === QUERY_WORD) {
      stop = endOfDigits(at + 4, end);
      if (byteAt(stop) > SPACE) return UNUSUAL;
      continue;
    }
    let colon = inline.always(endOfDigits(at, end));
    if (hasFields) {
      if (colon === at || byteAt(colon) !== COLON) return UNUSUAL;
      const field = withoutLeadingZeros(at, colon);
      namespace = namespaceAfter(namespace, root, field, colon - field);
      at = colon + 1;
      colon = inline.always(endOfDigits(at, end));
    }
    if (colon === at) return UNUSUAL;
    if (byteAt(colon) !== COLON) return UNUSUAL;
    if (namespace.role === FOR_HOST) return UNUSUAL;
    if (size === limit) return UNUSUAL;
    const value = inline.always(readNumber(colon + 1, end));
    stop = numberEnd;
    if (isNaN(value)) return UNUSUAL;
    if (byteAt(stop) > SPACE) return UNUSUAL;
    if (byteAt(at) === ZERO) at = withoutLeadingZeros(at, colon);
    const first = size;
    size = inline.always(addFeature(size, namespace, at, colon, value));
    inline.always(markForCrosses(namespace, first, size));
  }
}
