// The rule of ../ftrl.ts, for the table's kernel.
import { readHeads, updateHeads } from '../../../parameter-server/table/assembly/heads';
import { parameter, softThreshold } from '../../../parameter-server/table/assembly/rules';

const INVERSE_RATE = 0;
const BASE = 1;
const L1 = 2;

function weightOf(z: f64, root: f64): f64 {
  return inline.always(softThreshold(-z, parameter(L1))) / (parameter(BASE) + root * parameter(INVERSE_RATE));
}

class Ftrl {
  weight(z: f32, accumulator: f32): f32 {
    return inline.always(weightOf(z as f64, sqrt(accumulator as f64))) as f32;
  }

  nextState(z: f64, gradient: f64, oldAccumulator: f64, newAccumulator: f64, _count: f64): f64 {
    // The new accumulator is rounded as it is when stored, so that the next update starts from the same root.
    const roots = f64x2.sqrt(f64x2(oldAccumulator, newAccumulator as f32 as f64));
    const root = f64x2.extract_lane(roots, 0);
    const weight = inline.always(weightOf(z, root));
    return z + (gradient - (f64x2.extract_lane(roots, 1) - root) * parameter(INVERSE_RATE) * weight);
  }
}

export function readFtrl(first: usize, end: usize, valueBytes: usize): void {
  readHeads<Ftrl>(first, end, valueBytes);
}

export function updateFtrl(first: usize, end: usize, valueBytes: usize, now: i32, halfLife: f64): void {
  updateHeads<Ftrl>(first, end, valueBytes, now, halfLife);
}
