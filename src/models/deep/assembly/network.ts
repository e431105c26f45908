// The network over one row. With t for a feature's value times its embedding, its inputs are two vectors: the sum of t,
// and the sum of the elementwise products of all pairs of t. Its output is the total of the second vector, which is a
// factorisation machine's term, plus one layer of rectified linear units over both.
//
// `end` is the end of the row's list in `actives`. `copy` is 0 for the weights as pulled, and `span` for the local ones.
import { learnGroup, listActives, span, VALUE } from '../../../learning/assembly/factor-rows';
import { addAt, clear, finite, sumOfLanes } from '../../../learning/assembly/groups';
import { clamp } from '../../../learning/assembly/loss';
import { actives, floatAt, intAt, partials, setFloat, starts } from '../../../records/assembly/memory';
import { ON_PRODUCTS, ON_SUMS, SCALARS, UNITS, unitHome } from './dense-keys';

/** Each of these arrays has room for a vector of the largest rank. */
const ARRAY_BYTES: usize = 1088;
export const SUMS: usize = partials;
const PRODUCTS: usize = SUMS + ARRAY_BYTES;
/** The derivatives of the output with respect to the two inputs. */
export const BY_SUMS: usize = PRODUCTS + ARRAY_BYTES;
export const BY_PRODUCTS: usize = BY_SUMS + ARRAY_BYTES;
const GRADIENT: usize = BY_PRODUCTS + ARRAY_BYTES;
/** Each unit's input, before it is rectified. */
export const UNIT_INPUTS: usize = GRADIENT + ARRAY_BYTES;
export const NETWORK_END: usize = UNIT_INPUTS + ARRAY_BYTES;

// The floats of a unit's `SCALARS`.
export const BIAS: usize = 0;
export const OUTPUT_WEIGHT: usize = 1;

/** Scaled values are within this bound already. Without scaling, it keeps the products of large values in range. */
const MAX_VALUE: f32 = 4;

/** Lists a row's features that have embeddings, and returns where the list ends. */
export function listEmbedded(row: usize): usize {
  const end = inline.always(listActives((intAt(starts, row) as usize) << 2, (intAt(starts, row + 1) as usize) << 2));
  for (let item = actives; item < end; item += 16)
    store<f32>(item, inline.always(clamp<f32>(load<f32>(item, VALUE), MAX_VALUE)), VALUE);
  return end;
}

/** A unit's keys may lie on different shards, which start them at different moments. */
export function isStarted(unit: usize): bool {
  return unitHome(unit, ON_SUMS) !== 0 && unitHome(unit, ON_PRODUCTS) !== 0 && unitHome(unit, SCALARS) !== 0;
}

/** Writes the two inputs, and returns the total of the products. */
function pool(end: usize, copy: usize): f32 {
  const bytes = span;
  let total = f32x4.splat(0);
  for (let at: usize = 0; at < bytes; at += 16) {
    let sums = f32x4.splat(0);
    let products = f32x4.splat(0);
    for (let item = actives; item < end; item += 16) {
      const term = f32x4.mul(v128.load32_splat(item, VALUE), v128.load(load<usize>(item) + copy + at));
      products = f32x4.add(products, f32x4.mul(sums, term));
      sums = f32x4.add(sums, term);
    }
    v128.store(at, sums, SUMS);
    v128.store(at, products, PRODUCTS);
    total = f32x4.add(total, products);
  }
  return inline.always(sumOfLanes(total));
}

/** Returns the network's output, and leaves its inputs and `UNIT_INPUTS` for a backward pass. */
export function forward(end: usize, copy: usize): f32 {
  const bytes = span;
  let output = pool(end, copy);
  for (let unit: usize = 0; unit < UNITS; unit++) {
    setFloat(UNIT_INPUTS, unit, 0);
    if (!inline.always(isStarted(unit))) continue;
    const onSums = unitHome(unit, ON_SUMS) + copy;
    const onProducts = unitHome(unit, ON_PRODUCTS) + copy;
    const scalars = unitHome(unit, SCALARS) + copy;
    let total = f32x4.splat(0);
    for (let at: usize = 0; at < bytes; at += 16) {
      const fromSums = f32x4.mul(v128.load(onSums + at), v128.load(at, SUMS));
      const fromProducts = f32x4.mul(v128.load(onProducts + at), v128.load(at, PRODUCTS));
      total = f32x4.add(total, f32x4.add(fromSums, fromProducts));
    }
    const input = floatAt(scalars, BIAS) + inline.always(sumOfLanes(total));
    setFloat(UNIT_INPUTS, unit, input);
    output += floatAt(scalars, OUTPUT_WEIGHT) * max<f32>(0, input);
  }
  return finite(output as f64) as f32;
}

/** Sets `BY_SUMS` and `BY_PRODUCTS` to what they would be without any unit. */
export function startBackward(): void {
  for (let at: usize = 0; at < span; at += 16) {
    v128.store(at, f32x4.splat(0), BY_SUMS);
    v128.store(at, f32x4.splat(1), BY_PRODUCTS);
  }
}

/** Adds a unit's part. `slope` is the derivative of the output with respect to the unit's input. */
export function addBackward(unit: usize, copy: usize, slope: f32): void {
  const onSums = unitHome(unit, ON_SUMS) + copy;
  const onProducts = unitHome(unit, ON_PRODUCTS) + copy;
  const slopes = f32x4.splat(slope);
  for (let at: usize = 0; at < span; at += 16) {
    inline.always(addAt(BY_SUMS + at, f32x4.mul(slopes, v128.load(onSums + at))));
    inline.always(addAt(BY_PRODUCTS + at, f32x4.mul(slopes, v128.load(onProducts + at))));
  }
}

/** Takes a step for every weight that the row uses. Call it after `forward` with the local weights. */
export function learnNetwork(end: usize, error: f32, step: f32, beta: f32, concurrency: f32): void {
  const bytes = span;
  startBackward();
  inline.always(clear(GRADIENT, bytes));
  for (let unit: usize = 0; unit < UNITS; unit++) {
    const input = floatAt(UNIT_INPUTS, unit);
    if (!(input > 0)) continue;
    const scalars = unitHome(unit, SCALARS);
    const slope = floatAt(scalars + bytes, OUTPUT_WEIGHT);
    inline.always(addBackward(unit, bytes, slope));
    learnGroup(unitHome(unit, ON_SUMS), SUMS, error * slope, 0, step, beta, concurrency);
    learnGroup(unitHome(unit, ON_PRODUCTS), PRODUCTS, error * slope, 0, step, beta, concurrency);
    setFloat(GRADIENT, BIAS, slope);
    setFloat(GRADIENT, OUTPUT_WEIGHT, input);
    learnGroup(scalars, GRADIENT, error, 0, step, beta, concurrency);
  }
  for (let item = actives; item < end; item += 16) {
    const home = load<usize>(item);
    const value = v128.load32_splat(item, VALUE);
    for (let at: usize = 0; at < bytes; at += 16) {
      const others = f32x4.sub(v128.load(at, SUMS), f32x4.mul(value, v128.load(home + bytes + at)));
      v128.store(at, f32x4.add(v128.load(at, BY_SUMS), f32x4.mul(v128.load(at, BY_PRODUCTS), others)), GRADIENT);
    }
    inline.always(learnGroup(home, GRADIENT, error * load<f32>(item, VALUE), 0, step, beta, concurrency));
  }
}
