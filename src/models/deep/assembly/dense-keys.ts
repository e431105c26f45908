// The dense weights are stored as the factors of keys that every batch pulls. These keys are numbered after the keys of
// the rows. Each hidden unit has three, and the last key holds the network's share of the blend.
import {
  distinct,
  homes,
  intAt,
  order,
  setFloat,
  setInt,
  wideValues,
  wireCounts,
} from '../../../records/assembly/memory';

/** This must match ../network.ts. */
export const UNITS: usize = 16;

// A unit's keys hold its weights on the sums, its weights on the products, and then its bias and output weight.
export const ON_SUMS: usize = 0;
export const ON_PRODUCTS: usize = 1;
export const SCALARS: usize = 2;
const KEYS_PER_UNIT: usize = 3;

let firstNumber: usize = 0;

/** Call it before a pass. `size` counts all keys of the batch. */
export function findDenseKeys(size: usize): void {
  firstNumber = size - KEYS_PER_UNIT * UNITS;
}

/** A home is 0 until its shard has had a push. */
export function unitHome(unit: usize, part: usize): usize {
  return intAt(homes, firstNumber + KEYS_PER_UNIT * unit + part) as usize;
}

export function shareHome(): usize {
  return intAt(homes, firstNumber + KEYS_PER_UNIT * UNITS) as usize;
}

/** Call it between `indexKeys` and `sortKeys`. */
export function addDenseKey(number: usize, high: u32, low: u32): void {
  setInt(distinct, 2 * number, high as usize);
  setInt(distinct, 2 * number + 1, low as usize);
}

/** Writes the scale and the count of each dense key in the push. */
export function pinDenseKeys(size: usize, width: usize, scale: f32, examples: usize): void {
  for (let place: usize = 0; place < size; place++) {
    if ((intAt(order, place) as usize) < firstNumber) continue;
    setFloat(wideValues, place * width + 2, scale);
    setInt(wireCounts, place, examples);
  }
}
