// Lists the positions of a record's delimiters, which are called its marks. A search for each one would have to wait for
// the previous search, which takes about twenty cycles. With the list, the processor works on several values at once.
import { marks } from './memory';

function marksAmong(at: usize, one: v128, other: v128, limit: v128): u64 {
  const bytes = v128.load(at);
  const named = v128.or(i8x16.eq(bytes, one), i8x16.eq(bytes, other));
  return i8x16.bitmask(v128.or(named, i8x16.eq(i8x16.min_u(bytes, limit), bytes))) as u32 as u64;
}

/** Writes the position of the lowest bit, and returns the other bits. */
function writeOne(target: usize, block: usize, bits: u64): u64 {
  store<usize>(target, block + (ctz(bits) as usize));
  return bits & (bits - 1);
}

function writeFour(target: usize, block: usize, bits: u64): u64 {
  const afterTwo = inline.always(writeOne(target + 4, block, writeOne(target, block, bits)));
  return inline.always(writeOne(target + 12, block, writeOne(target + 8, block, afterTwo)));
}

/**
 * Fills `marks` with the address of each byte that equals `one` or `other`, or is at most `limit`. The zero byte at `end`
 * is the last of them that counts.
 */
export function listMarks(start: usize, end: usize, one: u32, other: u32, limit: u32): void {
  const ones = i8x16.splat(one as i8);
  const others = i8x16.splat(other as i8);
  const limits = i8x16.splat(limit as i8);
  let listEnd = marks;
  for (let block = start; block <= end; block += 64) {
    let bits = inline.always(marksAmong(block, ones, others, limits));
    bits |= inline.always(marksAmong(block + 16, ones, others, limits)) << 16;
    bits |= inline.always(marksAmong(block + 32, ones, others, limits)) << 32;
    bits |= inline.always(marksAmong(block + 48, ones, others, limits)) << 48;
    let target = listEnd;
    listEnd += (popcnt(bits) as usize) << 2;
    // Writing too many positions, which the next block overwrites, is cheaper than a branch after each.
    do {
      bits = inline.always(writeFour(target + 16, block, writeFour(target, block, bits)));
      target += 32;
    } while (bits);
  }
}

/** A scanner's cursor is a byte offset in `marks`, and moves in steps of this size. */
export const NEXT_MARK: usize = 4;

export function markAt(cursor: usize): usize {
  return load<usize>(cursor, marks);
}
