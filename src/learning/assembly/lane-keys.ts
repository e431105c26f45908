// Stores the lanes of a batch's keys, scores a row with them, and takes one step. ../lanes.ts describes lanes and their
// place in a pull and a push. `first` and `end` are byte offsets into `ids` and `values`.
import { ids, order, pairs, scales, values, wideValues, wireCounts, work } from '../../records/assembly/memory';
import { clampLanes, padded } from './groups';

// A key has a home for each output. It fills one cache line with four vectors: the local weights, the accumulators that
// damp the local steps, the weights as pulled, and the batch's sums of squared gradients.
const HOME_BYTES: usize = 64;
const LOCAL: usize = (work + HOME_BYTES - 1) & ~(HOME_BYTES - 1);
const DAMPING: usize = LOCAL + 16;
const PULLED: usize = LOCAL + 32;
const SQUARES: usize = LOCAL + 48;
/** The rows that had each key, by its number. */
const COUNTS: usize = pairs;

const MAX_GRADIENT: f32 = 1e15;
const MAX_SQUARES: f32 = 1e30;

/** Copies each key's pulled lanes to its homes. Returns whether any scale is other than 1. */
export function spreadLanes(size: usize, width: usize, outputs: usize): bool {
  let otherScales: u32 = 0;
  memory.fill(LOCAL, 0, outputs * HOME_BYTES);
  memory.fill(COUNTS, 0, padded(size + 1));
  for (let place: usize = 0, key = wideValues; place < size; place++, key += width << 2) {
    const scale = load<u32>(key, 8);
    otherScales |= min<u32>(scale, scale ^ reinterpret<u32>(1 as f32));
    let home = load<usize>(place << 2, order) * outputs * HOME_BYTES;
    for (let output: usize = 0; output < outputs; output++, home += HOME_BYTES) {
      const wire = key + 4 + (output << 5);
      // The key's scale lies between its first lane and the others.
      const low = v128.load64_lane(output === 0 ? key : wire, v128.load(wire), 0);
      const high = v128.load(wire, 16);
      const weights = v128.shuffle<f32>(low, high, 0, 2, 4, 6);
      v128.store(home, weights, LOCAL);
      v128.store(home, v128.shuffle<f32>(low, high, 1, 3, 5, 7), DAMPING);
      v128.store(home, weights, PULLED);
      v128.store(home, f32x4.splat(0), SQUARES);
    }
  }
  return otherScales !== 0;
}

/** Writes the push. Each of the `concurrency` batches in flight contributes its part of the local pass's move. */
export function collectLanes(size: usize, width: usize, outputs: usize, wasNormalized: bool, concurrency: f32): void {
  const part = f32x4.splat(1 / concurrency);
  const maxMove = f32x4.splat(MAX_GRADIENT);
  const maxSquares = f32x4.splat(MAX_SQUARES);
  for (let place: usize = 0, key = wideValues; place < size; place++, key += width << 2) {
    const number = load<usize>(place << 2, order);
    let home = number * outputs * HOME_BYTES;
    for (let output: usize = 0; output < outputs; output++, home += HOME_BYTES) {
      const wire = key + 4 + (output << 5);
      const moved = f32x4.sub(v128.load(home, LOCAL), v128.load(home, PULLED));
      const moves = inline.always(clampLanes(f32x4.mul(part, moved), maxMove));
      const squares = f32x4.pmin(v128.load(home, SQUARES), maxSquares);
      v128.store(wire, v128.shuffle<f32>(moves, squares, 0, 4, 1, 5));
      v128.store(wire, v128.shuffle<f32>(moves, squares, 2, 6, 3, 7), 16);
      if (output === 0) v128.store64_lane(key, v128.shuffle<f32>(moves, squares, 0, 4, 1, 5), 0);
    }
    if (wasNormalized) store<f32>(key, load<f32>(number << 3, scales + 4), 8);
    else store<f32>(key, 1, 8);
    store<u32>(place << 2, load<u32>(number << 2, COUNTS), wireCounts);
  }
}

/** Stores one output's four scores by the local weights at `local`, and by the weights as pulled at `pulled`. */
export function scoreLanes(first: usize, end: usize, outputs: usize, output: usize, local: usize, pulled: usize): void {
  let localTotal = f32x4.splat(0);
  let pulledTotal = f32x4.splat(0);
  for (let at = first; at < end; at += 4) {
    const home = (load<usize>(at, ids) * outputs + output) * HOME_BYTES;
    const value = v128.load32_splat(at, values);
    localTotal = f32x4.add(localTotal, f32x4.mul(value, v128.load(home, LOCAL)));
    pulledTotal = f32x4.add(pulledTotal, f32x4.mul(value, v128.load(home, PULLED)));
  }
  const maxScore = f32x4.splat(1e30);
  v128.store(local, inline.always(clampLanes(localTotal, maxScore)));
  v128.store(pulled, inline.always(clampLanes(pulledTotal, maxScore)));
}

/** Takes a damped AdaGrad step in each lane of one output. `decays` multiplies the accumulators first. */
export function stepLanes(
  first: usize,
  end: usize,
  outputs: usize,
  output: usize,
  errors: v128,
  rates: v128,
  decays: v128,
  concurrency: f32,
  isBounded: bool,
): void {
  const batches = f32x4.splat(concurrency);
  const steps = f32x4.mul(batches, rates);
  const one = f32x4.splat(1);
  // The forgetting lane's accumulator stays small. If a row's own gradient set its rate, a rare positive would get a
  // lower rate than the negatives, and the lane would predict too little.
  const leastSquares = f32x4(0, 0, 0, 1);
  for (let at = first; at < end; at += 4) {
    const number = load<usize>(at, ids);
    const home = (number * outputs + output) * HOME_BYTES;
    let gradients = f32x4.mul(errors, v128.load32_splat(at, values));
    if (!isBounded) gradients = inline.always(clampLanes(gradients, f32x4.splat(MAX_GRADIENT)));
    const squares = f32x4.mul(gradients, gradients);
    const past = f32x4.mul(decays, v128.load(home, DAMPING));
    const damping = f32x4.add(past, f32x4.mul(batches, f32x4.pmax(squares, leastSquares)));
    const moves = f32x4.div(f32x4.mul(steps, gradients), f32x4.add(one, f32x4.sqrt(damping)));
    v128.store(home, f32x4.sub(v128.load(home, LOCAL), moves), LOCAL);
    v128.store(home, f32x4.add(past, f32x4.mul(batches, squares)), DAMPING);
    v128.store(home, f32x4.add(f32x4.mul(decays, v128.load(home, SQUARES)), squares), SQUARES);
    if (output === 0) store<u32>(number << 2, load<u32>(number << 2, COUNTS) + 1, COUNTS);
  }
}
