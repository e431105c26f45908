import { type Bin, classWeightsOf } from './ranking.js';

export interface Curves {
  /** The ROC curve, from the highest threshold to the lowest. It is empty unless both classes were seen. */
  roc: [falsePositives: number, truePositives: number][];
  /** The precision-recall curve, in the same order and on the same condition. */
  precisionRecall: [recall: number, precision: number][];
  /** The predicted and observed rates in about ten equal parts of the examples, sorted by prediction. */
  calibration: [predicted: number, observed: number][];
}

/** The least distance between two points of a curve. */
const STEP = 0.01;
const CALIBRATION_PARTS = 10;

/** `bins` have the highest scores first. Without `rateAt` the scores are no probabilities, and have no calibration. */
export function curvesOf(bins: Bin[], rateAt?: (score: number) => number): Curves {
  const { negatives, positives } = classWeightsOf(bins);
  const hasBothClasses = negatives > 0 && positives > 0;
  return {
    roc: hasBothClasses ? rocOf(bins, negatives, positives) : [],
    precisionRecall: hasBothClasses ? precisionRecallOf(bins, positives) : [],
    calibration: rateAt ? calibrationOf(bins, negatives + positives, rateAt) : [],
  };
}

function rocOf(bins: Bin[], negatives: number, positives: number): Curves['roc'] {
  const points: Curves['roc'] = [[0, 0]];
  let falsePositiveRate = 0;
  let truePositiveRate = 0;
  let lastPointSum = 0;
  for (const bin of bins.slice(0, -1)) {
    falsePositiveRate += bin.negatives / negatives;
    truePositiveRate += bin.positives / positives;
    if (falsePositiveRate + truePositiveRate - lastPointSum < STEP) continue;
    points.push([falsePositiveRate, truePositiveRate]);
    lastPointSum = falsePositiveRate + truePositiveRate;
  }
  return [...points, [1, 1]];
}

/** The curve starts level, since no threshold gives less recall than its first point. */
function precisionRecallOf(bins: Bin[], positives: number): Curves['precisionRecall'] {
  const points: Curves['precisionRecall'] = [];
  const last = bins.findLast((bin) => bin.positives > 0);
  let taken = 0;
  let found = 0;
  let lastRecall = 0;
  for (const bin of bins) {
    taken += bin.negatives + bin.positives;
    found += bin.positives;
    if (bin !== last && found / positives - lastRecall < STEP) continue;
    lastRecall = found / positives;
    points.push([lastRecall, found / taken]);
  }
  return [[0, points[0][1]], ...points];
}

function calibrationOf(bins: Bin[], total: number, rateAt: (score: number) => number): Curves['calibration'] {
  const parts = Array.from({ length: CALIBRATION_PARTS }, () => ({ weight: 0, predicted: 0, observed: 0 }));
  let before = 0;
  for (const { low, high, negatives, positives } of bins.toReversed()) {
    const weight = negatives + positives;
    const part =
      parts[Math.min(CALIBRATION_PARTS - 1, Math.floor((CALIBRATION_PARTS * (before + weight / 2)) / total))];
    part.weight += weight;
    part.predicted += weight * rateAt((low + high) / 2);
    part.observed += positives;
    before += weight;
  }
  return parts
    .filter(({ weight }) => weight > 0)
    .map(({ weight, predicted, observed }) => [predicted / weight, observed / weight]);
}
