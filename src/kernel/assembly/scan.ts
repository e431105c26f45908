// Each scanner takes a run of plain categories, and stops before the first item that is anything else. The reader that
// called it deals with that item, so a scanner can only make reading faster, never different.
import { fields, input, keys, missingLengths, nodes, results, values } from './memory';

// A node is a plain column: its hash, the node that came next last time, and the bytes that introduce it.
const NODE_SHIFT: usize = 6;
const HIGH: usize = 0;
const LOW: usize = 4;
const NEXT: usize = 8;
const PREFIX_LENGTH: usize = 12;
const PREFIX: usize = 16;

const SPACE: u32 = 32;
const QUOTE: u32 = 34;
const COMMA: u32 = 44;

function byteAt(at: usize): u32 {
  return load<u8>(at) as u32;
}

function mix(value: u32): u32 {
  let x = (value ^ (value >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

/** The same hash as `hashBytes` in features/hash.ts. */
function addFeature(feature: usize, node: usize, start: usize, end: usize): void {
  const field = load<u32>(node, LOW);
  let a = load<u32>(node, HIGH);
  let b = field;
  let at = start;
  for (; at + 4 <= end; at += 4) {
    a = (a ^ load<u32>(at)) * 0x9e3779b1;
    a ^= a >> 15;
    b = (b + a) * 0x27d4eb2f;
    b ^= b >> 13;
  }
  const tail = (((end - start) as u32) << 24) | (load<u32>(at) & (((1 as u32) << (((end - at) as u32) << 3)) - 1));
  const high = mix((a ^ tail) * 0x9e3779b1 + b);
  const low = mix(b ^ high);
  store<u32>(keys + (feature << 3), high);
  store<u32>(keys + (feature << 3), select<u32>(low, 1, low), 4);
  store<f32>(values + (feature << 2), 1);
  store<u32>(fields + (feature << 2), field);
}

function hasPrefix(node: usize, at: usize, end: usize): bool {
  const length = load<u32>(node, PREFIX_LENGTH) as usize;
  let same: usize = 0;
  do {
    const equal = i8x16.bitmask(i8x16.eq(v128.load(node + same, PREFIX), v128.load(at + same)));
    const run = ctz(~equal) as usize;
    same += run;
    if (run < 16) break;
  } while (same < length);
  return same >= length && at + length <= end;
}

/** The first of two bytes, or `end`. It reads a little past the end, which the host leaves room for. */
function findEither(start: usize, end: usize, one: v128, other: v128): usize {
  let at = start;
  do {
    const bytes = v128.load(at);
    const found = i8x16.bitmask(v128.or(i8x16.eq(bytes, one), i8x16.eq(bytes, other)));
    if (found) return min(at + (ctz(found) as usize), end);
    at += 16;
  } while (at < end);
  return end;
}

/** The first byte that is no digit. It may be past the end of the record. */
function endOfDigits(start: usize, end: usize): usize {
  let at = start;
  let run: usize;
  do {
    run = ctz(~i8x16.bitmask(i8x16.lt_u(i8x16.sub(v128.load(at), i8x16.splat(48)), i8x16.splat(10)))) as usize;
    at += run;
  } while (run === 16 && at < end);
  return at;
}

/** False for all that the encoder might trim, take as missing, or respell as a number or a boolean. */
function isPlainCell(start: usize, end: usize): bool {
  const first = byteAt(start);
  const last = byteAt(end - 1);
  const length = (end - start) as u32;
  const stop = endOfDigits(start, end);
  const mark = byteAt(stop);
  // Bitwise, because which of these holds differs from cell to cell, and a branch on each would be mispredicted.
  const isExponent = u32((mark | 32) === 101) & u32(end - stop <= 4) & u32(stop > start);
  const mayBeNumber = u32(stop < end) & (u32(mark === 46) | u32(mark === 43) | isExponent);
  const mayBeBoolean =
    u32((last | 32) === 101) & u32(length - 4 < 2) & (u32((first | 32) === 116) | u32((first | 32) === 102));
  const mayBeMissing = (load<u32>(missingLengths + ((first as usize) << 2)) >> length) & 1;
  return !(mayBeNumber | mayBeBoolean | mayBeMissing | u32(first === 45) | u32(first <= SPACE) | u32(last <= SPACE));
}

function finish(at: usize, size: usize, last: usize): usize {
  store<usize>(results, size);
  store<usize>(results, last, 4);
  return at - input;
}

/** VW text, from the space after a name in namespace `current`. The second result is the namespace that it stops in. */
export function scanVw(from: usize, to: usize, current: usize, first: usize, limit: usize): usize {
  const end = input + to;
  let at = input + from;
  let size = first;
  let id = current;
  while (at + 1 < end && size < limit && byteAt(at) === SPACE) {
    let start = at + 1;
    if (byteAt(start) === 124) {
      const next = load<usize>(nodes + (id << NODE_SHIFT), NEXT);
      const node = nodes + (next << NODE_SHIFT);
      if (!next || !inline.always(hasPrefix(node, start + 1, end))) break;
      const after = start + 1 + load<usize>(node, PREFIX_LENGTH);
      if (after >= end || byteAt(after) !== SPACE) break;
      id = next;
      at = after;
      start = after + 1;
    }
    let stop = start;
    let found: i32;
    do {
      const bytes = v128.load(stop);
      const marks = v128.or(i8x16.eq(bytes, i8x16.splat(58)), i8x16.eq(bytes, i8x16.splat(124)));
      found = i8x16.bitmask(v128.or(marks, i8x16.le_u(bytes, i8x16.splat(32))));
      stop += ctz(found | 0x10000) as usize;
    } while (!found && stop < end);
    stop = min(stop, end);
    if (stop <= start || (stop < end && byteAt(stop) !== SPACE)) break;
    // A number with leading zeros is the same feature as one without.
    if (u32(byteAt(start) === 48) & u32(stop - start > 1) & u32(inline.always(endOfDigits(start, stop)) >= stop)) break;
    inline.always(addFeature(size++, nodes + (id << NODE_SHIFT), start, stop));
    at = stop;
  }
  return finish(at, size, id);
}

/** Delimited text, from the start of the cell of column `current`. The second result is the number of cells read. */
export function scanCells(from: usize, to: usize, current: usize, first: usize, limit: usize, separator: i8): usize {
  const end = input + to;
  const separators = i8x16.splat(separator);
  let at = input + from;
  let size = first;
  let cells: usize = 0;
  for (let id = current; id && at <= end && size < limit; cells++) {
    const node = nodes + (id << NODE_SHIFT);
    const stop = inline.always(findEither(at, end, separators, separators));
    if (stop > at) {
      if (byteAt(at) === QUOTE || !inline.always(isPlainCell(at, stop))) break;
      inline.always(addFeature(size++, node, at, stop));
    }
    at = stop + 1;
    id = load<usize>(node, NEXT);
  }
  return finish(at, size, cells);
}

/** The members of a JSON object, from the key that `expected` should have. The second result is the last one read, or 0. */
export function scanJson(from: usize, to: usize, expected: usize, first: usize, limit: usize): usize {
  const end = input + to;
  let at = input + from;
  let size = first;
  let last: usize = 0;
  for (let id = expected; id && size < limit; ) {
    const node = nodes + (id << NODE_SHIFT);
    if (!inline.always(hasPrefix(node, at, end))) break;
    let start = at + load<usize>(node, PREFIX_LENGTH);
    if (byteAt(start) === SPACE) start++;
    let stop: usize;
    let after: usize;
    if (byteAt(start) === QUOTE) {
      stop = inline.always(findEither(++start, end, i8x16.splat(34), i8x16.splat(92)));
      if (byteAt(stop) !== QUOTE) break;
      after = stop + 1;
    } else {
      stop = endOfDigits(start, end);
      after = stop;
    }
    const mark = byteAt(after);
    if (after >= end || stop <= start || (mark !== COMMA && mark !== 125) || !inline.always(isPlainCell(start, stop)))
      break;
    inline.always(addFeature(size++, node, start, stop));
    last = id;
    at = after;
    if (mark !== COMMA) break;
    if (++at < end && byteAt(at) === SPACE) at++;
    id = load<usize>(node, NEXT);
  }
  return finish(at, size, last);
}
