// Scales the values of a batch by their keys' scales. `at` is a byte offset into `ids` and `values`.
import { floatAt, ids, intAt, order, scales, setFloat, values, wireValues } from '../../records/assembly/memory';
import { clampLanes } from './groups';

/** A value counts as at most this many times its key's scale, which is about the largest value seen before. */
const HEADROOM: f32 = 4;

function scalesOfTwo(at: usize): v128 {
  const first = v128.load64_zero(load<usize>(at, ids) << 3, scales);
  return v128.load64_lane(load<usize>(at, ids + 4) << 3, first, 1, scales);
}

/** Returns four values, scaled. Past the batch's end it reads the numbers of an earlier batch, which is harmless. */
function scaledFour(at: usize): v128 {
  const low = inline.always(scalesOfTwo(at));
  const high = inline.always(scalesOfTwo(at + 8));
  const stored = v128.shuffle<f32>(low, high, 0, 2, 4, 6);
  const largest = v128.shuffle<f32>(low, high, 1, 3, 5, 7);
  const divisors = v128.bitselect(stored, largest, f32x4.gt(stored, f32x4.splat(0)));
  return inline.always(clampLanes(f32x4.div(v128.load(at, values), divisors), f32x4.splat(HEADROOM)));
}

/**
 * Divides each value by its key's scale, after Ross, Mineiro and Langford, "Normalized online learning" (2013), so that
 * one rate serves features of any size. A new key's scale is its largest value here.
 * `scales` holds two floats a key: the stored scale, and the largest value in this batch.
 */
export function normalize(size: usize, features: usize): void {
  setFloat(scales, 0, 1);
  for (let place: usize = 0; place < size; place++) {
    const number = intAt(order, place);
    setFloat(scales, 2 * number, floatAt(wireValues, 3 * place + 2));
    setFloat(scales, 2 * number + 1, 1e-30);
  }
  // Which value is a key's largest is unpredictable, so these loops use vector instructions, which do not branch.
  const end = features << 2;
  for (let at: usize = 0; at < end; at += 4) {
    const pair = load<usize>(at, ids) << 3;
    const magnitude = f32x4.abs(v128.load32_zero(at, values));
    v128.store32_lane(pair, f32x4.pmax(v128.load32_zero(pair, scales + 4), magnitude), 0, scales + 4);
  }
  let at: usize = 0;
  for (; at + 16 <= end; at += 16) v128.store(at, inline.always(scaledFour(at)), values);
  for (; at < end; at += 4) v128.store32_lane(at, inline.always(scaledFour(at)), 0, values);
}
