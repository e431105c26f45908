// Reads and moves the first weight of each key whose slot has been found. The rules are those of optimizers/ftrl.ts and
// optimizers/descent.ts, operation for operation, and a test holds them to the same bits.
import { ACCUMULATOR, addresses, COUNT, counts, SCALE, SEEN, STATE, values } from './memory';

const FTRL: u32 = 0;
const ADAGRAD: u32 = 1;
const MAX_WEIGHT: f64 = 1e15;
const MAX_ACCUMULATOR: f64 = 1e36;

function softThreshold(value: f64, by: f64): f64 {
  if (by === 0) return value + 0;
  if (value > by) return value - by;
  return value < -by ? value + by : 0;
}

function ftrlWeight(z: f64, root: f64, inverseRate: f64, base: f64, l1: f64): f64 {
  return inline.always(softThreshold(-z, l1)) / (base + root * inverseRate);
}

/** Puts each key's weight, accumulator and scale in `values`. An empty slot reads as a key that has learned nothing. */
export function read(
  first: usize,
  end: usize,
  valueBytes: usize,
  rule: u32,
  rate: f64,
  beta: f64,
  l1: f64,
  l2: f64,
): void {
  const inverseRate = 1 / rate;
  const base = beta / rate + l2;
  for (let at = first << 2, to = values + first * valueBytes; at < end << 2; at += 4, to += valueBytes) {
    const slot = load<usize>(at, addresses);
    const accumulator = load<f32>(slot, ACCUMULATOR);
    let weight = load<f32>(slot, STATE);
    if (rule === FTRL)
      weight = inline.always(ftrlWeight(weight as f64, sqrt(accumulator as f64), inverseRate, base, l1)) as f32;
    store<f32>(to, weight);
    store<f32>(to, accumulator, 4);
    store<u32>(to, load<u32>(slot, SCALE), 8);
  }
}

/** Applies each key's summed gradient, squares and largest value. A key with a count of 0 is passed over. */
export function update(
  first: usize,
  end: usize,
  valueBytes: usize,
  now: i32,
  halfLife: f64,
  rule: u32,
  rate: f64,
  beta: f64,
  l1: f64,
  l2: f64,
): void {
  const inverseRate = 1 / rate;
  const base = beta / rate + l2;
  for (let at = first << 2, from = values + first * valueBytes; at < end << 2; at += 4, from += valueBytes) {
    const rows = load<u32>(at, counts);
    if (!rows) continue;
    const slot = load<usize>(at, addresses);
    const gradient = load<f32>(from) as f64;
    const state = load<f32>(slot, STATE) as f64;
    const before = load<f32>(slot, ACCUMULATOR) as f64;
    let accumulator = before;
    if (halfLife > 0) accumulator *= 2 ** (-(rows as f64) / halfLife);
    accumulator += load<f32>(from, 4) as f64;
    if (accumulator > MAX_ACCUMULATOR) accumulator = MAX_ACCUMULATOR;
    const stored = accumulator as f32;
    store<f32>(slot, stored, ACCUMULATOR);
    if (rule === FTRL) {
      const roots = f64x2.sqrt(f64x2(before, stored as f64));
      const root = f64x2.extract_lane(roots, 0);
      const weight = inline.always(ftrlWeight(state, root, inverseRate, base, l1));
      const change = gradient - (f64x2.extract_lane(roots, 1) - root) * inverseRate * weight;
      store<f32>(slot, (state + change) as f32, STATE);
    } else {
      const step = rule === ADAGRAD ? rate / (beta + sqrt(accumulator)) : rate;
      const shrunk = inline.always(softThreshold(state - step * gradient, step * l1 * (rows as f64)));
      const weight = shrunk / (1 + step * l2 * (rows as f64));
      store<f32>(slot, max(-MAX_WEIGHT, min(MAX_WEIGHT, weight)) as f32, STATE);
    }
    const seen = load<u32>(slot, COUNT);
    const largest = load<f32>(from, 8);
    const scale = load<f32>(slot, SCALE);
    // The better known a key is, the less one push may stretch its scale, so that an outlier cannot silence it.
    if (largest > scale)
      store<f32>(slot, min(largest as f64, (scale as f64) * (1 + 8 / sqrt((seen as f64) + 1))) as f32, SCALE);
    store<u32>(slot, select<u32>(u32.MAX_VALUE, seen + rows, seen + rows < seen), COUNT);
    store<i32>(slot, now, SEEN);
  }
}
