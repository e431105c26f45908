// Building blocks for optimisers' rules. learning/optimizers/ has their TypeScript counterparts.
import { readHeads } from './heads';
import { parameters } from './memory';

const MAX_WEIGHT: f64 = 1e15;

/** Returns one of the numbers in the optimiser's `KernelRule.parameters`. */
export function parameter(index: usize): f64 {
  return load<f64>(index << 3, parameters);
}

export function softThreshold(value: f64, by: f64): f64 {
  if (by === 0) return value + 0;
  if (value > by) return value - by;
  return value < -by ? value + by : 0;
}

/** Returns the weight after one step of proximal gradient descent on the summed gradient of `count` examples. */
export function proximalStep(weight: f64, gradient: f64, rate: f64, l1: f64, l2: f64, count: f64): f64 {
  const shrunk = inline.always(softThreshold(weight - rate * gradient, rate * l1 * count));
  return max(-MAX_WEIGHT, min(MAX_WEIGHT, shrunk / (1 + rate * l2 * count)));
}

class StoredWeight {
  weight(state: f32, _accumulator: f32): f32 {
    return state;
  }
}

/** The read function of every rule whose state is the weight itself. */
export function readStoredWeights(first: usize, end: usize, valueBytes: usize): void {
  readHeads<StoredWeight>(first, end, valueBytes);
}
