import { countBits, gradientUnit, hessianUnit, rowsOf, storeSums } from './units';

// A proposal is seven doubles (gain, feature, last bin on the left, whether missing values go left, and the three sums of
// the left side) and then a bit for each category that goes left.
const FEATURE = 8;
const BIN = 16;
const MISSING_LEFT = 24;
const SUMS = 32;
const CATEGORIES = 56;

/** Longer lists of categories mostly fit noise. */
const MAX_LISTED: usize = 32;
/** A gain below this share of the node's quality is rounding. */
const NOISE: f64 = 1e-10;

const ranked = memory.data(256);
const ratios = memory.data(8 * 256, 8);

let l1: f64 = 0;
let l2: f64 = 0;
let cap: f64 = 0;
let minGain: f64 = 0;
let minRows: i64 = 1;
let minHessian: f64 = 0;
let smoothing: f64 = 0;

let nodeGradient: i64 = 0;
let nodeLane: i64 = 0;
let nodeQuality: f64 = 0;
let bestGain: f64 = 0;

export function setRules(
  penalty1: f64,
  penalty2: f64,
  leafCap: f64,
  leastGain: f64,
  leastRows: i32,
  leastHessian: f64,
  categorySmoothing: f64,
): void {
  l1 = penalty1;
  l2 = penalty2;
  cap = leafCap;
  minGain = leastGain;
  minRows = leastRows;
  minHessian = leastHessian;
  smoothing = categorySmoothing;
}

function hessianOf(lane: i64): f64 {
  return ((lane >> countBits) as f64) * hessianUnit;
}

/** Twice the fall in loss that the best value of a leaf brings. */
function quality(gradient: i64, curvature: f64): f64 {
  const pull = abs((gradient as f64) * gradientUnit) - l1;
  if (pull <= 0 || curvature <= 0) return 0;
  return pull > cap * curvature ? cap * (2 * pull - cap * curvature) : (pull * pull) / curvature;
}

/** Takes a left side as the proposal if it is allowed and strictly better, so that the first of equals stays. */
function offer(proposal: usize, gradient: i64, lane: i64, penalty: f64): bool {
  const rest = nodeLane - lane;
  if (inline.always(rowsOf(lane)) < minRows || inline.always(rowsOf(rest)) < minRows) return false;
  const left = inline.always(hessianOf(lane));
  const right = inline.always(hessianOf(rest));
  if (left < minHessian || right < minHessian) return false;
  const gain =
    inline.always(quality(gradient, left + penalty)) +
    inline.always(quality(nodeGradient - gradient, right + penalty)) -
    nodeQuality;
  if (gain <= bestGain) return false;
  bestGain = gain;
  store<f64>(proposal, gain);
  storeSums(proposal + SUMS, gradient, lane);
  return true;
}

function scanNumber(proposal: usize, cells: usize, bins: usize, missingGradient: i64, missingLane: i64): void {
  let gradient: i64 = 0;
  let lane: i64 = 0;
  let chosen: usize = 0;
  let missingLeft = false;
  for (let bin: usize = 1; bin < bins; bin++) {
    const added = load<i64>(cells + (bin << 4), 8);
    if (added === 0) continue;
    gradient += load<i64>(cells + (bin << 4));
    lane += added;
    if (inline.always(offer(proposal, gradient, lane, l2))) {
      chosen = bin;
      // With none to learn from, missing values follow most of the rows.
      missingLeft = missingLane === 0 && 2 * rowsOf(lane) >= rowsOf(nodeLane);
    }
    if (missingLane !== 0 && inline.always(offer(proposal, gradient + missingGradient, lane + missingLane, l2))) {
      chosen = bin;
      missingLeft = true;
    }
  }
  if (chosen === 0) return;
  // The cut goes through the middle of the bins that this node has no row in.
  let next = chosen + 1;
  while (next < bins && load<i64>(cells + (next << 4), 8) === 0) next++;
  store<f64>(proposal, (next === bins ? bins - 1 : (chosen + next - 1) >> 1) as f64, BIN);
  store<f64>(proposal, missingLeft ? 1 : 0, MISSING_LEFT);
}

/** Sorts the categories that have enough rows by gradient over Hessian, and returns how many they are. */
function rankCategories(cells: usize, bins: usize): usize {
  let count: usize = 0;
  for (let bin: usize = 1; bin < bins; bin++) {
    const lane = load<i64>(cells + (bin << 4), 8);
    if (lane === 0 || (rowsOf(lane) as f64) < smoothing) continue;
    const ratio =
      ((load<i64>(cells + (bin << 4)) as f64) * gradientUnit) / max(hessianOf(lane) + smoothing, hessianUnit);
    let at = count++;
    for (; at > 0 && load<f64>(ratios + ((at - 1) << 3)) > ratio; at--) {
      store<f64>(ratios + (at << 3), load<f64>(ratios + ((at - 1) << 3)));
      store<u8>(ranked + at, load<u8>(ranked + at - 1));
    }
    store<f64>(ratios + (at << 3), ratio);
    store<u8>(ranked + at, bin);
  }
  return count;
}

/** The best subset is a run from one end of the ranking (Fisher, 1958). It goes left, and missing values go right. */
function scanCategories(proposal: usize, cells: usize, bins: usize): void {
  const count = rankCategories(cells, bins);
  // The more subsets there are to choose from, the more the best of them is flattered.
  const penalty = count > 4 ? l2 + smoothing : l2;
  for (let end = 0; end < 2; end++) {
    let gradient: i64 = 0;
    let lane: i64 = 0;
    let listed: usize = 0;
    for (let at: usize = 0; at < min(count, MAX_LISTED); at++) {
      const cell = cells + ((load<u8>(ranked + (end === 0 ? at : count - 1 - at)) as usize) << 4);
      gradient += load<i64>(cell);
      lane += load<i64>(cell, 8);
      if (offer(proposal, gradient, lane, penalty)) listed = at + 1;
    }
    if (listed === 0) continue;
    memory.fill(proposal + CATEGORIES, 0, 32);
    store<f64>(proposal, 0, MISSING_LEFT);
    for (let at: usize = 0; at < listed; at++) {
      const bin = load<u8>(ranked + (end === 0 ? at : count - 1 - at)) as u32;
      const byte = proposal + CATEGORIES + (bin >> 3);
      store<u8>(byte, (load<u8>(byte) as u32) | (1 << (bin & 7)));
    }
  }
}

/**
 * Proposes the best split on some features, with a gain of 0 if there is none. Features that too few of the node's rows
 * hold can split none of its descendants either: they leave the list, whose new length is returned.
 */
export function findSplit(
  proposal: usize,
  histogram: usize,
  starts: usize,
  isCategory: usize,
  features: usize,
  count: usize,
  gradient: f64,
  hessian: f64,
  rows: f64,
): usize {
  nodeGradient = gradient as i64;
  nodeLane = ((hessian as i64) << countBits) | (rows as i64);
  nodeQuality = quality(nodeGradient, hessianOf(nodeLane) + l2);
  bestGain = max(minGain, NOISE * nodeQuality);
  store<f64>(proposal, 0);
  let kept: usize = 0;
  for (let at: usize = 0; at < count; at++) {
    const feature = load<usize>(features + (at << 2));
    const first = load<usize>(starts + (feature << 2));
    const bins = load<usize>(starts + (feature << 2), 4) - first;
    const cells = histogram + (first << 4);
    let present = i64x2.splat(0);
    for (let bin: usize = 1; bin < bins; bin++) present = i64x2.add(present, v128.load(cells + (bin << 4)));
    const lane = i64x2.extract_lane(present, 1);
    if (inline.always(rowsOf(lane)) < minRows) continue;
    store<usize>(features + (kept++ << 2), feature);
    const before = bestGain;
    if (load<u8>(isCategory + feature) !== 0) scanCategories(proposal, cells, bins);
    else scanNumber(proposal, cells, bins, nodeGradient - i64x2.extract_lane(present, 0), nodeLane - lane);
    if (bestGain > before) store<f64>(proposal, feature as f64, FEATURE);
  }
  return kept;
}
