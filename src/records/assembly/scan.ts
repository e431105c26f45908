// Each scanner reads a run of plain categories and whole numbers, and stops before any other item. The reader that called
// it handles that item, so a scanner changes only the speed of parsing and never its result.
import {
  BACKSLASHES,
  byteAt,
  digitBytes,
  findEither,
  isPlainCell,
  marksOfNumber,
  mayBeMissing,
  nameBytes,
  QUOTES,
  SHORTEST_ID,
  SPACE,
  sameBytes,
} from './bytes';
import { finishKeys, padded, queueFeature, queueShortFeature, TOKEN_BYTES } from './hash';
import { input, knownLabels, nodes, results, SPELLINGS, spellings } from './memory';
import { addWholeNumber, isWholeNumber } from './whole-numbers';

// A node describes a column: its hash, the node that followed it last time, its role, and the bytes that precede its
// value.
const NODE_SHIFT: usize = 6;
const NEXT: usize = 8;
const PREFIX_LENGTH: usize = 12;
const ROLE: usize = 13;
const USUAL_LENGTH: usize = 14;
const PREFIX: usize = 16;
/** The other roles are 0 for a category and 2 for a skipped column. */
const LABEL: u32 = 1;
const WHOLE_NUMBER: u32 = 3;
const BASELINE: u32 = 15;
/** This role and higher ones are categories with a spelling of their own. Under this one, leading zeros do not count. */
const DIGITS: u32 = 16;

/**
 * A scan's results: the number of features, a detail that depends on the format, the address of the record's label in
 * `knownLabels`, and a cell that was missing from the cache of spellings.
 */
export const SIZE: usize = results;
export const DETAIL: usize = results + 4;
export const LABEL_FOUND: usize = results + 8;
const MISSED_CELL: usize = results + 12;
/** Where the baseline's cell starts and ends in `input`. The host parses it. */
export const BASELINE_SPAN: usize = results + 24;
/** LABEL_FOUND is set to this before a whole record is scanned. With any other value there, a scan stops at a label. */
export const WANTS_LABEL: usize = 1;

const VARYING: usize = 0xffff;

const QUOTE: u32 = 34;
const COMMA: u32 = 44;
export const BAR: u32 = 124;
export const CLOSE_OBJECT: u32 = 125;

function nodeAt(id: usize): usize {
  return nodes + (id << NODE_SHIFT);
}

/** Whether the bytes at `at` match a node's prefix of at most 48 bytes. Node 0 claims a longer one, so it never matches. */
function hasPrefix(node: usize, at: usize, length: usize): bool {
  let same = inline.always(sameBytes(node + PREFIX, at));
  if (same >= length) return true;
  if (same === 16) {
    same += inline.always(sameBytes(node + PREFIX + 16, at + 16));
    if (same === 32) same += inline.always(sameBytes(node + PREFIX + 32, at + 32));
  }
  return same >= length;
}

/**
 * Returns `length`, but takes it from the node if it is the column's usual length. The processor can then start on the
 * next value before this value's end has been found. Once a column's lengths vary, it is not predicted.
 */
function predictLength(node: usize, length: usize): usize {
  const usual = load<u16>(node, USUAL_LENGTH) as usize;
  if (usual === length) return usual;
  if (usual !== VARYING) store<u16>(node, (usual ? VARYING : length) as u16, USUAL_LENGTH);
  return length;
}

/** Accepts a label if the host has cached it. Each entry has up to 7 bytes, their count, and the label's value. */
export function takeLabel(start: usize, length: usize): bool {
  if (length - 1 > 6) return false;
  if (load<usize>(LABEL_FOUND) !== WANTS_LABEL) return false;
  const spelling = (load<u64>(start) & (((1 as u64) << ((length as u64) << 3)) - 1)) | ((length as u64) << 56);
  for (let known = knownLabels; known < knownLabels + 16 * 8; known += 16) {
    if (load<u64>(known) !== spelling) continue;
    store<usize>(LABEL_FOUND, known);
    return true;
  }
  return false;
}

/** Notes the baseline's cell. Like a label, it is left to the reader unless a whole record is being scanned. */
function takeBaseline(start: usize, length: usize): bool {
  store<usize>(BASELINE_SPAN, start - input);
  store<usize>(BASELINE_SPAN, start + length - input, 4);
  return load<usize>(LABEL_FOUND) !== 0 && byteAt(start) > QUOTE;
}

/**
 * Looks up a cell that is not plain in the cache of spellings, which the host fills. An entry has the cell's bytes, their
 * count plus the column's role, and then the count and bytes of its normalised value. A hit returns the address of the
 * second count. A miss returns 0, and reports the cell and its slot in MISSED_CELL.
 */
function spellingOf(start: usize, length: usize, role: u32): usize {
  if (length > 15 || byteAt(start) === QUOTE) return 0;
  const cell = i8x16.replace_lane(inline.always(padded(start, length)), 15, ((length as u32) | role) as i8);
  const mixed = (i64x2.extract_lane(cell, 0) ^ i64x2.extract_lane(cell, 1)) * 0x2545f491;
  const slot = ((((mixed ^ (mixed >>> 32)) as usize) * 0x9e3779b1) >> 20) & (SPELLINGS - 1);
  if (!v128.any_true(v128.xor(cell, v128.load(slot << 7, spellings)))) return spellings + (slot << 7) + 16;
  store<usize>(MISSED_CELL, start - input);
  store<usize>(MISSED_CELL, length, 4);
  store<usize>(MISSED_CELL, slot << 7, 8);
  return 0;
}

/** Queues a category whose column has a spelling. It returns the number of features, or -1 if the reader is needed. */
function queueSpelled(feature: usize, token: usize, node: usize, start: usize, length: usize): i32 {
  const role = load<u8>(node, ROLE) as u32;
  if (role === DIGITS && inline.always(isPlainCell(start, length))) {
    const isPadded = byteAt(start) === 48;
    // `digitBytes` counts only to sixteen.
    if (isPadded && length > 16) return -1;
    let zeros: usize = 0;
    if (isPadded && inline.always(digitBytes(start)) >= length) {
      while (zeros + 1 < length && byteAt(start + zeros) === 48) zeros++;
    }
    inline.always(queueFeature(feature, token, node, start + zeros, length - zeros));
    return 1;
  }
  const name = inline.always(spellingOf(start, length, role));
  if (!name) return -1;
  inline.always(queueFeature(feature, token, node, name + 1, byteAt(name)));
  return i32(byteAt(name) !== 0);
}

function finish(at: usize, first: usize, size: usize, detail: usize): usize {
  finishKeys(first, size);
  store<usize>(SIZE, size);
  store<usize>(DETAIL, detail);
  return at - input;
}

/**
 * Scans VW text from the space after a name in namespace `current`. A namespace's prefix runs from the space before its
 * bar to the space after its name. The detail is the namespace in which the scan stopped.
 */
export function scanVw(from: usize, to: usize, current: usize, first: usize, limit: usize): usize {
  const end = input + to;
  let at = input + from;
  let size = first;
  let node = nodeAt(current);
  if (byteAt(at) !== SPACE) return finish(at, first, size, current);
  while (size < limit) {
    // Hashed ids are short, of fixed length, and one per namespace. A separate loop for them fits in the registers.
    for (let token = (size - first) << 4; size + 1 < limit; token += 16) {
      const next = nodeAt(load<usize>(node, NEXT));
      const prefix = load<u8>(next, PREFIX_LENGTH) as usize;
      if (inline.always(sameBytes(next + PREFIX, at)) < prefix) break;
      const start = at + prefix;
      const length = load<u16>(next, USUAL_LENGTH) as usize;
      if (length - 1 >= TOKEN_BYTES - 1) break;
      if (inline.always(nameBytes(start)) !== length) break;
      if (start + length >= end) break;
      if (byteAt(start + length) !== SPACE) break;
      if (byteAt(start) === 48) {
        if (inline.always(digitBytes(start)) >= length) break;
      }
      inline.always(queueShortFeature(size++, token, next, start, length));
      node = next;
      at = start + length;
    }
    if (byteAt(at + 1) === BAR) {
      const next = nodeAt(load<usize>(node, NEXT));
      const prefix = load<u8>(next, PREFIX_LENGTH) as usize;
      if (!inline.always(hasPrefix(next, at, prefix))) break;
      if (at + prefix > end) break;
      node = next;
      at += prefix - 1;
    }
    const start = at + 1;
    let length = inline.always(nameBytes(start));
    if (length === 16) {
      for (let run = length; run === 16 && start + length < end; length += run)
        run = inline.always(nameBytes(start + length));
    }
    if (start + length >= end) {
      if (start >= end) break;
      length = end - start;
    } else if (byteAt(start + length) !== SPACE) break;
    if (!length) break;
    // A number with leading zeros is the same feature as one without.
    if (byteAt(start) === 48) {
      if (length > 1 && inline.always(digitBytes(start)) >= min<usize>(16, length)) break;
    }
    inline.always(queueFeature(size, (size - first) << 4, node, start, length));
    size++;
    at = start + inline.always(predictLength(node, length));
  }
  return finish(at, first, size, (node - nodes) >> NODE_SHIFT);
}

function holdsIds(node: usize): bool {
  return (load<u16>(node, USUAL_LENGTH) as usize) - SHORTEST_ID < TOKEN_BYTES - SHORTEST_ID;
}

/**
 * Scans cells that hold an id of their column's usual length, except the record's last cell. The detail is the next
 * column. It is exported only to prevent inlining, so that its loop fits in the registers.
 */
export function scanIdCells(
  from: usize,
  end: usize,
  current: usize,
  first: usize,
  sizeSoFar: usize,
  limit: usize,
  separator: i8,
): usize {
  const separators = i8x16.splat(separator);
  let at = from;
  let id = current;
  let size = sizeSoFar;
  for (; size + 1 < limit; size++) {
    const node = nodeAt(id);
    if (!inline.always(holdsIds(node))) break;
    if (load<u8>(node, ROLE)) break;
    const length = load<u16>(node, USUAL_LENGTH) as usize;
    if (at + length >= end) break;
    if (ctz(i8x16.bitmask(i8x16.eq(v128.load(at), separators))) !== (length as i32)) break;
    if (inline.always(mayBeMissing(at, length))) break;
    if (inline.always(marksOfNumber(at, length))) break;
    const next = load<usize>(node, NEXT);
    if (!next) break;
    inline.always(queueShortFeature(size, (size - first) << 4, node, at, length));
    at += length + 1;
    id = next;
  }
  store<usize>(SIZE, size);
  store<usize>(DETAIL, id);
  return at;
}

/** Scans delimited text from the start of the cell of column `current`. The detail is the number of cells read. */
export function scanCells(
  from: usize,
  to: usize,
  current: usize,
  sizeSoFar: usize,
  limit: usize,
  separator: i8,
): usize {
  const end = input + to;
  const separators = i8x16.splat(separator);
  let at = input + from;
  let first = sizeSoFar;
  let size = first;
  let cells: usize = 0;
  for (let id = current; id; cells++) {
    if (inline.always(holdsIds(nodeAt(id)))) {
      at = scanIdCells(at, end, id, first, size, limit, separator);
      id = load<usize>(DETAIL);
      cells += load<usize>(SIZE) - size;
      size = load<usize>(SIZE);
    }
    if (at > end) break;
    if (size >= limit) break;
    const node = nodeAt(id);
    const length = inline.always(findEither(at, end, separators, separators)) - at;
    if (length) {
      const role = load<u8>(node, ROLE) as u32;
      if (!role) {
        if (inline.always(isPlainCell(at, length))) {
          inline.always(queueFeature(size, (size - first) << 4, node, at, length));
          size++;
        } else {
          const name = inline.always(spellingOf(at, length, 0));
          if (!name) break;
          inline.always(queueFeature(size, (size - first) << 4, node, name + 1, byteAt(name)));
          // An empty name means a missing value, which adds no feature.
          size += usize(byteAt(name) !== 0);
        }
      } else if (role === LABEL) {
        if (!inline.always(takeLabel(at, length))) break;
      } else if (role === BASELINE) {
        if (!takeBaseline(at, length)) break;
      } else if (role >= DIGITS) {
        const added = queueSpelled(size, (size - first) << 4, node, at, length);
        if (added < 0) break;
        size += added as usize;
      } else if (role === WHOLE_NUMBER) {
        if (!inline.always(isWholeNumber(at, length, size, limit))) break;
        size = addWholeNumber(first, size, node, at, length);
        first = size;
      } else if (byteAt(at) <= QUOTE) break;
      at += inline.always(predictLength(node, length));
    }
    at++;
    id = load<usize>(node, NEXT);
  }
  return finish(at, first, size, cells);
}

/** Scans the members of a JSON object, starting with the key of node `expected`. The detail is the last node read, or 0. */
export function scanJson(from: usize, to: usize, expected: usize, sizeSoFar: usize, limit: usize): usize {
  const end = input + to;
  let at = input + from;
  let first = sizeSoFar;
  let size = first;
  let last: usize = 0;
  for (let id = expected; size < limit; ) {
    const node = nodeAt(id);
    const prefix = load<u8>(node, PREFIX_LENGTH) as usize;
    if (!inline.always(hasPrefix(node, at, prefix))) break;
    let start = at + prefix;
    if (byteAt(start) === SPACE) start++;
    let stop: usize;
    let after: usize;
    if (byteAt(start) === QUOTE) {
      stop = inline.always(findEither(++start, end, v128.load(QUOTES), v128.load(BACKSLASHES)));
      if (byteAt(stop) !== QUOTE) break;
      after = stop + 1;
    } else {
      stop = start + inline.always(digitBytes(start));
      after = stop;
    }
    if (after >= end) break;
    if (stop <= start) break;
    const mark = byteAt(after);
    if (mark !== COMMA) {
      if (mark !== CLOSE_OBJECT) break;
    }
    const role = load<u8>(node, ROLE) as u32;
    if (!role) {
      if (inline.always(isPlainCell(start, stop - start))) {
        inline.always(queueFeature(size, (size - first) << 4, node, start, stop - start));
        size++;
      } else {
        const name = inline.always(spellingOf(start, stop - start, 0));
        if (!name) break;
        inline.always(queueFeature(size, (size - first) << 4, node, name + 1, byteAt(name)));
        // An empty name means a missing value, which adds no feature.
        size += usize(byteAt(name) !== 0);
      }
    } else if (role === LABEL) {
      if (!inline.always(takeLabel(start, stop - start))) break;
    } else if (role === BASELINE) {
      if (!takeBaseline(start, stop - start)) break;
    } else if (role >= DIGITS) {
      const added = queueSpelled(size, (size - first) << 4, node, start, stop - start);
      if (added < 0) break;
      size += added as usize;
    } else if (role === WHOLE_NUMBER) {
      if (!inline.always(isWholeNumber(start, stop - start, size, limit))) break;
      size = addWholeNumber(first, size, node, start, stop - start);
      first = size;
    }
    last = id;
    at = start + inline.always(predictLength(node, after - start));
    if (mark !== COMMA) break;
    if (byteAt(++at) === SPACE) {
      if (at < end) at++;
    }
    id = load<usize>(node, NEXT);
  }
  return finish(at, first, size, last);
}
