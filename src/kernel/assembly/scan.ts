// Each scanner takes a run of plain categories, and stops before the first item that is anything else. The reader that
// called it deals with that item, so a scanner can only make reading faster, never different.
//
// They are bound by their count of instructions. So the first sixteen bytes of anything are handled outside any loop,
// since V8 checks the stack in each, and tests stand one to a line, since `&&` and `||` are compiled to flags.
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
const CLOSE_OBJECT: u32 = 125;
const FLOAT_ONE: u32 = 0x3f800000;

function byteAt(at: usize): u32 {
  return load<u8>(at) as u32;
}

function mix(value: u32): u32 {
  let x = (value ^ (value >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

function firstLane(lane: u32, word: u32): u32 {
  const x = (lane ^ word) * 0x9e3779b1;
  return x ^ (x >> 15);
}

function secondLane(lane: u32, first: u32): u32 {
  const x = (lane + first) * 0x27d4eb2f;
  return x ^ (x >> 13);
}

/** The same hash as `hashBytes` in features/hash.ts. */
function addFeature(feature: usize, node: usize, start: usize, length: usize): void {
  let a = load<u32>(node, HIGH);
  let b = load<u32>(node, LOW);
  store<u32>(fields + (feature << 2), b);
  store<u32>(values + (feature << 2), FLOAT_ONE);
  const rest = start + (length & ~3);
  if (length >= 4) {
    a = firstLane(a, load<u32>(start));
    b = secondLane(b, a);
    if (length >= 8) {
      a = firstLane(a, load<u32>(start, 4));
      b = secondLane(b, a);
      if (length >= 12) {
        for (let at = start + 8; at < rest; at += 4) {
          a = firstLane(a, load<u32>(at));
          b = secondLane(b, a);
        }
      }
    }
  }
  // Shifts count modulo 32, so this masks the last 0 to 3 bytes.
  const tail = ((length as u32) << 24) | (load<u32>(rest) & (((1 as u32) << ((length as u32) << 3)) - 1));
  const high = mix((a ^ tail) * 0x9e3779b1 + b);
  const low = mix(b ^ high);
  const key = keys + (feature << 3);
  store<u32>(key, high);
  store<u32>(key, low, 4);
  if (!low) store<u32>(key, 1, 4);
}

// Each of these counts bytes of some kind, up to sixteen. They may read past the record, which the host leaves room for.

function sameBytes(one: usize, other: usize): usize {
  return ctz(~i8x16.bitmask(i8x16.eq(v128.load(one), v128.load(other)))) as usize;
}

function digitBytes(at: usize): usize {
  const digits = i8x16.sub(v128.load(at), i8x16.splat(48));
  return ctz(~i8x16.bitmask(i8x16.eq(i8x16.min_u(digits, i8x16.splat(9)), digits))) as usize;
}

function bytesBefore(at: usize, one: v128, other: v128): usize {
  const bytes = v128.load(at);
  return ctz(i8x16.bitmask(v128.or(i8x16.eq(bytes, one), i8x16.eq(bytes, other))) | 0x10000) as usize;
}

/** Up to a colon, a bar, a space or a control character. */
function nameBytes(at: usize): usize {
  const bytes = v128.load(at);
  const marks = v128.or(i8x16.eq(bytes, i8x16.splat(58)), i8x16.eq(bytes, i8x16.splat(124)));
  return ctz(i8x16.bitmask(v128.or(marks, i8x16.eq(i8x16.min_u(bytes, i8x16.splat(32)), bytes))) | 0x10000) as usize;
}

/** How many bytes at `at` agree with a node's prefix, which has 48 at most. */
function agreeing(node: usize, at: usize): usize {
  let same = inline.always(sameBytes(node + PREFIX, at));
  if (same === 16) {
    same += inline.always(sameBytes(node + PREFIX + 16, at + 16));
    if (same === 32) same += inline.always(sameBytes(node + PREFIX + 32, at + 32));
  }
  return same;
}

/** The first of two bytes, or `end`. */
function findEither(start: usize, end: usize, one: v128, other: v128): usize {
  let run = inline.always(bytesBefore(start, one, other));
  let stop = start + run;
  if (run === 16) {
    while (run === 16 && stop < end) {
      run = inline.always(bytesBefore(stop, one, other));
      stop += run;
    }
  }
  if (stop > end) stop = end;
  return stop;
}

/** False for all that the encoder might trim, take as missing, or respell as a number or a boolean. */
function isPlainCell(start: usize, length: usize): bool {
  const first = byteAt(start);
  const last = byteAt(start + length - 1);
  // A sign, a point, a quote and a space all come before the digits.
  if (first < 48) return false;
  if (last <= SPACE) return false;
  if ((load<u32>(missingLengths + ((first as usize) << 2)) >> (length as u32)) & 1) return false;
  if (length < 6) {
    if ((last | 32) === 101) return false;
  }
  const digits = inline.always(digitBytes(start));
  const mark = byteAt(start + digits);
  if (mark === 46) return false;
  if (length - digits - 1 < 4) {
    if ((mark | 32) === 101) {
      // An exponent is one or two digits after an optional sign, which most hexadecimal ids with an "e" do not end in.
      const next = byteAt(start + digits + 1);
      return digits === 0 || last > 57 || next > 57 || (length - digits === 4 && next >= 48);
    }
  }
  if (digits === 16) return areDigits(start, length);
  return mark !== 43;
}

function areDigits(start: usize, length: usize): bool {
  for (let at: usize = 0; at < length; at++) if (byteAt(start + at) - 48 > 9) return false;
  return true;
}

function finish(at: usize, size: usize, detail: usize): usize {
  store<usize>(results, size);
  store<usize>(results, detail, 4);
  return at - input;
}

/**
 * VW text, from the space after a name in namespace `current`. A namespace's prefix runs from the space before its bar to
 * the space after its name. The detail is the namespace that it stops in.
 */
export function scanVw(from: usize, to: usize, current: usize, first: usize, limit: usize): usize {
  const end = input + to;
  let at = input + from;
  let size = first;
  let node = nodes + (current << NODE_SHIFT);
  if (byteAt(at) !== SPACE) return finish(at, size, current);
  while (size < limit) {
    if (byteAt(at + 1) === 124) {
      const next = nodes + (load<usize>(node, NEXT) << NODE_SHIFT);
      const prefix = load<usize>(next, PREFIX_LENGTH);
      // Node 0 has a prefix that is too long to agree.
      if (inline.always(agreeing(next, at)) < prefix) break;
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
    inline.always(addFeature(size++, node, start, length));
    at = start + length;
  }
  return finish(at, size, (node - nodes) >> NODE_SHIFT);
}

/** Delimited text, from the start of the cell of column `current`. The detail is the number of cells read. */
export function scanCells(from: usize, to: usize, current: usize, first: usize, limit: usize, separator: i8): usize {
  const end = input + to;
  const separators = i8x16.splat(separator);
  let at = input + from;
  let size = first;
  let cells: usize = 0;
  for (let id = current; id; cells++) {
    if (at > end) break;
    if (size >= limit) break;
    const node = nodes + (id << NODE_SHIFT);
    const length = inline.always(findEither(at, end, separators, separators)) - at;
    if (length) {
      if (!inline.always(isPlainCell(at, length))) break;
      inline.always(addFeature(size++, node, at, length));
    }
    at += length + 1;
    id = load<usize>(node, NEXT);
  }
  return finish(at, size, cells);
}

/** The members of a JSON object, from the key that `expected` should have. The detail is the last one read, or 0. */
export function scanJson(from: usize, to: usize, expected: usize, first: usize, limit: usize): usize {
  const end = input + to;
  let at = input + from;
  let size = first;
  let last: usize = 0;
  for (let id = expected; size < limit; ) {
    const node = nodes + (id << NODE_SHIFT);
    const prefix = load<usize>(node, PREFIX_LENGTH);
    if (inline.always(agreeing(node, at)) < prefix) break;
    let start = at + prefix;
    if (byteAt(start) === SPACE) start++;
    let stop: usize;
    let after: usize;
    if (byteAt(start) === QUOTE) {
      stop = inline.always(findEither(++start, end, i8x16.splat(34), i8x16.splat(92)));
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
    if (!inline.always(isPlainCell(start, stop - start))) break;
    inline.always(addFeature(size++, node, start, stop - start));
    last = id;
    at = after;
    if (mark !== COMMA) break;
    if (byteAt(++at) === SPACE) {
      if (at < end) at++;
    }
    id = load<usize>(node, NEXT);
  }
  return finish(at, size, last);
}
