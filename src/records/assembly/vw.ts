// Scans Vowpal Wabbit's text, as `VwReader` reads it. sparse-text.ts explains the result.
import {
  APOSTROPHE,
  BAR,
  byteAt,
  COLON,
  digitBytes,
  equalBytes,
  isDigit,
  isSpace,
  LOWER_CASE,
  MINUS,
  nameBytes,
  OPEN_OBJECT,
  PLUS,
  POINT,
  SPACE,
  ZERO,
} from './bytes';
import { UNUSUAL } from './categories';
import { addCell } from './cells';
import { markForCrosses } from './crosses';
import { addShortNamed, clampValue, TOKEN_BYTES } from './hash';
import { listMarks, markAt, NEXT_MARK } from './marks';
import { Node, noNode, spellingOf } from './nodes';
import { parseNumber } from './numerals';
import { CATEGORY, FOR_HOST } from './protocol';
import { addFeature, namespaceAfter } from './sparse-text';

const LETTER_I: u32 = 105;
const LETTER_N: u32 = 110;
const SPACE_AND_BAR: u16 = 0x7c20;

/** Returns the cursor of the first mark from here on that is no colon, and so ends a word. */
function endOfWord(from: usize): usize {
  if (byteAt(markAt(from)) !== COLON) return from;
  let cursor = from;
  while (byteAt(markAt(cursor)) === COLON) cursor += NEXT_MARK;
  return cursor;
}

/** Whether a feature's value is surely text, as in `city:paris`. "nan", "inf" and "infinity" are not. */
function isText(start: usize, end: usize): bool {
  const first = byteAt(start);
  if (start === end || isDigit(first) || first === MINUS || first === PLUS || first === POINT) return false;
  const letter = first | LOWER_CASE;
  return (letter !== LETTER_N && letter !== LETTER_I) || (end - start !== 3 && end - start !== 8);
}

function precedesBar(stop: usize): bool {
  let at = stop;
  while (byteAt(at) === SPACE) at++;
  return byteAt(at) === BAR;
}

/** Lists the words before the first bar, and returns its address or 0. The root's children are the tag, label and weight. */
function scanLabels(root: Node, start: usize): usize {
  const tag = root.first;
  let node = tag.next;
  let at = start;
  while (true) {
    while (byteAt(at) === SPACE) at++;
    if (byteAt(at) === BAR) return at;
    let next = at;
    while (byteAt(next) > SPACE && byteAt(next) !== BAR) next++;
    // JSON may be an envelope around the text.
    if (next === at || byteAt(at) === OPEN_OBJECT) return 0;
    const hasApostrophe = byteAt(at) === APOSTROPHE;
    // The last word is the tag if it touches the bar or starts with an apostrophe.
    if (byteAt(next) === BAR || (hasApostrophe && precedesBar(next)))
      addCell(tag, at, (next - at) as i32, at + usize(hasApostrophe));
    else if (node === noNode()) return 0;
    else {
      addCell(node, at, (next - at) as i32, at);
      node = node.next;
    }
    at = next;
  }
}

/** Where `scanLoneFeatures` stopped: the bar, and the namespace before it. */
let nextBar: usize = 0;
let lastNamespace: usize = 0;

/**
 * A table is usually written with a namespace for each column, and one short name in each. That would make three marks
 * a feature, so this loop takes such namespaces first. It is exported so that it is not inlined, and fits in the registers.
 */
export function scanLoneFeatures(root: Node, firstBar: usize, from: usize, limit: usize): usize {
  let previous = root;
  let bar = firstBar;
  let size = from;
  for (; size < limit; size++) {
    const namespace = previous.next;
    const nameLength = namespace.spellingLength;
    if (namespace.role !== CATEGORY || namespace.termCount) break;
    if (inline.always(equalBytes(spellingOf(namespace), bar + 1)) < nameLength) break;
    const start = bar + nameLength + 2;
    if (byteAt(start - 1) !== SPACE) break;
    const length = inline.always(nameBytes(start));
    if (length - 1 >= TOKEN_BYTES - 1) break;
    if (load<u16>(start + length) !== SPACE_AND_BAR) break;
    let first = start;
    if (inline.always(digitBytes(start)) >= length) {
      while (byteAt(first) === ZERO && first + 1 < start + length) first++;
    }
    inline.always(addShortNamed(size, namespace, first, start + length - first, 1));
    previous = namespace;
    bar = start + length + 1;
  }
  nextBar = bar;
  lastNamespace = changetype<usize>(previous);
  return size;
}

/** Adds `name:value`, or `name:text`, which VW takes as one feature with the value 1. */
function addValued(size: usize, namespace: Node, start: usize, colon: usize, end: usize, weight: f64): usize {
  const value = weight * inline.always(parseNumber(colon + 1, end));
  if (!isNaN(value))
    return value === 0 ? size : inline.always(addFeature(size, namespace, start, colon, clampValue(value)));
  return isText(colon + 1, end) ? addFeature(size, namespace, start, end, clampValue(weight)) : UNUSUAL;
}

export function scanVw(root: Node, start: usize, end: usize, from: usize, limit: usize): usize {
  const firstBar = scanLabels(root, start);
  if (!firstBar) return UNUSUAL;
  let size = scanLoneFeatures(root, firstBar, from, limit);
  let namespace = changetype<Node>(lastNamespace);
  listMarks(nextBar, end, COLON, BAR, SPACE);
  let cursor: usize = 0;
  // Each turn of either loop starts at the mark `stop`, and moves it past one namespace or one word.
  let stop = markAt(cursor);
  while (byteAt(stop) === BAR) {
    const nameStart = stop + 1;
    cursor += NEXT_MARK;
    stop = markAt(cursor);
    namespace = inline.always(namespaceAfter(namespace, root, nameStart, stop - nameStart));
    if (namespace.role === FOR_HOST) return UNUSUAL;
    let weight: f64 = 1;
    let plainValue: f32 = 1;
    if (byteAt(stop) === COLON) {
      cursor += NEXT_MARK;
      weight = parseNumber(stop + 1, markAt(cursor));
      if (isNaN(weight) || weight === 0) return UNUSUAL;
      plainValue = clampValue(weight);
      stop = markAt(cursor);
    }
    const first = size;
    while (true) {
      if (byteAt(stop) !== SPACE) {
        if (!inline.always(isSpace(byteAt(stop)))) break;
      }
      const at = stop + 1;
      cursor += NEXT_MARK;
      stop = markAt(cursor);
      if (stop === at) {
        if (byteAt(stop) === BAR) break;
        continue;
      }
      if (size === limit) return UNUSUAL;
      if (byteAt(stop) === COLON) {
        cursor = inline.always(endOfWord(cursor + NEXT_MARK));
        size = addValued(size, namespace, at, stop, markAt(cursor), weight);
        if (size === UNUSUAL) return UNUSUAL;
        stop = markAt(cursor);
      } else size = inline.always(addFeature(size, namespace, at, stop, plainValue));
    }
    inline.always(markForCrosses(namespace, first, size));
  }
  return stop === end ? size : UNUSUAL;
}
