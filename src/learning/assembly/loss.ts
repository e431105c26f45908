// The derivative of each loss, for online models. The codes are those of records/loss-table.ts.
import { floatAt, labels, offsets, weights } from '../../records/assembly/memory';

const LOGISTIC: u32 = 0;
const SQUARED: u32 = 1;
const HINGE: u32 = 2;
const POISSON: u32 = 5;
const TWEEDIE: u32 = 6;
const QUANTILE: u32 = 7;

export const MAX_GRADIENT: f32 = 1e15;
/** The largest error that is learned from, in units of the labels' scale, so that one wild label cannot freeze a key. */
const MAX_SCALED_ERROR: f64 = 100;
/** Under a log link, this keeps a prediction between about 1e-30 and 1e30. */
const MAX_LOG: f64 = 69;
/** Under a log link the curvature grows with the prediction. Beyond this, a step would overshoot. */
const MAX_CURVATURE: f64 = 10;

let parameter: f64 = 1;
let logMeanLabel: f64 = 0;
let usualCurvature: f64 = 1;

/** Call it before a pass. `meanLabel` and `typicalLabel` are those of the spec's target. */
export function setLoss(lossParameter: f64, meanLabel: f64, typicalLabel: f64): void {
  parameter = lossParameter;
  logMeanLabel = Math.log(meanLabel);
  usualCurvature = meanLabel / typicalLabel;
}

export function clamp<Float>(value: Float, bound: Float): Float {
  if (abs<Float>(value) > bound) return copysign<Float>(bound, value);
  return value;
}

/**
 * The derivative of half the Tweedie deviance is μ^(2−p) · (1 − y/μ). Here it is divided by a constant, so that a
 * typical label has an error near 1 whatever its units. Capping the first factor only gives a row less weight, so the
 * model still learns the mean.
 */
function tweedieSlope(margin: f64, label: f64, scale: f64): f64 {
  const logMean = clamp<f64>(margin, MAX_LOG);
  const curvature = min(MAX_CURVATURE, usualCurvature * Math.exp((2 - parameter) * (logMean - logMeanLabel)));
  const slope = (curvature * (1 - label * Math.exp(-logMean))) / scale;
  // The bound rises with the prediction, since labels that outgrow the first records would otherwise all be clipped.
  return clamp<f64>(slope, MAX_SCALED_ERROR * max<f64>(1, curvature / usualCurvature));
}

/** The derivative of the pinball loss, divided by its standard deviation at the optimum. */
function quantileSlope(residual: f64): f64 {
  if (residual === 0) return 0;
  return (f64(residual > 0) - parameter) / sqrt(parameter * (1 - parameter));
}

/** Returns the derivative of a row's weighted loss with respect to its score. The hinge losses use labels of ±1. */
export function errorOf(row: usize, score: f64, loss: u32, isNormalized: bool, center: f64, scale: f64): f32 {
  const label = load<f64>(row << 3, labels);
  const offset = floatAt(offsets, row) as f64;
  const isLogLink = loss === POISSON || loss === TWEEDIE;
  let slope: f64;
  if (loss === LOGISTIC) slope = 1 / (1 + Math.exp(-score - offset)) - label;
  else if (loss === SQUARED) slope = score - (label - offset - center) / scale;
  else if (isLogLink) slope = tweedieSlope(center + scale * score + offset, label, scale);
  else if (loss === QUANTILE) slope = quantileSlope(center + scale * score + offset - label);
  else {
    const sign = 2 * label - 1;
    const shortfall = max<f64>(0, 1 - sign * (score + offset));
    slope = -sign * (loss === HINGE ? f64(shortfall > 0) : shortfall);
  }
  if (isNormalized && !isLogLink) slope = inline.always(clamp<f64>(slope, MAX_SCALED_ERROR));
  return inline.always(clamp<f64>(slope * (floatAt(weights, row) as f64), MAX_GRADIENT)) as f32;
}
