// Helpers for models whose keys have groups of floats after their head (see ../key-layout.ts). The heads use the arrays
// and code of linear.ts. A key's groups are copied to its "home": an area of `work`, padded to whole SIMD vectors.
import {
  floatAt,
  labels,
  logits,
  offsets,
  scores,
  setFloat,
  weights,
  wideValues,
  wireValues,
} from '../../records/assembly/memory';

/** Copies each key's head from the wide layout to the three-float layout that linear.ts reads. */
export function copyHeadsIn(size: usize, width: usize): void {
  for (let place: usize = 0; place < size; place++)
    v128.store(place * 12, v128.load((place * width) << 2, wideValues), wireValues);
}

export function copyHeadOut(place: usize, wire: usize): void {
  store<u64>(wire, load<u64>(place * 12, wireValues));
  store<u32>(wire, load<u32>(place * 12, wireValues + 8), 8);
}

export function copyHeadsOut(size: usize, width: usize): void {
  for (let place: usize = 0; place < size; place++)
    inline.always(copyHeadOut(place, wideValues + ((place * width) << 2)));
}

/** Returns the bytes of this many floats, rounded up to whole vectors. */
export function padded(floats: usize): usize {
  return ((floats + 3) >> 2) << 4;
}

/**
 * Zeroes memory, and may write up to a vector past the end. `memory.fill` leaves WebAssembly, so it is slow for short
 * runs.
 */
export function clear(at: usize, bytes: usize): void {
  for (const end = at + bytes; at < end; at += 16) v128.store(at, f32x4.splat(0));
}

/** Adds a vector to the one in memory, and returns the sum. */
export function addAt(address: usize, vector: v128): v128 {
  const total = f32x4.add(v128.load(address), vector);
  v128.store(address, total);
  return total;
}

export function sumOfLanes(vector: v128): f32 {
  const halves = f32x4.add(vector, v128.shuffle<f32>(vector, vector, 2, 3, 0, 1));
  return f32x4.extract_lane(halves, 0) + f32x4.extract_lane(halves, 1);
}

/** Clamps each lane to ±`bound`, and replaces a NaN from an overflow by 0. */
export function clampLanes(vector: v128, bound: v128): v128 {
  return f32x4.pmax(f32x4.pmin(v128.and(vector, f32x4.eq(vector, vector)), bound), f32x4.neg(bound));
}

export function finite(value: f64): f64 {
  return isNaN(value) ? 0 : max<f64>(-1e30, min<f64>(1e30, value));
}

/** A model that builds on the linear model reads each row's linear scores from `logits`, before any label scaling. */
export function keepLinearScores(row: usize, pulled: f32, local: f32): void {
  setFloat(logits, 2 * row, pulled);
  setFloat(logits, 2 * row + 1, local);
}

export function setScore(row: usize, margin: f64): void {
  setFloat(scores, 3 * row, finite(margin + (floatAt(offsets, row) as f64)) as f32);
  setFloat(scores, 3 * row + 1, load<f64>(row << 3, labels) as f32);
  setFloat(scores, 3 * row + 2, floatAt(weights, row));
}
