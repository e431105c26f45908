import { countBits, gradientUnit, hessianUnit, rowsOf, storeSums } from './units';

// A split candidate is seven doubles (gain, feature, last bin on the left, whether missing values go left, and the
// three sums of the left side), followed by one bit for each category that goes left. These are their byte offsets.
const FEATURE = 8;
const BIN = 16;
const MISSING_LEFT = 24;
const SUMS = 32;
const CATEGORIES = 56;

/** The most categories that a split sends left. Longer lists mostly fit noise. */
const MAX_LISTED: usize = 32;
/** A gain below this fraction of the node's own gain is rounding error. */
const MIN_RELATIVE_GAIN: f64 = 1e-10;

const ranked = memory.data(256);
const ratios = memory.data(8 * 256, 8);

let l1: f64 = 0;
let l2: f64 = 0;
let maxLeafValue: f64 = 0;
let minGain: f64 = 0;
let minRows: i64 = 1;
let minHessian: f64 = 0;
let smoothing: f64 = 0;

let nodeGradient: i64 = 0;
let nodePacked: i64 = 0;
let nodeGain: f64 = 0;
let bestGain: f64 = 0;

export function setSplitParameters(
  l1Penalty: f64,
  l2Penalty: f64,
  leafLimit: f64,
  minSplitGain: f64,
  minLeafRows: i32,
  minLeafHessian: f64,
  categorySmoothing: f64,
): void {
  l1 = l1Penalty;
  l2 = l2Penalty;
  maxLeafValue = leafLimit;
  minGain = minSplitGain;
  minRows = minLeafRows;
  minHessian = minLeafHessian;
  smoothing = categorySmoothing;
}

function hessianOf(packed: i64): f64 {
  return ((packed >> countBits) as f64) * hessianUnit;
}

/** Returns twice the reduction in loss that a leaf's optimal value achieves. */
function leafGain(gradient: i64, curvature: f64): f64 {
  const shrunkGradient = abs((gradient as f64) * gradientUnit) - l1;
  if (shrunkGradient <= 0 || curvature <= 0) return 0;
  return shrunkGradient > maxLeafValue * curvature
    ? maxLeafValue * (2 * shrunkGradient - maxLeafValue * curvature)
    : (shrunkGradient * shrunkGradient) / curvature;
}

/** Records a split with this left side if it is allowed and strictly better, so that the first of equal splits wins. */
function trySplit(candidate: usize, gradient: i64, packed: i64, penalty: f64): bool {
  const rest = nodePacked - packed;
  if (inline.always(rowsOf(packed)) < minRows || inline.always(rowsOf(rest)) < minRows) return false;
  const left = inline.always(hessianOf(packed));
  const right = inline.always(hessianOf(rest));
  if (left < minHessian || right < minHessian) return false;
  const gain =
    inline.always(leafGain(gradient, left + penalty)) +
    inline.always(leafGain(nodeGradient - gradient, right + penalty)) -
    nodeGain;
  if (gain <= bestGain) return false;
  bestGain = gain;
  store<f64>(candidate, gain);
  storeSums(candidate + SUMS, gradient, packed);
  return true;
}

function scanNumeric(candidate: usize, cells: usize, bins: usize, missingGradient: i64, missingPacked: i64): void {
  let gradient: i64 = 0;
  let packed: i64 = 0;
  let bestBin: usize = 0;
  let missingLeft = false;
  for (let bin: usize = 1; bin < bins; bin++) {
    const added = load<i64>(cells + (bin << 4), 8);
    if (added === 0) continue;
    gradient += load<i64>(cells + (bin << 4));
    packed += added;
    if (inline.always(trySplit(candidate, gradient, packed, l2))) {
      bestBin = bin;
      // If the node has no missing values to learn from, they follow the majority of the rows.
      missingLeft = missingPacked === 0 && 2 * rowsOf(packed) >= rowsOf(nodePacked);
    }
    if (
      missingPacked !== 0 &&
      inline.always(trySplit(candidate, gradient + missingGradient, packed + missingPacked, l2))
    ) {
      bestBin = bin;
      missingLeft = true;
    }
  }
  if (bestBin === 0) return;
  // The threshold goes in the middle of the run of bins that are empty at this node.
  let next = bestBin + 1;
  while (next < bins && load<i64>(cells + (next << 4), 8) === 0) next++;
  store<f64>(candidate, (next === bins ? bins - 1 : (bestBin + next - 1) >> 1) as f64, BIN);
  store<f64>(candidate, missingLeft ? 1 : 0, MISSING_LEFT);
}

/** Sorts the categories that have enough rows by gradient over Hessian, and returns their count. */
function rankCategories(cells: usize, bins: usize): usize {
  let count: usize = 0;
  for (let bin: usize = 1; bin < bins; bin++) {
    const packed = load<i64>(cells + (bin << 4), 8);
    if (packed === 0 || (rowsOf(packed) as f64) < smoothing) continue;
    const ratio =
      ((load<i64>(cells + (bin << 4)) as f64) * gradientUnit) / max(hessianOf(packed) + smoothing, hessianUnit);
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

/** The best subset is a prefix or suffix of the ranking (Fisher, 1958). That subset goes left, and missing values go right. */
function scanCategorical(candidate: usize, cells: usize, bins: usize): void {
  const count = rankCategories(cells, bins);
  // With more subsets to choose from, the best gain is more overestimated, so the penalty is higher.
  const penalty = count > 4 ? l2 + smoothing : l2;
  for (let end = 0; end < 2; end++) {
    let gradient: i64 = 0;
    let packed: i64 = 0;
    let listed: usize = 0;
    for (let at: usize = 0; at < min(count, MAX_LISTED); at++) {
      const cell = cells + ((load<u8>(ranked + (end === 0 ? at : count - 1 - at)) as usize) << 4);
      gradient += load<i64>(cell);
      packed += load<i64>(cell, 8);
      if (trySplit(candidate, gradient, packed, penalty)) listed = at + 1;
    }
    if (listed === 0) continue;
    memory.fill(candidate + CATEGORIES, 0, 32);
    store<f64>(candidate, 0, MISSING_LEFT);
    for (let at: usize = 0; at < listed; at++) {
      const bin = load<u8>(ranked + (end === 0 ? at : count - 1 - at)) as u32;
      const byte = candidate + CATEGORIES + (bin >> 3);
      store<u8>(byte, (load<u8>(byte) as u32) | (1 << (bin & 7)));
    }
  }
}

/**
 * Writes the best split on the listed features into `candidate`, with a gain of 0 if there is none. A feature that too
 * few of the node's rows have cannot split any descendant either, so it is removed from the list. Returns the list's
 * new length.
 */
export function findSplit(
  candidate: usize,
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
  nodePacked = ((hessian as i64) << countBits) | (rows as i64);
  nodeGain = leafGain(nodeGradient, hessianOf(nodePacked) + l2);
  bestGain = max(minGain, MIN_RELATIVE_GAIN * nodeGain);
  store<f64>(candidate, 0);
  let kept: usize = 0;
  for (let at: usize = 0; at < count; at++) {
    const feature = load<usize>(features + (at << 2));
    const first = load<usize>(starts + (feature << 2));
    const bins = load<usize>(starts + (feature << 2), 4) - first;
    const cells = histogram + (first << 4);
    let present = i64x2.splat(0);
    for (let bin: usize = 1; bin < bins; bin++) present = i64x2.add(present, v128.load(cells + (bin << 4)));
    const packed = i64x2.extract_lane(present, 1);
    if (inline.always(rowsOf(packed)) < minRows) continue;
    store<usize>(features + (kept++ << 2), feature);
    const before = bestGain;
    if (load<u8>(isCategory + feature) !== 0) scanCategorical(candidate, cells, bins);
    else scanNumeric(candidate, cells, bins, nodeGradient - i64x2.extract_lane(present, 0), nodePacked - packed);
    if (bestGain > before) store<f64>(candidate, feature as f64, FEATURE);
  }
  return kept;
}
