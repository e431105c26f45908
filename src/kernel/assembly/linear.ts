// One batch of a sparse linear model, on a local copy of the weights that it touches.
import { COUNT, entryOf } from './key-index';
import {
  floatAt,
  ids,
  intAt,
  labels,
  offsets,
  order,
  scales,
  scores,
  setFloat,
  setInt,
  starts,
  states,
  values,
  weights,
  wireCounts,
  wireValues,
} from './memory';

// A key's state.
const STATE_BYTES: usize = 20;
const PULLED: usize = 0;
const WEIGHT: usize = 4;
const ACCUMULATOR: usize = 8;
const GRADIENT: usize = 12;
const SQUARES: usize = 16;

/** A value counts as at most this many times its key's scale, which is about the largest value seen before. */
const HEADROOM: f32 = 4;
const MAX_GRADIENT: f32 = 1e15;
/** The largest error that is learned from, in units of the labels' scale, so that one wild label cannot freeze a key. */
const MAX_SCALED_ERROR: f64 = 100;

function clamp<Float>(value: Float, bound: Float): Float {
  return max<Float>(-bound, min<Float>(bound, value));
}

/**
 * Takes the pulled weight, accumulator and scale of each key. Returns whether any scale is other than 1.
 * `scales` holds two floats a key: the stored scale, and the largest value in this batch.
 */
export function scatter(size: i32): bool {
  let hasScales = 0;
  for (let place = 0; place < size; place++) {
    const id = intAt(order, place);
    const state = states + (id as usize) * STATE_BYTES;
    const weight = floatAt(wireValues, 3 * place);
    const scale = floatAt(wireValues, 3 * place + 2);
    store<f32>(state, weight, PULLED);
    store<f32>(state, weight, WEIGHT);
    store<f32>(state, floatAt(wireValues, 3 * place + 1), ACCUMULATOR);
    store<u64>(state, 0, GRADIENT);
    hasScales |= i32(scale !== 1) & i32(scale !== 0);
  }
  return hasScales !== 0;
}

/**
 * Divides each value by its key's scale, after Ross, Mineiro and Langford, "Normalized online learning" (2013), so that
 * one rate serves features of any size. A new key's scale is its largest value here.
 */
export function normalize(size: i32, features: i32): void {
  for (let place = 0; place < size; place++) {
    const id = intAt(order, place);
    setFloat(scales, 2 * id, floatAt(wireValues, 3 * place + 2));
    setFloat(scales, 2 * id + 1, 1e-30);
  }
  for (let feature = 0; feature < features; feature++) {
    const largest = 2 * intAt(ids, feature) + 1;
    const magnitude = abs(floatAt(values, feature));
    if (magnitude > floatAt(scales, largest)) setFloat(scales, largest, magnitude);
  }
  for (let feature = 0; feature < features; feature++) {
    const id = intAt(ids, feature);
    const stored = floatAt(scales, 2 * id);
    const value = floatAt(values, feature) / select<f32>(stored, floatAt(scales, 2 * id + 1), stored > 0);
    setFloat(values, feature, abs(value) > HEADROOM ? copysign(HEADROOM, value) : value);
  }
}

/**
 * Scores every row with the weights as pulled. With a `rate` it also learns, by a damped pass: each row moves the local
 * weights as if all `concurrency` batches in flight made the same move, so that together they do not overshoot.
 * A `beta` of 0 stands for a fixed rate.
 */
export function run(
  rowCount: i32,
  isLogistic: bool,
  isNormalized: bool,
  center: f64,
  scale: f64,
  rate: f32,
  beta: f32,
  concurrency: f32,
): void {
  const allStates = states;
  const allIds = ids;
  const allValues = values;
  const step = concurrency * rate;
  for (let row = 0; row < rowCount; row++) {
    const start = intAt(starts, row);
    const end = intAt(starts, row + 1);
    const label = load<f64>(labels + ((row as usize) << 3));
    const offset = floatAt(offsets, row) as f64;
    // The pulled and the local weight lie side by side, so one vector makes both sums.
    let sums = f64x2.splat(0);
    for (let feature = start; feature < end; feature++) {
      const pair = f64x2.promote_low_f32x4(
        v128.load64_zero(allStates + (intAt(allIds, feature) as usize) * STATE_BYTES),
      );
      sums = f64x2.add(sums, f64x2.mul(pair, f64x2.splat(floatAt(allValues, feature) as f64)));
    }
    const local = f64x2.extract_lane(sums, 1);
    setFloat(scores, 3 * row, clamp<f64>(center + scale * f64x2.extract_lane(sums, 0) + offset, 1e30) as f32);
    setFloat(scores, 3 * row + 1, label as f32);
    setFloat(scores, 3 * row + 2, floatAt(weights, row));
    if (rate === 0 || isNaN(label)) continue;

    let slope = isLogistic ? 1 / (1 + Math.exp(-local - offset)) - label : local - (label - offset - center) / scale;
    if (isNormalized) slope = clamp<f64>(slope, MAX_SCALED_ERROR);
    const error = clamp<f64>(slope * (floatAt(weights, row) as f64), MAX_GRADIENT) as f32;
    for (let feature = start; feature < end; feature++) {
      const state = allStates + (intAt(allIds, feature) as usize) * STATE_BYTES;
      let gradient = error * floatAt(allValues, feature);
      if (!isNormalized) gradient = clamp<f32>(gradient, MAX_GRADIENT);
      const squares = load<f32>(state, SQUARES) + gradient * gradient;
      store<f32>(state, load<f32>(state, GRADIENT) + gradient, GRADIENT);
      store<f32>(state, squares, SQUARES);
      const damping: f32 = beta > 0 ? beta + sqrt(load<f32>(state, ACCUMULATOR) + concurrency * squares) : 1;
      store<f32>(state, load<f32>(state, WEIGHT) - (step * gradient) / damping, WEIGHT);
    }
  }
}

/** Lays out what to push: each key's gradient, squared gradients and largest value, and its count. */
export function gather(size: i32, wasNormalized: bool): void {
  for (let place = 0; place < size; place++) {
    const id = intAt(order, place);
    const state = states + (id as usize) * STATE_BYTES;
    const gradient = load<f32>(state, GRADIENT);
    const squares = load<f32>(state, SQUARES);
    setFloat(wireValues, 3 * place, abs(gradient) > MAX_GRADIENT ? copysign(MAX_GRADIENT, gradient) : gradient);
    setFloat(wireValues, 3 * place + 1, squares > 1e30 ? 1e30 : squares);
    setFloat(wireValues, 3 * place + 2, wasNormalized ? floatAt(scales, 2 * id + 1) : 1);
    setInt(wireCounts, place, load<i32>(entryOf(id), COUNT));
  }
}
