// Levels and dictionary indices, which Parquet stores as a mix of repeated and bit-packed runs.

// The words of a decoder's state. ../runs.ts sets them up.
const AT: usize = 0;
const END: usize = 4;
const WIDTH: usize = 8;
const LEFT_IN_RUN: usize = 12;
const IS_PACKED: usize = 16;
/** The value of a repeated run, or the next bit of a packed one. */
const DETAIL: usize = 20;

/** Reads a run's header, and returns false if the data ends first. */
function startRun(state: usize): bool {
  let at = load<usize>(state, AT);
  const end = load<usize>(state, END);
  let header: u32 = 0;
  let byte: u32 = 128;
  for (let shift: u32 = 0; byte >= 128; shift += 7) {
    if (at >= end) return false;
    byte = load<u8>(at++) as u32;
    header |= (byte & 127) << shift;
  }
  const width = load<u32>(state, WIDTH);
  const isPacked = header & 1;
  store<u32>(state, isPacked, IS_PACKED);
  if (isPacked) {
    store<u32>(state, (header >> 1) << 3, LEFT_IN_RUN);
    store<u32>(state, 0, DETAIL);
  } else {
    store<u32>(state, header >> 1, LEFT_IN_RUN);
    store<u32>(state, (load<u64>(at) & (((1 as u64) << width) - 1)) as u32, DETAIL);
    at += (width + 7) >> 3;
  }
  store<usize>(state, at, AT);
  return at <= end;
}

function unpack(state: usize, out: usize, count: u32): bool {
  const at = load<usize>(state, AT);
  const width = load<u32>(state, WIDTH);
  let bit = load<u32>(state, DETAIL);
  const bitsLeft = ((load<usize>(state, END) - at) as u64) << 3;
  if ((count as u64) * width + bit > bitsLeft) return false;
  const mask = ((1 as u64) << width) - 1;
  const stop = out + (count << 2);
  for (let next = out; next < stop; next += 4) {
    store<u32>(next, ((load<u64>(at + (bit >> 3)) >> (bit & 7)) & mask) as u32);
    bit += width;
  }
  store<usize>(state, at + (bit >> 3), AT);
  store<u32>(state, bit & 7, DETAIL);
  return true;
}

function repeat(value: i32, out: usize, count: u32): void {
  const values = i32x4.splat(value);
  const stop = out + (count << 2);
  for (let next = out; next < stop; next += 16) v128.store(next, values);
}

/** Decodes the next `count` values as 32-bit words. It returns false if the data ends first. */
export function readRuns(state: usize, out: usize, count: u32): bool {
  for (let done: u32 = 0; done < count; ) {
    if (load<u32>(state, LEFT_IN_RUN) === 0 && !startRun(state)) return false;
    const left = load<u32>(state, LEFT_IN_RUN);
    const taken = min(left, count - done);
    const next = out + (done << 2);
    if (!load<u32>(state, IS_PACKED)) repeat(load<i32>(state, DETAIL), next, taken);
    else if (!unpack(state, next, taken)) return false;
    store<u32>(state, left - taken, LEFT_IN_RUN);
    done += taken;
  }
  return true;
}

export function countEqual(levels: usize, count: u32, level: i32): u32 {
  const wanted = i32x4.splat(level);
  let equal: u32 = 0;
  let index: u32 = 0;
  for (; index + 4 <= count; index += 4)
    equal += popcnt(i32x4.bitmask(i32x4.eq(v128.load(levels + (index << 2)), wanted)));
  for (; index < count; index++) equal += u32(load<i32>(levels + (index << 2)) === level);
  return equal;
}
