// A blend scores a row by a weighted mean of its members' scores, and learns those weights, its "shares", online. In
// memory it is `MAX_MEMBERS` shares and then one accumulator. A member can be any model whose score is in the same units.
import { floatAt, setFloat } from '../../records/assembly/memory';

export const MAX_MEMBERS: usize = 7;
export const BLEND_BYTES: usize = 4 * (MAX_MEMBERS + 1);

/** The accumulator forgets over about 10,000 rows, so the shares never stop moving. */
const DECAY: f64 = 0.9999;
const SMOOTHING: f64 = 0.01;
/** One wild row must not freeze the shares for long. */
const MAX_SLOPE: f64 = 1e4;

/** Gives the shares of the first `members` a sum of 1, and the others 0. */
export function restrictBlend(blend: usize, members: usize): void {
  let total: f32 = 0;
  for (let member: usize = 0; member < members; member++) total += floatAt(blend, member);
  for (let member: usize = 0; member < MAX_MEMBERS; member++) {
    const share: f32 = total > 0 ? floatAt(blend, member) / total : 1 / (members as f32);
    setFloat(blend, member, member < members ? share : 0);
  }
}

function relativeSlope(slopes: usize, member: usize, mean: f64): f64 {
  const slope = (floatAt(slopes, member) as f64) - mean;
  return abs(slope) > MAX_SLOPE ? copysign(MAX_SLOPE, slope) : slope;
}

/**
 * Takes one AdaGrad step, after which the shares are not negative and sum to 1. `slopes` holds the finite derivative of
 * the row's loss with respect to each member's share, which is the blend's error times the member's score.
 */
export function learnBlend(blend: usize, slopes: usize, members: usize, rate: f64): void {
  const perMember = 1 / (members as f64);
  let mean: f64 = 0;
  for (let member: usize = 0; member < members; member++) mean += perMember * (floatAt(slopes, member) as f64);
  let accumulator = DECAY * (floatAt(blend, MAX_MEMBERS) as f64);
  for (let member: usize = 0; member < members; member++) {
    const slope = inline.always(relativeSlope(slopes, member, mean));
    accumulator += perMember * slope * slope;
  }
  setFloat(blend, MAX_MEMBERS, accumulator as f32);
  const step = rate / sqrt(SMOOTHING + accumulator);
  let total: f64 = 0;
  for (let member: usize = 0; member < members; member++) {
    const share = (floatAt(blend, member) as f64) - step * inline.always(relativeSlope(slopes, member, mean));
    // This is the larger of the share and 0, without a branch that would be mispredicted.
    const kept = 0.5 * (share + abs(share));
    setFloat(blend, member, kept as f32);
    total += kept;
  }
  if (total === 0) {
    restrictBlend(blend, members);
    return;
  }
  const scaling = (1 / total) as f32;
  for (let member: usize = 0; member < members; member++) setFloat(blend, member, scaling * floatAt(blend, member));
}
