// One batch of a linear model that learns in lanes. ../lanes.ts describes the lanes and the state of their blends.
import {
  floatAt,
  intAt,
  labels,
  logits,
  partials,
  setFloat,
  shares,
  starts,
  weights,
} from '../../records/assembly/memory';
import { BLEND_BYTES, learnBlend, restrictBlend } from './blend';
import { clampLanes, keepLinearScores, setScore, sumOfLanes } from './groups';
import { scoreLanes, stepLanes } from './lane-keys';
import { errorOf } from './loss';

const LANES: usize = 4;

// The host copies the blends' state to `shares`.
const SERVED: usize = shares;
const PULLED_BLEND: usize = SERVED + BLEND_BYTES;
const LOCAL_BLEND: usize = PULLED_BLEND + BLEND_BYTES;
/** Two running sums of the first lane's squared errors: by the weights as pulled, and by the local weights. */
const LAG_ERRORS: usize = LOCAL_BLEND + BLEND_BYTES;
const LAG_DECAY: f64 = 0.9999;

const LOCAL_BLEND_RATE: f64 = 0.2;
const STREAM_BLEND_RATE: f64 = 0.1;
/** The model that a backtest leaves behind must not depend much on its last rows. */
const LASTING_BLEND_RATE: f64 = 0.015;

/** Files count as drifting if lag raises the squared error by the first share, and fully so by the second. */
const SLIGHT_DRIFT: f32 = 0.005;
const STRONG_DRIFT: f32 = 0.02;
const MAX_CAUTION: f32 = 0.9;

// Each of these arrays has one vector for each output of the current row.
const ARRAY_BYTES: usize = 1 << 16;
const LOCAL_SCORES: usize = partials;
const PULLED_SCORES: usize = LOCAL_SCORES + ARRAY_BYTES;
const LANE_ERRORS: usize = PULLED_SCORES + ARRAY_BYTES;
const BLENDED_SCORES: usize = LANE_ERRORS + ARRAY_BYTES;
const BLENDED_ERRORS: usize = BLENDED_SCORES + ARRAY_BYTES;
const SLOPES: usize = BLENDED_ERRORS + ARRAY_BYTES;

// The floats of a vector in `BLENDED_SCORES`. The third is the first lane's score as pulled, and the fourth is the
// served blend of the local scores.
const BY_PULLED_BLEND: usize = 0;
const BY_LOCAL_BLEND: usize = 1;
const BY_FIRST_LANE: usize = 2;
const BY_SERVED_BLEND: usize = 3;

function blendOf(blend: usize, scores: usize): f32 {
  return inline.always(sumOfLanes(f32x4.mul(v128.load(blend), v128.load(scores))));
}

/** Writes the derivatives of the softmax loss, for one of the four floats of each class's vector. */
function findClassErrors(row: usize, classes: usize, scores: usize, errors: usize): void {
  const end = classes << 4;
  let largest = load<f32>(scores);
  for (let at: usize = 16; at < end; at += 16) largest = max(largest, load<f32>(scores + at));
  let total: f32 = 0;
  for (let at: usize = 0; at < end; at += 16) {
    const odds = Mathf.exp(load<f32>(scores + at) - largest);
    store<f32>(errors + at, odds);
    total += odds;
  }
  const labelAt = (load<f64>(row << 3, labels) as usize) << 4;
  const weight = min<f32>(1e15, floatAt(weights, row));
  for (let at: usize = 0; at < end; at += 16)
    store<f32>(errors + at, weight * (load<f32>(errors + at) / total - f32(at === labelAt)));
}

// The loss of the current batch.
let loss: u32 = 0;
let isNormalized = false;
let center: f64 = 0;
let scale: f64 = 1;

/** Writes the derivatives of the loss, for the first `count` floats of each output's vector. */
function findErrors(row: usize, outputs: usize, scores: usize, errors: usize, count: usize): void {
  for (let at: usize = 0; at < count << 2; at += 4) {
    if (outputs > 1) findClassErrors(row, outputs, scores + at, errors + at);
    else {
      const score = load<f32>(scores + at) as f64;
      store<f32>(errors + at, inline.always(errorOf(row, score, loss, isNormalized, center, scale)));
    }
  }
}

/**
 * Shifts the lanes' errors alike, so that their blend is the error of the blended score. Otherwise each lane would be
 * calibrated and the blend would not: a mean of log odds gives a rare label too low a probability.
 */
function calibrateBlend(row: usize, outputs: usize): void {
  for (let at: usize = 0; at < outputs << 4; at += 16)
    setFloat(BLENDED_SCORES + at, BY_SERVED_BLEND, inline.always(blendOf(SERVED, LOCAL_SCORES + at)));
  findErrors(row, outputs, BLENDED_SCORES + (BY_SERVED_BLEND << 2), BLENDED_ERRORS + (BY_SERVED_BLEND << 2), 1);
  for (let at: usize = 0; at < outputs << 4; at += 16) {
    const shift = floatAt(BLENDED_ERRORS + at, BY_SERVED_BLEND) - inline.always(blendOf(SERVED, LANE_ERRORS + at));
    v128.store(at, f32x4.add(v128.load(at, LANE_ERRORS), f32x4.splat(shift)), LANE_ERRORS);
  }
}

function learnShares(blend: usize, which: usize, scores: usize, outputs: usize, members: usize, rate: f64): void {
  let slopes = f32x4.splat(0);
  for (let at: usize = 0; at < outputs << 4; at += 16) {
    const error = v128.load32_splat(at + (which << 2), BLENDED_ERRORS);
    slopes = f32x4.add(slopes, f32x4.mul(error, v128.load(scores + at)));
  }
  v128.store(SLOPES, inline.always(clampLanes(slopes, f32x4.splat(1e30))));
  inline.always(learnBlend(blend, SLOPES, members, rate));
}

function addLagError(index: usize, errors: usize, outputs: usize): void {
  let total = LAG_DECAY * (floatAt(LAG_ERRORS, index) as f64);
  for (let at: usize = 0; at < outputs << 4; at += 16) {
    const error = load<f32>(errors + at) as f64;
    total += error * error;
  }
  setFloat(LAG_ERRORS, index, (total < 1e30 ? total : 1e30) as f32);
}

/**
 * Where files drift, a rate that suited the last rows need not suit rows that come long afterwards. So the more they
 * drift, the more of the served model is the first lane, which has the usual rate.
 */
function updateServed(isBacktest: bool): void {
  const lagCost = floatAt(LAG_ERRORS, 0) / max<f32>(1e-30, floatAt(LAG_ERRORS, 1)) - 1;
  const drift = max<f32>(0, min<f32>(1, (lagCost - SLIGHT_DRIFT) / (STRONG_DRIFT - SLIGHT_DRIFT)));
  const caution: f32 = isBacktest ? MAX_CAUTION * drift : 0;
  const learned = f32x4.mul(f32x4.splat(1 - caution), v128.load(PULLED_BLEND));
  v128.store(SERVED, f32x4.add(learned, f32x4(caution, 0, 0, 0)));
}

/**
 * Like the linear model's `run`. With several `outputs` the loss is softmax, and the scores go to `logits`. A backtest
 * leaves the forgetting lane out of the served blend, since the model that it writes may be served for long.
 */
export function runLanes(
  rowCount: usize,
  outputs: usize,
  lossIndex: u32,
  hasScaledValues: bool,
  labelCenter: f64,
  labelScale: f64,
  rate: f32,
  decay: f32,
  concurrency: f32,
  isBacktest: bool,
  scoresLocally: bool,
  learnsPulledBlend: bool,
  learnsLocalBlend: bool,
  keepsScores: bool,
): void {
  loss = lossIndex;
  isNormalized = hasScaledValues;
  center = labelCenter;
  scale = labelScale;
  const rates = f32x4.mul(f32x4.splat(rate), f32x4(1, 0.4, 4, 1.5));
  const decays = f32x4(1, 1, 1, decay);
  if (learnsPulledBlend) restrictBlend(PULLED_BLEND, isBacktest ? LANES - 1 : LANES);
  for (let row: usize = 0; row < rowCount; row++) {
    const first = (intAt(starts, row) as usize) << 2;
    const end = (intAt(starts, row + 1) as usize) << 2;
    for (let output: usize = 0; output < outputs; output++) {
      const local = LOCAL_SCORES + (output << 4);
      const pulled = PULLED_SCORES + (output << 4);
      inline.always(scoreLanes(first, end, outputs, output, local, pulled));
      const blended = BLENDED_SCORES + (output << 4);
      const localScore = inline.always(blendOf(LOCAL_BLEND, local));
      setFloat(blended, BY_PULLED_BLEND, inline.always(blendOf(PULLED_BLEND, pulled)));
      setFloat(blended, BY_LOCAL_BLEND, localScore);
      setFloat(blended, BY_FIRST_LANE, load<f32>(pulled));
      const score = scoresLocally ? localScore : inline.always(blendOf(SERVED, pulled));
      if (outputs > 1) setFloat(logits, row * outputs + output, score);
      else inline.always(setScore(row, center + scale * (score as f64)));
      if (keepsScores)
        keepLinearScores(row, blendOf(SERVED, pulled), scoresLocally ? localScore : blendOf(SERVED, local));
    }
    if (rate === 0 || isNaN(load<f64>(row << 3, labels))) continue;

    findErrors(row, outputs, LOCAL_SCORES, LANE_ERRORS, LANES);
    // A backtest scores with one blend and leaves another behind, so its lanes stay calibrated by themselves.
    if (!isBacktest) calibrateBlend(row, outputs);
    for (let output: usize = 0; output < outputs; output++) {
      const errors = v128.load(output << 4, LANE_ERRORS);
      inline.always(stepLanes(first, end, outputs, output, errors, rates, decays, concurrency, isNormalized));
    }
    if (!learnsPulledBlend && !learnsLocalBlend) continue;

    findErrors(row, outputs, BLENDED_SCORES, BLENDED_ERRORS, (isBacktest ? BY_FIRST_LANE : BY_PULLED_BLEND) + 1);
    if (learnsLocalBlend) learnShares(LOCAL_BLEND, BY_LOCAL_BLEND, LOCAL_SCORES, outputs, LANES, LOCAL_BLEND_RATE);
    if (!learnsPulledBlend) continue;
    if (isBacktest) {
      learnShares(PULLED_BLEND, BY_PULLED_BLEND, PULLED_SCORES, outputs, LANES - 1, LASTING_BLEND_RATE);
      inline.always(addLagError(0, BLENDED_ERRORS + (BY_FIRST_LANE << 2), outputs));
      inline.always(addLagError(1, LANE_ERRORS, outputs));
    } else learnShares(PULLED_BLEND, BY_PULLED_BLEND, PULLED_SCORES, outputs, LANES, STREAM_BLEND_RATE);
  }
  if (learnsPulledBlend) updateServed(isBacktest);
}
