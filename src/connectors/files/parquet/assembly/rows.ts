// Assembles rows of JSON from the cells and levels of their columns.

import { QUOTE, writeByte, writeBytes } from '../../../../records/formats/assembly/text';
import { firstByteOf, IS_LONG, LONG_LENGTH, NULL_CELL, SHORT_LENGTH } from './cells';

// A node describes a field, and its descendants follow it. ../row-writer.ts lays the nodes out.
const NODE_BYTES: usize = 80;
/** The cell of the text before a member of a struct, which is `{"name":` or `,"name":`, and of the text after a struct. */
const PREFIX: usize = 0;
const SUFFIX: usize = 16;
const KIND: usize = 32;
/** The address after the node's descendants. */
const NEXT: usize = 36;
/** The definition level from which the field is not null, and the repetition level of a list's or a map's items. */
const DEFINITION: usize = 40;
const REPETITION: usize = 44;
/** The first column under the node. Its levels tell the shape of the field. */
const FIRST_COLUMN: usize = 48;
// A column's node also has the addresses of its entries.
const NEXT_CELL: usize = 52;
const END_OF_CELLS: usize = 56;
const CELLS: usize = 60;
const DEFINITIONS: usize = 64;
const REPETITIONS: usize = 68;

// The kinds of node. The last is a map.
const COLUMN: u32 = 0;
const STRUCT: u32 = 1;
const LIST: u32 = 2;

const LINE_FEED: u8 = 10;
const COMMA: u8 = 44;
const COLON: u8 = 58;
const OPEN_ARRAY: u8 = 91;
const CLOSE_ARRAY: u8 = 93;
const OPEN_OBJECT: u8 = 123;
const CLOSE_OBJECT: u8 = 125;

/**
 * The current row's text is cut off here. Only long texts and the items of lists are checked against it, so the text
 * may pass it by less than NODE_BYTES for each node.
 */
let limit: usize = 0;
/** Set if a column has run out of entries. */
let isDamaged = false;

function putLong(out: usize, cell: usize): usize {
  if (out >= limit) return out;
  return inline.always(writeBytes(out, load<usize>(cell), min(load<usize>(cell, LONG_LENGTH), limit - out)));
}

function put(out: usize, cell: usize): usize {
  const length = load<u8>(cell, SHORT_LENGTH);
  if (length === IS_LONG) return putLong(out, cell);
  v128.store(out, v128.load(cell));
  return out + length;
}

function hasEntry(column: usize): bool {
  return load<usize>(column, NEXT_CELL) < load<usize>(column, END_OF_CELLS);
}

/** A level takes a quarter of the bytes of a cell. */
function nextLevelOf(column: usize, levels: usize): u32 {
  return load<u32>(levels + ((load<usize>(column, NEXT_CELL) - load<usize>(column, CELLS)) >> 2));
}

/** Moves past a column's next entry, and returns its cell. */
function takeCell(column: usize): usize {
  const cell = load<usize>(column, NEXT_CELL);
  if (cell >= load<usize>(column, END_OF_CELLS)) {
    isDamaged = true;
    return NULL_CELL;
  }
  store<usize>(column, cell + 16, NEXT_CELL);
  return cell;
}

/** A null or empty field has one entry in each of its columns. */
function skipEntries(node: usize): void {
  for (let inner = node; inner < load<usize>(node, NEXT); inner += NODE_BYTES)
    if (load<u32>(inner, KIND) === COLUMN) takeCell(inner);
}

function putStruct(start: usize, node: usize): usize {
  const end = load<usize>(node, NEXT);
  let out = start;
  for (let member = node + NODE_BYTES; member < end; ) {
    out = inline.always(put(out, member + PREFIX));
    if (load<u32>(member, KIND) === COLUMN) {
      out = inline.always(put(out, takeCell(member)));
      member += NODE_BYTES;
    } else {
      out = putField(out, member);
      member = load<usize>(member, NEXT);
    }
  }
  return put(out, node + SUFFIX);
}

/** A key that is not a string is put in quotes. */
function putMapEntry(start: usize, key: usize): usize {
  const cell = takeCell(key);
  const out = firstByteOf(cell) === QUOTE ? put(start, cell) : writeByte(put(writeByte(start, QUOTE), cell), QUOTE);
  return putField(writeByte(out, COLON), key + NODE_BYTES);
}

function putItems(start: usize, node: usize): usize {
  const column = load<usize>(node, FIRST_COLUMN);
  const item = node + NODE_BYTES;
  const isList = load<u32>(node, KIND) === LIST;
  let out = start;
  for (;;) {
    out = isList ? putField(out, item) : putMapEntry(out, item);
    if (!hasEntry(column)) break;
    if (nextLevelOf(column, load<usize>(column, REPETITIONS)) < load<u32>(node, REPETITION)) break;
    out = min(writeByte(out, COMMA), limit);
  }
  return out;
}

function putField(start: usize, node: usize): usize {
  const kind = load<u32>(node, KIND);
  const column = load<usize>(node, FIRST_COLUMN);
  if (kind === COLUMN || !hasEntry(column)) return put(start, takeCell(column));
  const ownLevel = load<u32>(node, DEFINITION);
  // A column that can be neither null nor empty has no levels.
  if (kind === STRUCT && ownLevel === 0) return putStruct(start, node);
  const level = nextLevelOf(column, load<usize>(column, DEFINITIONS));
  if (level < ownLevel) {
    skipEntries(node);
    return put(start, NULL_CELL);
  }
  if (kind === STRUCT) return putStruct(start, node);
  let out = writeByte(start, kind === LIST ? OPEN_ARRAY : OPEN_OBJECT);
  if (level === ownLevel) skipEntries(node);
  else out = putItems(out, node);
  return writeByte(out, kind === LIST ? CLOSE_ARRAY : CLOSE_OBJECT);
}

/**
 * Writes up to `count` rows as lines, and stops early once the text has `enoughBytes`. A row is cut off at `maxRowBytes`.
 * `ends` receives the offset at which each row ends. It returns the number of rows, or -1 if the columns disagree.
 */
export function writeRows(
  root: usize,
  count: i32,
  text: usize,
  ends: usize,
  enoughBytes: usize,
  maxRowBytes: usize,
): i32 {
  let out = text;
  let row = 0;
  isDamaged = false;
  for (; row < count && out - text < enoughBytes; row++) {
    limit = out + maxRowBytes;
    out = min(putStruct(out, root), limit);
    store<usize>(ends + (row << 2), out - text);
    out = writeByte(out, LINE_FEED);
  }
  return isDamaged ? -1 : row;
}
