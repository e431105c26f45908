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

export function readVarint(): u64 {
  const start = at;
  const byte = byteAt(start);
  if (u32(byte >= 128) | u32(start >= end)) return readLongVarint();
  at = start + 1;
  return byte;
}

export function readZigzag(): i64 {
  const zigzag = inline.always(readVarint());
  return ((zigzag >> 1) ^ (0 - (zigzag & 1))) as i64;
}
