// Lists the values of a JSON object as cells. Each function returns where its part of the record ends, or 0 to leave the
// record to `JsonReader`: it is then invalid, is written in a rare way, or has a key that has no node yet.
import {
  BACKSLASH,
  byteAt,
  CLOSE_LIST,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  endOfPlainString,
  LETTER_E,
  OPEN_LIST,
  OPEN_OBJECT,
  QUOTE,
  SPACE,
  skipSpaces,
} from './bytes';
import { addCell, addRewrittenCell, rewrittenEnd, trimEnd, trimStart } from './cells';
import { writeUnescaped } from './json-escapes';
import { findChild, isSpelledAt, Node, noNode } from './nodes';
import { endOfNumber } from './numerals';
import { ACCEPTS_NAN, FOR_HOST, NESTING, NULL_ITEM, REPORTS_LISTS, REPORTS_OBJECTS, UNREAD_VALUE } from './protocol';

/** The first letters of "true", "false", "null" and "NaN", as little-endian words. */
const TRUE_WORD: u32 = 0x65757274;
const FALSE_WORD: u32 = 0x736c6166;
const NULL_WORD: u32 = 0x6c6c756e;
const NAN_WORD: u32 = 0x4e614e;
/** The zero byte after the record ends every number. */
const NO_END: usize = -1;

let recordNumber: u32 = 0;

/** Returns the address of the closing quote. `from` is anywhere in the string but inside an escape. */
function findClosingQuote(from: usize): usize {
  let at = inline.always(endOfPlainString(from));
  while (byteAt(at) === BACKSLASH && byteAt(at + 1) >= SPACE) at = inline.always(endOfPlainString(at + 2));
  return byteAt(at) === QUOTE ? at : 0;
}

function scanEscapedString(node: Node, open: usize, from: usize): usize {
  const close = findClosingQuote(from);
  if (!close) return 0;
  const end = writeUnescaped(open + 1, close, rewrittenEnd);
  if (end) addRewrittenCell(node, end, open);
  else addCell(node, 0, UNREAD_VALUE, open);
  return close + 1;
}

function scanString(node: Node, open: usize): usize {
  const close = inline.always(endOfPlainString(open + 1));
  if (byteAt(close) !== QUOTE) return scanEscapedString(node, open, close);
  const start = inline.always(trimStart(open + 1, close));
  inline.always(addCell(node, start, (inline.always(trimEnd(start, close)) - start) as i32, open));
  return close + 1;
}

/** Scans a number, a boolean or a null. `nullMark` tells the host whether a null is the item of a list. */
function scanBareValue(node: Node, start: usize, nullMark: i32): usize {
  const word = load<u32>(start);
  let end: usize;
  if (word === TRUE_WORD) end = start + 4;
  else if (word === FALSE_WORD) end = byteAt(start + 4) === LETTER_E ? start + 5 : start;
  else end = inline.always(endOfNumber(start, NO_END));
  if (end > start) {
    inline.always(addCell(node, start, (end - start) as i32, start));
    return end;
  }
  const isMissingNumber = (word & 0xffffff) === NAN_WORD && (node.flags & ACCEPTS_NAN) !== 0;
  if (word !== NULL_WORD && !isMissingNumber) return 0;
  if (node.role === FOR_HOST) addCell(node, 0, nullMark, start);
  return start + (isMissingNumber ? 3 : 4);
}

function scanScalar(node: Node, start: usize, nullMark: i32): usize {
  if (byteAt(start) === QUOTE) return inline.always(scanString(node, start));
  return inline.always(scanBareValue(node, start, nullMark));
}

function scanList(node: Node, open: usize, depthLeft: i32): usize {
  if (depthLeft < 0) return 0;
  let at = inline.always(skipSpaces(open + 1));
  while (byteAt(at) !== CLOSE_LIST) {
    if (byteAt(at) === OPEN_OBJECT) at = scanObject(node, at, depthLeft - 1);
    else if (byteAt(at) === OPEN_LIST) at = scanList(node, at, depthLeft - 1);
    else at = inline.always(scanScalar(node, at, NULL_ITEM));
    if (!at) return 0;
    at = inline.always(skipSpaces(at));
    if (byteAt(at) === COMMA) at = inline.always(skipSpaces(at + 1));
    else if (byteAt(at) !== CLOSE_LIST) return 0;
  }
  if (node.flags & REPORTS_LISTS) addCell(node, 0, NESTING, open);
  return at + 1;
}

/** Gives each number of a list to the node of its position. A second list would continue the first, and is rare. */
function scanVector(node: Node, open: usize, depthLeft: i32): usize {
  if (load<u32>(open) === NULL_WORD) return open + 4;
  let position = changetype<Node>(node.positions);
  if (byteAt(open) !== OPEN_LIST || depthLeft < 0 || position.lastRecord === recordNumber) return 0;
  position.lastRecord = recordNumber;
  let at = skipSpaces(open + 1);
  for (; byteAt(at) !== CLOSE_LIST; position = position.next) {
    if (position === noNode()) return 0;
    const end = inline.always(endOfNumber(at, NO_END));
    if (end > at) inline.always(addCell(position, at, (end - at) as i32, at));
    else if (load<u32>(at) !== NULL_WORD) return 0;
    at = inline.always(skipSpaces(end > at ? end : at + 4));
    if (byteAt(at) === COMMA) at = inline.always(skipSpaces(at + 1));
    else if (byteAt(at) !== CLOSE_LIST) return 0;
  }
  if (node.flags & REPORTS_LISTS) addCell(node, 0, NESTING, open);
  return at + 1;
}

/** Looks up the key at `start`. A key's spelling runs from its opening quote to its colon. */
function findKey(parent: Node, start: usize): Node {
  const close = byteAt(start) === QUOTE ? findClosingQuote(start + 1) : 0;
  if (!close) return noNode();
  const colon = skipSpaces(close + 1);
  return byteAt(colon) === COLON ? findChild(parent, start, colon + 1 - start) : noNode();
}

function scanObject(parent: Node, open: usize, depthLeft: i32): usize {
  if (depthLeft < 0) return 0;
  let at = inline.always(skipSpaces(open + 1));
  // This is the address of the field that predicts the next key.
  let prediction = changetype<usize>(parent) + offsetof<Node>('first');
  while (byteAt(at) !== CLOSE_OBJECT) {
    let node = load<Node>(prediction);
    if (!inline.always(isSpelledAt(node, at))) {
      node = findKey(parent, at);
      if (node === noNode()) return 0;
      store<Node>(prediction, node);
    }
    prediction = changetype<usize>(node) + offsetof<Node>('next');
    at += node.spellingLength;
    at = inline.always(skipSpaces(at));
    if (node.positions) at = scanVector(node, at, depthLeft - 1);
    else if (byteAt(at) === OPEN_OBJECT) at = scanObject(node, at, depthLeft - 1);
    else if (byteAt(at) === OPEN_LIST) at = scanList(node, at, depthLeft - 1);
    else at = inline.always(scanScalar(node, at, UNREAD_VALUE));
    if (!at) return 0;
    at = inline.always(skipSpaces(at));
    if (byteAt(at) === COMMA) at = inline.always(skipSpaces(at + 1));
    else if (byteAt(at) !== CLOSE_OBJECT) return 0;
  }
  if (parent.flags & REPORTS_OBJECTS) addCell(parent, 0, NESTING, open);
  return at + 1;
}

export function scanJson(root: Node, start: usize, end: usize, maxDepth: i32): bool {
  let at = inline.always(skipSpaces(start));
  if (byteAt(at) !== OPEN_OBJECT) return false;
  recordNumber++;
  at = scanObject(root, at, maxDepth - 1);
  if (!at) return false;
  at = inline.always(skipSpaces(at));
  // The lines of an array end with commas.
  if (byteAt(at) === COMMA) at = skipSpaces(at + 1);
  return at === end;
}
