// A walk puts a record's values in one of two outputs. One is the JSON that the host's decoders would write. The other
// is the cells that ../../assembly/json.ts would list for that JSON, which saves writing and scanning it. Each function
// takes the node that the value belongs to, which only cells use.
import { byteAt, CLOSE_LIST, CLOSE_OBJECT, COMMA, OPEN_LIST, OPEN_OBJECT, SPACE } from '../../assembly/bytes';
import { addCell, clearCells, trimEnd, trimStart } from '../../assembly/cells';
import { findChild, generation, Node, noNode } from '../../assembly/nodes';
import { DECODED, FOR_HOST, MAY_OPEN_ENVELOPE, STABLE, STABLE_SPACE } from '../../assembly/protocol';
import { isStableText } from '../../assembly/unicode';
import { MAX_ESCAPE_BYTES, writeByte, writeBytes, writeNull, writeString } from '../../formats/assembly/text';
import { ascend, descend, giveUp, spend } from './cursor';
import { Step } from './step';

/** No number, time or run of closing brackets is longer than this. */
const SPARE_BYTES: usize = 256;

export let isJson = false;
/** The end of the JSON, or of the text that cells refer to. In JSON, each value is followed by a comma at first. */
export let out: usize = 0;
let outLimit: usize = 0;
let root: usize = 0;
/** The upper half of a step's `nodeScope`. It is never 0, and JSON has no parents, so JSON matches no step. */
let generationBits: u64 = 0;
let isFirstKey = false;
let isInList = false;
/** It counts down, and so stays apart from the numbers with which json.ts marks vectors. */
let recordNumber: u32 = 0;

/** `rootNode` is 0 for JSON. */
export function startOutput(rootNode: Node, start: usize, end: usize): void {
  root = changetype<usize>(rootNode);
  isJson = root === 0;
  clearCells();
  out = start;
  outLimit = end - SPARE_BYTES;
  generationBits = ((generation + 1) as u64) << 32;
  isFirstKey = true;
  recordNumber--;
}

/** Returns whether this many bytes may be written, besides a short value. If not, the walk gives up. */
export function hasRoom(bytes: usize): bool {
  if (out + bytes <= outLimit) return true;
  giveUp();
  return false;
}

/** Only the root and the positions of a vector have no parent. They take no text. */
export function needKey(node: Node): void {
  if (isJson) return;
  if (!changetype<usize>(node.parent)) giveUp();
}

/** Finishes a value that has been written at `out`. */
export function putWritten(node: Node, end: usize): void {
  const start = out;
  if (isJson) out = inline.always(writeByte(end, COMMA));
  else {
    inline.always(addCell(node, start, (end - start) as i32, start));
    out = end;
  }
}

export function putDecoded(node: Node, value: f64): void {
  store<f64>(out, value);
  inline.always(addCell(node, out, DECODED, out));
  out += 8;
}

/** Puts a number or a boolean that is spelled already. */
export function putBare(node: Node, text: usize, length: usize): void {
  inline.always(needKey(node));
  if (hasRoom(length)) putWritten(node, inline.always(writeBytes(out, text, length)));
}

export function putNull(node: Node): void {
  if (isJson) {
    if (hasRoom(0)) putWritten(node, writeNull(out));
    return;
  }
  // The host creates a key's column at its first null, and counts the nulls in a list.
  if (node.role === FOR_HOST && (isInList || !(node.high | node.low))) giveUp();
}

/** The host trims Unicode's spaces only from a string that has escapes in JSON. */
function keepsItsSpaces(start: usize, length: usize): bool {
  if (!isStableText(start, start + length, STABLE_SPACE) || !hasRoom(length * MAX_ESCAPE_BYTES)) return false;
  return writeString(out, start, length) === out + length + 2;
}

function listUnusualString(node: Node, start: usize, length: usize): void {
  if (!spend(length >> 4)) return;
  const first = trimStart(start, start + length);
  const last = trimEnd(first, start + length);
  const hasControlAtEdge = last > first && (byteAt(first) < SPACE || byteAt(last - 1) < SPACE);
  if (hasControlAtEdge || !(isStableText(first, last, STABLE) || keepsItsSpaces(start, length))) giveUp();
  addCell(node, first, (last - first) as i32, first);
}

export function putString(node: Node, start: usize, length: usize): void {
  if (isJson) {
    if (hasRoom(length * MAX_ESCAPE_BYTES)) out = writeByte(writeString(out, start, length), COMMA);
    return;
  }
  inline.always(needKey(node));
  // Most strings are ASCII, and have at most 32 bytes and no padding.
  const beyondAscii = i8x16.bitmask(v128.load(start)) | (i8x16.bitmask(v128.load(start, 16)) << 16);
  const isPlain =
    u32(length <= (ctz(beyondAscii) as usize)) & u32(min(byteAt(start), byteAt(start + length - 1)) > SPACE);
  if (isPlain) inline.always(addCell(node, start, length as i32, start));
  else listUnusualString(node, start, length);
}

/** Puts a key that is spelled with its quotes and colon, and returns its node. */
export function putKey(parent: Node, spelling: usize, length: usize): Node {
  if (isJson) {
    if (hasRoom(length)) out = inline.always(writeBytes(out, spelling, length));
    return parent;
  }
  const node = findChild(parent, spelling, length);
  if (!spend(length >> 4) || node === noNode()) giveUp();
  return inline.always(enterKey(node));
}

function enterKey(node: Node): Node {
  if (isFirstKey) {
    if (node.flags & MAY_OPEN_ENVELOPE) giveUp();
    isFirstKey = false;
  }
  isInList = false;
  return node;
}

/** Puts the key of a field, and returns its node. */
export function putKeyOf(parent: Node, field: Step): Node {
  const scope = generationBits | (changetype<usize>(parent) as u64);
  const known = field.node;
  if (field.nodeScope === scope) return inline.always(enterKey(known));
  const node = putKey(parent, field.key, field.keyLength);
  if (!isJson && node !== noNode()) {
    field.node = node;
    field.nodeScope = scope;
  }
  return node;
}

function close(bracket: u32): void {
  ascend();
  if (!isJson || !hasRoom(0)) return;
  out = writeByte(writeByte(out - usize(byteAt(out - 1) === COMMA), bracket), COMMA);
}

export function openObject(node: Node): void {
  descend();
  if (isJson) {
    if (hasRoom(0)) out = writeByte(out, OPEN_OBJECT);
  } else if (changetype<usize>(node) !== root) inline.always(needKey(node));
}

export function closeObject(): void {
  inline.always(close(CLOSE_OBJECT));
}

/** Returns the node of the first item. A second list for a vector would continue the first, and is rare. */
export function openList(node: Node): Node {
  descend();
  if (isJson) {
    if (hasRoom(0)) out = writeByte(out, OPEN_LIST);
    return node;
  }
  inline.always(needKey(node));
  isInList = true;
  if (!node.positions) return node;
  const position = changetype<Node>(node.positions);
  if (position.lastRecord === recordNumber) giveUp();
  position.lastRecord = recordNumber;
  return position;
}

/** Returns the node of the item after this one. Past a vector's known positions, that is `noNode()`, which takes none. */
export function nextItem(list: Node, item: Node): Node {
  isInList = true;
  return item === list || item === noNode() ? item : item.next;
}

export function closeList(): void {
  inline.always(close(CLOSE_LIST));
}
