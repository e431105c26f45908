// The loops over a worker's data.
//
// A row is two floats: its margin, and its weight with the sign of its label. An entry is two words: its row's byte
// offset, and its column times 256 plus the number of entries that its row has in the block. A block's entries are
// padded to a multiple of four with entries of a row whose weight is 0.

// V8 rebuilds a vector constant at each use, and loading one from memory is faster.
const CONSTANTS = memory.data<f32>([
  Mathf.LOG2E,
  12582912,
  Mathf.LN2,
  60,
  -60,
  0.25,
  -0.0,
  1,
  1 / 2.0,
  1 / 6.0,
  1 / 24.0,
  1 / 120.0,
  1 / 720.0,
]);
const LOG2E = 0;
const ROUNDER = 1;
const LN2 = 2;
const HIGHEST = 3;
const LOWEST = 4;
const QUARTER = 5;
const SIGN = 6;
const ONE = 7;

function constant(index: usize): v128 {
  return v128.load32_splat(CONSTANTS + (index << 2));
}

function horner(sum: v128, x: v128, index: usize): v128 {
  return f32x4.add(f32x4.mul(sum, x), inline.always(constant(index)));
}

/** Accurate to about seven digits. The exponent is clamped to ±60, so that nothing overflows. */
function exp(exponent: v128): v128 {
  const held = f32x4.pmin(f32x4.pmax(exponent, inline.always(constant(LOWEST))), inline.always(constant(HIGHEST)));
  const rounded = f32x4.add(f32x4.mul(held, inline.always(constant(LOG2E))), inline.always(constant(ROUNDER)));
  const whole = f32x4.sub(rounded, inline.always(constant(ROUNDER)));
  const rest = f32x4.sub(held, f32x4.mul(whole, inline.always(constant(LN2))));
  let sum = inline.always(horner(inline.always(constant(ONE + 5)), rest, ONE + 4));
  sum = inline.always(horner(inline.always(horner(sum, rest, ONE + 3)), rest, ONE + 2));
  sum = inline.always(horner(inline.always(horner(sum, rest, ONE + 1)), rest, ONE));
  return i32x4.add(inline.always(horner(sum, rest, ONE)), i32x4.shl(rounded, 23));
}

function twoRows(entry: usize, rows: usize): v128 {
  return v128.load64_lane(rows + load<usize>(entry, 8), v128.load64_zero(rows + load<usize>(entry)), 1);
}

function columnOf(entry: usize): usize {
  return load<usize>(entry, 4) >> 8;
}

function accumulate(sum: usize, pair: v128): void {
  v128.store(sum, f64x2.add(v128.load(sum), f64x2.promote_low_f32x4(pair)));
}

function sweep(
  entries: usize,
  count: usize,
  values: usize,
  rows: usize,
  radii: usize,
  sums: usize,
  hasValues: bool,
): void {
  const lowByte = i32x4.splat(255);
  let value = values;
  for (let at = entries, end = entries + (count << 3); at < end; at += 32) {
    const front = inline.always(twoRows(at, rows));
    const back = inline.always(twoRows(at + 16, rows));
    const weights = v128.shuffle<f32>(front, back, 1, 3, 5, 7);
    const signs = v128.and(weights, inline.always(constant(SIGN)));
    const odds = inline.always(exp(v128.xor(v128.shuffle<f32>(front, back, 0, 2, 4, 6), signs)));
    const residual = f32x4.div(inline.always(constant(ONE)), f32x4.add(odds, inline.always(constant(ONE))));
    const a = inline.always(columnOf(at));
    const b = inline.always(columnOf(at + 8));
    const c = inline.always(columnOf(at + 16));
    const d = inline.always(columnOf(at + 24));
    let growth = v128.load32_lane(radii + (b << 2), v128.load32_zero(radii + (a << 2)), 1);
    growth = v128.load32_lane(radii + (d << 2), v128.load32_lane(radii + (c << 2), growth, 2), 3);
    const rowEntries = v128.and(v128.shuffle<f32>(v128.load(at), v128.load(at, 16), 1, 3, 5, 7), lowByte);
    let slope = f32x4.mul(weights, residual);
    let mass = f32x4.mul(v128.xor(weights, signs), f32x4.convert_i32x4_s(rowEntries));
    if (hasValues) {
      const x = v128.load(value);
      value += 16;
      growth = inline.always(exp(f32x4.mul(growth, f32x4.abs(x))));
      slope = f32x4.mul(slope, x);
      mass = f32x4.mul(mass, f32x4.mul(x, x));
    }
    const variance = f32x4.mul(f32x4.mul(odds, residual), residual);
    const curvature = f32x4.mul(mass, f32x4.pmin(f32x4.mul(variance, growth), inline.always(constant(QUARTER))));
    const ab = v128.shuffle<f32>(slope, curvature, 0, 4, 1, 5);
    const cd = v128.shuffle<f32>(slope, curvature, 2, 6, 3, 7);
    inline.always(accumulate(sums + (a << 4), ab));
    inline.always(accumulate(sums + (b << 4), v128.shuffle<f64>(ab, ab, 1, 1)));
    inline.always(accumulate(sums + (c << 4), cd));
    inline.always(accumulate(sums + (d << 4), v128.shuffle<f64>(cd, cd, 1, 1)));
  }
}

/**
 * Adds to each column's two doubles in `sums`: its negated gradient, and a bound on its curvature within its trust
 * region. `radii` has each region's radius, or the exponential of the radius if there are no `values`. Columns that
 * share a row move its margin together, so the row's curvature counts once for each of them.
 */
export function gradients(entries: usize, count: usize, values: usize, rows: usize, radii: usize, sums: usize): void {
  if (values) inline.always(sweep(entries, count, values, rows, radii, sums, true));
  else inline.always(sweep(entries, count, values, rows, radii, sums, false));
}

function stepOf(entry: usize, steps: usize): f32 {
  return load<f32>(steps + (inline.always(columnOf(entry)) << 2));
}

function move(entry: usize, rows: usize, by: f32): void {
  const row = rows + load<usize>(entry);
  store<f32>(row, load<f32>(row) + by);
}

/** Moves the margins by a step for each column. */
export function addSteps(entries: usize, count: usize, values: usize, rows: usize, steps: usize): void {
  const end = entries + (count << 3);
  if (values) {
    for (let at = entries, value = values; at < end; at += 8, value += 4)
      inline.always(move(at, rows, inline.always(stepOf(at, steps)) * load<f32>(value)));
    return;
  }
  for (let at = entries; at < end; at += 32) {
    inline.always(move(at, rows, inline.always(stepOf(at, steps))));
    inline.always(move(at + 8, rows, inline.always(stepOf(at + 8, steps))));
    inline.always(move(at + 16, rows, inline.always(stepOf(at + 16, steps))));
    inline.always(move(at + 24, rows, inline.always(stepOf(at + 24, steps))));
  }
}

/** Moves the entries of the columns with a non-zero flag to the front, in order, and returns their number. */
export function keepActive(entries: usize, count: usize, values: usize, flags: usize): usize {
  let kept: usize = 0;
  for (let at: usize = 0; at < count; at++) {
    const from = entries + (at << 3);
    if (!load<u8>(flags + inline.always(columnOf(from)))) continue;
    const entry = load<u64>(from);
    store<u64>(from, load<u64>(entries + (kept << 3)));
    store<u64>(entries + (kept << 3), entry);
    if (values) {
      const value = load<f32>(values + (at << 2));
      store<f32>(values + (at << 2), load<f32>(values + (kept << 2)));
      store<f32>(values + (kept << 2), value);
    }
    kept++;
  }
  return kept;
}

/** Applies momentum to each margin, and stores the margin from before in `earlier`. */
export function extrapolate(rows: usize, count: usize, earlier: usize, momentum: f32): void {
  for (let row: usize = 0; row < count; row++) {
    const margin = load<f32>(rows + (row << 3));
    store<f32>(rows + (row << 3), margin + momentum * (margin - load<f32>(earlier + (row << 2))));
    store<f32>(earlier + (row << 2), margin);
  }
}

/** The weighted log loss of rows that are padded to a multiple of four. */
export function loss(rows: usize, count: usize): f64 {
  let total = f64x2.splat(0);
  for (let at = rows, end = rows + (count << 3); at < end; at += 32) {
    const weights = v128.shuffle<f32>(v128.load(at), v128.load(at, 16), 1, 3, 5, 7);
    const margins = v128.shuffle<f32>(v128.load(at), v128.load(at, 16), 0, 2, 4, 6);
    const agreement = v128.xor(margins, v128.and(weights, inline.always(constant(SIGN))));
    const small = inline.always(exp(f32x4.neg(f32x4.abs(margins))));
    // log(1 + e) is twice the inverse hyperbolic tangent of e / (2 + e), whose series is short for e up to 1.
    const ratio = f32x4.div(small, f32x4.add(small, f32x4.splat(2)));
    const square = f32x4.mul(ratio, ratio);
    let series = f32x4.splat(0);
    for (let power: f32 = 15; power > 0; power -= 2)
      series = f32x4.add(f32x4.mul(series, square), f32x4.splat(2 / power));
    const each = f32x4.add(f32x4.mul(series, ratio), f32x4.pmax(f32x4.neg(agreement), f32x4.splat(0)));
    const weighted = f32x4.mul(each, f32x4.abs(weights));
    total = f64x2.add(total, f64x2.promote_low_f32x4(weighted));
    total = f64x2.add(total, f64x2.promote_low_f32x4(v128.shuffle<f64>(weighted, weighted, 1, 1)));
  }
  return f64x2.extract_lane(total, 0) + f64x2.extract_lane(total, 1);
}
