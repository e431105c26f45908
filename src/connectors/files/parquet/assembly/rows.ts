// Assembles rows of JSON from the cells and levels of their columns.
import { NULL_TEXT, QUOTE, writeByte, writeBytes } from './text';

// A node describes a field, and its descendants follow it. ../row-writer.ts lays the nodes out.
const NODE_BYTES: usize = 64;
const KIND: usize = 0;
/** The address after the node's descendants. */
const NEXT: usize = 4;
/** The text before the field, which for a member of a struct is `{"name":` or `,"name":`. */
const PREFIX: usize = 8;
const PREFIX_LENGTH: usize = 12;
/** The text that ends a struct. */
const SUFFIX: usize = 16;
const SUFFIX_LENGTH: usize = 20;
/** The definition level from which the field is not null, and the repetition level of a list's or a map's items. */
const DEFINITION: usize = 24;
const REPETITION: usize = 28;
/** The first column under the node. Its levels tell the shape of the field. */
const FIRST_COLUMN: usize = 32;
// A column's node also has the addresses of its entries, their number, and the index of the next one.
const CELLS: usize = 36;
const DEFINITIONS: usize = 40;
const REPETITIONS: usize = 44;
const COUNT: usize = 48;
const INDEX: usize = 52;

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

/** The current row's text is cut off here. */
let limit: usize = 0;
/** Set if a column has run out of entries. */
let isDamaged = false;

function put(out: usize, text: usize, length: usize): usize {
  if (out + length <= limit) return inline.always(writeBytes(out, text, length));
  return writeBytes(out, text, limit - out);
}

function putByte(out: usize, byte: u8): usize {
  return out < limit ? writeByte(out, byte) : out;
}

function hasEntry(column: usize): bool {
  return load<u32>(column, INDEX) < load<u32>(column, COUNT);
}

function nextCellOf(column: usize): usize {
  return load<usize>(column, CELLS) + (load<u32>(column, INDEX) << 3);
}

function nextLevelOf(column: usize, levels: usize): u32 {
  return load<u32>(levels + (load<u32>(column, INDEX) << 2));
}

function advance(column: usize): void {
  store<u32>(column, load<u32>(column, INDEX) + 1, INDEX);
}

function putCell(out: usize, column: usize): usize {
  if (!inline.always(hasEntry(column))) {
    isDamaged = true;
    return out;
  }
  const cell = inline.always(nextCellOf(column));
  inline.always(advance(column));
  return inline.always(put(out, load<usize>(cell), load<usize>(cell, 4)));
}

/** A null or empty field has one entry in each of its columns. */
function skipEntries(node: usize): void {
  for (let inner = node; inner < load<usize>(node, NEXT); inner += NODE_BYTES)
    if (load<u32>(inner, KIND) === COLUMN) advance(inner);
}

function putStruct(start: usize, node: usize): usize {
  const end = load<usize>(node, NEXT);
  let out = start;
  for (let member = node + NODE_BYTES; member < end; member = load<usize>(member, NEXT)) {
    out = inline.always(put(out, load<usize>(member, PREFIX), load<usize>(member, PREFIX_LENGTH)));
    out = load<u32>(member, KIND) === COLUMN ? inline.always(putCell(out, member)) : putField(out, member);
  }
  return put(out, load<usize>(node, SUFFIX), load<usize>(node, SUFFIX_LENGTH));
}

/** A key that is not a string is put in quotes. */
function putMapEntry(start: usize, key: usize): usize {
  const isString = hasEntry(key) && load<u8>(load<usize>(nextCellOf(key))) === QUOTE;
  const out = isString ? putCell(start, key) : putByte(putCell(putByte(start, QUOTE), key), QUOTE);
  return putField(putByte(out, COLON), key + NODE_BYTES);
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
    out = putByte(out, COMMA);
  }
  return out;
}

function putField(start: usize, node: usize): usize {
  const kind = load<u32>(node, KIND);
  const column = load<usize>(node, FIRST_COLUMN);
  if (kind === COLUMN || !hasEntry(column)) return putCell(start, column);
  const ownLevel = load<u32>(node, DEFINITION);
  // A column that can be neither null nor empty has no levels.
  if (kind === STRUCT && ownLevel === 0) return putStruct(start, node);
  const level = nextLevelOf(column, load<usize>(column, DEFINITIONS));
  if (level < ownLevel) {
    skipEntries(node);
    return put(start, NULL_TEXT, 4);
  }
  if (kind === STRUCT) return putStruct(start, node);
  let out = putByte(start, kind === LIST ? OPEN_ARRAY : OPEN_OBJECT);
  if (level === ownLevel) skipEntries(node);
  else out = putItems(out, node);
  return putByte(out, kind === LIST ? CLOSE_ARRAY : CLOSE_OBJECT);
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
    out = putStruct(out, root);
    store<usize>(ends + (row << 2), out - text);
    out = writeByte(out, LINE_FEED);
  }
  return isDamaged ? -1 : row;
}
