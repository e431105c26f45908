// Reads through one binary record. A fault does not unwind the walk. The walk gives up, which ends every loop at its
// next turn, and reads until then return harmless values: a length of 0, or at most eight bytes past the record.
import { byteAt } from '../../assembly/bytes';
import { marks } from '../../assembly/memory';

/**
 * The most work for one record, in values or turns of a loop. An item may take no bytes, so a record's length does not
 * bound it. It is also below the capacity of `cells`, and below the limit on items in ../avro-values.ts.
 */
const MAX_WORK = 1 << 18;
/** Deeper records are left to the host, whatever `input.limits.depth` allows. */
const MAX_DEPTH = 48;

export let at: usize = 0;
/** The end of the record, or of the part of it that is being read. */
export let end: usize = 0;
let workLeft = 0;
let depthLeft = 0;
/** The top of a stack of words. It borrows `marks`, which has room for MAX_WORK of them. */
let stackTop: usize = 0;

export function startWalk(start: usize, stop: usize, maxDepth: i32): void {
  at = start;
  end = stop;
  workLeft = MAX_WORK;
  depthLeft = min(maxDepth, MAX_DEPTH);
  stackTop = marks;
}

/** Leaves the record to the host. */
export function giveUp(): void {
  workLeft = -1;
}

export function isWalking(): bool {
  return workLeft >= 0;
}

/** Counts some work, and returns whether the walk goes on. */
export function spend(work: usize): bool {
  if (workLeft < 0) return false;
  workLeft -= work as i32;
  return workLeft >= 0;
}

export function descend(): void {
  if (--depthLeft < 0) giveUp();
}

export function ascend(): void {
  depthLeft++;
}

/** Returns the address of this many words. They may be used only if the walk goes on. */
export function push(words: usize): usize {
  const first = stackTop;
  if (spend(words)) stackTop += words << 2;
  return first;
}

export function popTo(address: usize): void {
  stackTop = address;
}

export function moveTo(position: usize): void {
  at = position;
}

export function endAt(position: usize): void {
  end = position;
}

/** Moves past a few bytes, or a count that `checkedLength` returned. It returns where they start. */
export function advance(length: usize): usize {
  const start = at;
  if (length > end - start) giveUp();
  else at = start + length;
  return start;
}

export function checkedLength(length: u64): usize {
  if (length <= ((end - at) as u64)) return length as usize;
  giveUp();
  return 0;
}

function readLongVarint(): u64 {
  let value: u64 = 0;
  let next = at;
  for (let shift: u64 = 0; next < end; shift += 7) {
    const byte = byteAt(next++) as u64;
    if (shift === 63 && byte > 1) break;
    value |= (byte & 127) << shift;
    if (byte < 128) {
      at = next;
      return value;
    }
  }
  giveUp();
  return 0;
}

/** Reads a number of any size. The processor cannot predict sizes, so up to eight bytes are read without a branch. */
export function readVarint(): u64 {
  const start = at;
  const word = load<u64>(start);
  const lastBytes = ~word & 0x8080808080808080;
  const next = start + ((ctz(lastBytes) >> 3) as usize) + 1;
  if (u32(!lastBytes) | u32(next > end)) return readLongVarint();
  at = next;
  // Each step closes the gaps between neighbouring groups: of 7 bits, of 14, and of 28.
  const sevens = word & (lastBytes ^ (lastBytes - 1)) & 0x7f7f7f7f7f7f7f7f;
  const fourteens = (sevens & 0x007f007f007f007f) | ((sevens & 0x7f007f007f007f00) >> 1);
  const halves = (fourteens & 0x00003fff00003fff) | ((fourteens & 0x3fff00003fff0000) >> 2);
  return (halves & 0x0fffffff) | ((halves >> 32) << 28);
}

/** Reads a number that usually takes one byte, such as a length or a tag. */
export function readShortVarint(): u64 {
  const start = at;
  const byte = byteAt(start);
  if (byte < 128) {
    if (start < end) {
      at = start + 1;
      return byte;
    }
  }
  return readVarint();
}

export function unzigzag(zigzag: u64): i64 {
  return ((zigzag >> 1) ^ (0 - (zigzag & 1))) as i64;
}

export function readZigzag(): i64 {
  return unzigzag(inline.always(readVarint()));
}
