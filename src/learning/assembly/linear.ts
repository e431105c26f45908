// Scores and learns the first weight of each key in a batch, on a local copy of the weights. A key has two indices: its
// "place" in the pull and the push, and its "number" in `ids`. `order` maps places to numbers.
import {
  floatAt,
  ids,
  intAt,
  labels,
  offsets,
  order,
  pairs,
  scales,
  scores,
  setFloat,
  starts,
  sums,
  values,
  weights,
  wireCounts,
  wireValues,
} from '../../records/assembly/memory';
import { clamp, errorOf, MAX_GRADIENT } from './loss';

// `pairs` holds each key's weight as pulled beside its local weight, so that one vector computes both scores.
const LOCAL: usize = pairs + 4;
// `sums` holds four floats for each key: the accumulator that damps its local steps, and its sums of gradients, squared
// gradients and rows.
const GRADIENT: usize = sums + 4;
const SQUARES: usize = sums + 8;
const COUNT: usize = sums + 12;

/** Copies each key's pulled weight and accumulator to `pairs` and `sums`. Returns whether any scale is other than 1. */
export function scatter(size: usize): bool {
  let otherScales: u32 = 0;
  store<u64>(pairs, 0);
  v128.store(sums, f32x4.splat(0));
  for (let place: usize = 0; place < size; place++) {
    const number = load<usize>(place << 2, order);
    const wire = place * 12;
    v128.store64_lane(number << 3, v128.load32_splat(wire, wireValues), 0, pairs);
    v128.store(number << 4, v128.load32_zero(wire, wireValues + 4), sums);
    const scale = load<u32>(wire, wireValues + 8);
    otherScales |= min<u32>(scale, scale ^ reinterpret<u32>(1 as f32));
  }
  return otherScales !== 0;
}

// In the functions below, `at`, `first` and `end` are byte offsets into `ids` and `values`.

function pairAt(at: usize): v128 {
  return f64x2.promote_low_f32x4(v128.load64_zero(load<usize>(at, ids) << 3, pairs));
}

/** Returns a row's score with the weights as pulled in lane 0, and with the local weights in lane 1. */
export function dot(first: usize, end: usize, isBinary: bool): v128 {
  let total = f64x2.splat(0);
  let at = first;
  if (isBinary) {
    for (; at + 16 <= end; at += 16) {
      const two = f64x2.add(inline.always(pairAt(at)), inline.always(pairAt(at + 4)));
      total = f64x2.add(
        total,
        f64x2.add(two, f64x2.add(inline.always(pairAt(at + 8)), inline.always(pairAt(at + 12)))),
      );
    }
  }
  for (; at < end; at += 4) {
    const value = f64x2.promote_low_f32x4(v128.load32_splat(at, values));
    total = f64x2.add(total, f64x2.mul(inline.always(pairAt(at)), value));
  }
  return total;
}

/** `pair` is a key's byte offset in `pairs`. */
function addTo(pair: usize, increment: v128): v128 {
  const total = f32x4.add(v128.load(pair << 1, sums), increment);
  v128.store(pair << 1, total, sums);
  return total;
}

function stepDown(pair: usize, by: f32): void {
  store<f32>(pair, load<f32>(pair, LOCAL) - by, LOCAL);
}

function incrementFor(gradient: f32, concurrency: f32): v128 {
  const square = gradient * gradient;
  return f32x4(concurrency * square, gradient, square, 1);
}

/**
 * Adds an increment to the sums of each of four keys, and moves their local weights by `moves`, damped. The keys share
 * one square root and one division.
 */
function stepFour(at: usize, toA: v128, toB: v128, toC: v128, toD: v128, moves: v128, betas: v128): void {
  const a = load<usize>(at, ids) << 3;
  const b = load<usize>(at, ids + 4) << 3;
  const c = load<usize>(at, ids + 8) << 3;
  const d = load<usize>(at, ids + 12) << 3;
  const ab = v128.shuffle<f32>(inline.always(addTo(a, toA)), inline.always(addTo(b, toB)), 0, 4, 1, 5);
  const cd = v128.shuffle<f32>(inline.always(addTo(c, toC)), inline.always(addTo(d, toD)), 0, 4, 1, 5);
  const damped = f32x4.div(moves, f32x4.add(betas, f32x4.sqrt(v128.shuffle<f64>(ab, cd, 0, 2))));
  inline.always(stepDown(a, f32x4.extract_lane(damped, 0)));
  inline.always(stepDown(b, f32x4.extract_lane(damped, 1)));
  inline.always(stepDown(c, f32x4.extract_lane(damped, 2)));
  inline.always(stepDown(d, f32x4.extract_lane(damped, 3)));
}

/** Learns a row's features in fours, when every value is 1 and so they share one gradient. Returns where it stopped. */
function learnOnes(first: usize, end: usize, gradient: f32, step: f32, beta: f32, concurrency: f32): usize {
  const increment = inline.always(incrementFor(gradient, concurrency));
  const moves = f32x4.splat(step * gradient);
  let at = first;
  for (; at + 16 <= end; at += 16)
    inline.always(stepFour(at, increment, increment, increment, increment, moves, f32x4.splat(beta)));
  return at;
}

/** Like `learnOnes`, for values that have been scaled, and whose gradients therefore need no bound. */
function learnScaled(first: usize, end: usize, error: f32, step: f32, beta: f32, concurrency: f32): usize {
  const ones = f32x4.splat(1);
  let at = first;
  for (; at + 16 <= end; at += 16) {
    const gradients = f32x4.mul(f32x4.splat(error), v128.load(at, values));
    const squares = f32x4.mul(gradients, gradients);
    const damping = f32x4.mul(f32x4.splat(concurrency), squares);
    // These shuffles transpose the four vectors into one increment for each key.
    const frontAB = v128.shuffle<f32>(damping, gradients, 0, 4, 1, 5);
    const frontCD = v128.shuffle<f32>(damping, gradients, 2, 6, 3, 7);
    const backAB = v128.shuffle<f32>(squares, ones, 0, 4, 1, 5);
    const backCD = v128.shuffle<f32>(squares, ones, 2, 6, 3, 7);
    const toA = v128.shuffle<f64>(frontAB, backAB, 0, 2);
    const toB = v128.shuffle<f64>(frontAB, backAB, 1, 3);
    const toC = v128.shuffle<f64>(frontCD, backCD, 0, 2);
    const toD = v128.shuffle<f64>(frontCD, backCD, 1, 3);
    inline.always(stepFour(at, toA, toB, toC, toD, f32x4.mul(f32x4.splat(step), gradients), f32x4.splat(beta)));
  }
  return at;
}

export function learnWeights(
  first: usize,
  end: usize,
  error: f32,
  isBinary: bool,
  isNormalized: bool,
  step: f32,
  beta: f32,
  concurrency: f32,
): void {
  let at = first;
  if (isBinary && beta > 0) at = inline.always(learnOnes(first, end, error, step, beta, concurrency));
  else if (isNormalized && beta > 0) at = inline.always(learnScaled(first, end, error, step, beta, concurrency));
  for (; at < end; at += 4) {
    const pair = load<usize>(at, ids) << 3;
    let gradient = error * load<f32>(at, values);
    if (!isNormalized) gradient = inline.always(clamp<f32>(gradient, MAX_GRADIENT));
    const total = inline.always(addTo(pair, inline.always(incrementFor(gradient, concurrency))));
    const damping: f32 = beta > 0 ? beta + sqrt(f32x4.extract_lane(total, 0)) : 1;
    inline.always(stepDown(pair, (step * gradient) / damping));
  }
}

/**
 * Scores every row with the weights as pulled. With a `rate`, it also learns by a damped local pass: each row moves the
 * local weights as if all `concurrency` batches in flight made the same move, so that together they do not overshoot. A
 * `beta` of 0 means a fixed rate, and a `concurrency` of 0 yields plain gradients. With `scoresLocally`, a row's score
 * comes from the local weights just before they learn that row.
 */
export function run(
  rowCount: usize,
  isBinary: bool,
  loss: u32,
  isNormalized: bool,
  center: f64,
  scale: f64,
  rate: f32,
  beta: f32,
  concurrency: f32,
  scoresLocally: bool,
): void {
  const step = concurrency * rate;
  for (let row: usize = 0; row < rowCount; row++) {
    const first = (intAt(starts, row) as usize) << 2;
    const end = (intAt(starts, row + 1) as usize) << 2;
    const label = load<f64>(row << 3, labels);
    const offset = floatAt(offsets, row) as f64;
    const both = inline.always(dot(first, end, isBinary));
    const local = f64x2.extract_lane(both, 1);
    const margin = center + scale * (scoresLocally ? local : f64x2.extract_lane(both, 0)) + offset;
    setFloat(scores, 3 * row, inline.always(clamp<f64>(margin, 1e30)) as f32);
    setFloat(scores, 3 * row + 1, label as f32);
    setFloat(scores, 3 * row + 2, floatAt(weights, row));
    if (rate === 0 || isNaN(label)) continue;

    const error = inline.always(errorOf(row, local, loss, isNormalized, center, scale));
    inline.always(learnWeights(first, end, error, isBinary, isNormalized, step, beta, concurrency));
  }
}

/** Writes the push: each key's summed gradient, squared gradients, largest value and count. */
export function gather(size: usize, wasNormalized: bool): void {
  for (let place: usize = 0; place < size; place++) {
    const number = load<usize>(place << 2, order);
    const wire = place * 12;
    const squares = load<f32>(number << 4, SQUARES);
    store<f32>(wire, inline.always(clamp<f32>(load<f32>(number << 4, GRADIENT), MAX_GRADIENT)), wireValues);
    store<f32>(wire, squares > 1e30 ? 1e30 : squares, wireValues + 4);
    if (wasNormalized) store<f32>(wire, load<f32>(number << 3, scales + 4), wireValues + 8);
    else store<f32>(wire, 1, wireValues + 8);
    store<i32>(place << 2, load<f32>(number << 4, COUNT) as i32, wireCounts);
  }
}
