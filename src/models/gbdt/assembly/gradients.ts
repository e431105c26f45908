import { countBits, gradientUnit, hessianUnit, storeSums } from './units';

// The codes are those of records/loss-table.ts.
const LOGISTIC = 0;
const SQUARED = 1;
const POISSON = 5;
const TWEEDIE = 6;
const QUANTILE = 7;

/** Under a log link, these bound the log of a prediction and a row's Hessian. The latter matches ../solver/objective.ts. */
const MAX_LOG: f64 = 69;
const MAX_HESSIAN: f64 = 10;
/** A label counts as at most this many typical labels, or this many times its prediction, whichever is more. */
const MAX_TYPICAL_LABELS: f64 = 25;
const MAX_RATIO: f64 = 10;

let parameter: f64 = 1;
let logMeanLabel: f64 = 0;
let usualHessian: f64 = 1;
let maxLabel: f64 = 0;

export function setLoss(lossParameter: f64, meanLabel: f64, typicalLabel: f64): void {
  parameter = lossParameter;
  logMeanLabel = Math.log(meanLabel);
  usualHessian = meanLabel / typicalLabel;
  maxLabel = MAX_TYPICAL_LABELS * typicalLabel;
}

/** Writes each row's softmax normaliser: the log-sum-exp of its scores. `scores` holds one class after another. */
export function setNormalizers(normalizers: usize, scores: usize, rows: usize, stride: usize, classes: usize): void {
  for (let row: usize = 0; row < rows; row++) {
    let largest = load<f64>(scores + (row << 3));
    for (let at: usize = 1; at < classes; at++) largest = max(largest, load<f64>(scores + ((at * stride + row) << 3)));
    let sumOfExps: f64 = 0;
    for (let at: usize = 0; at < classes; at++)
      sumOfExps += Math.exp(load<f64>(scores + ((at * stride + row) << 3)) - largest);
    store<f64>(normalizers + (row << 3), largest + Math.log(sumOfExps));
  }
}

/**
 * Writes each row's gradient and Hessian into its cell. `positiveLabel` is the class being fitted, and `maxResidual`
 * clips the gradients of a regression.
 */
export function setGradients(
  cells: usize,
  rows: usize,
  loss: i32,
  scores: usize,
  labels: usize,
  weights: usize,
  normalizers: usize,
  positiveLabel: f64,
  hessianFactor: f64,
  maxResidual: f64,
): void {
  const perGradient = 1 / gradientUnit;
  const perHessian = hessianFactor / hessianUnit;
  for (let row: usize = 0; row < rows; row++) {
    const score = load<f64>(scores + (row << 3));
    const label = load<f64>(labels + (row << 3));
    const weight = load<f32>(weights + (row << 2)) as f64;
    let gradient: f64;
    let hessian: f64 = 1;
    if (loss === SQUARED) gradient = max(-maxResidual, min(maxResidual, score - label));
    else if (loss === QUANTILE) gradient = score === label ? 0 : f64(score > label) - parameter;
    else if (loss === POISSON || loss === TWEEDIE) {
      // This is the expected Hessian, scaled so that the penalties mean the same in any units of the label.
      const logMean = max(-MAX_LOG, min(MAX_LOG, score));
      const perMean = Math.exp(-logMean);
      hessian = min(MAX_HESSIAN, usualHessian * Math.exp((2 - parameter) * (logMean - logMeanLabel)));
      const ratio = min(label * perMean, max(maxLabel * perMean, MAX_RATIO));
      gradient = max(-maxResidual, hessian * (1 - ratio));
    } else {
      const probability =
        loss === LOGISTIC
          ? 1 / (1 + inline.always(Math.exp(-score)))
          : Math.exp(score - load<f64>(normalizers + (row << 3)));
      gradient = probability - (loss === LOGISTIC ? label : ((label === positiveLabel) as i32 as f64));
      hessian = probability * (1 - probability);
    }
    store<i64>(cells + (row << 4), nearest(weight * gradient * perGradient) as i64);
    // The low bits count rows, so this row adds 1 to them.
    store<i64>(cells + (row << 4), ((ceil(weight * hessian * perHessian) as i64) << countBits) | 1, 8);
  }
}

export function sumGradients(sums: usize, cells: usize, order: usize, count: usize): void {
  let total = i64x2.splat(0);
  for (let at: usize = 0; at < count; at++)
    total = i64x2.add(total, v128.load(cells + (load<usize>(order + (at << 2)) << 4)));
  storeSums(sums, i64x2.extract_lane(total, 0), i64x2.extract_lane(total, 1));
}
