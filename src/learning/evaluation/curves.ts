/** The total weight of each class among the examples whose prediction was about `rate`. */
export interface Bin {
  rate: number;
  negatives: number;
  positives: number;
}

export interface Curves {
  /** The ROC curve, from the highest threshold to the lowest. It is empty unless both classes were seen. */
  roc: [falsePositives: number, truePositives: number][];
  /** The predicted and observed rates in about ten equal parts of the examples, sorted by prediction. */
  calibration: [predicted: number, observed: number][];
}

const ROC_STEP = 0.01;
const CALIBRATION_PARTS = 10;

/** `bins` must be sorted with the highest prediction first. */
export function curvesOf(bins: Bin[]): Curves {
  const negatives = bins.reduce((sum, bin) => sum + bin.negatives, 0);
  const positives = bins.reduce((sum, bin) => sum + bin.positives, 0);
  return {
    roc: negatives > 0 && positives > 0 ? rocOf(bins, negatives, positives) : [],
    calibration: calibrationOf(bins, negatives + positives),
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
    if (falsePositiveRate + truePositiveRate - lastPointSum < ROC_STEP) continue;
    points.push([falsePositiveRate, truePositiveRate]);
    lastPointSum = falsePositiveRate + truePositiveRate;
  }
  return [...points, [1, 1]];
}

function calibrationOf(bins: Bin[], total: number): Curves['calibration'] {
  const parts = Array.from({ length: CALIBRATION_PARTS }, () => ({ weight: 0, predicted: 0, observed: 0 }));
  let before = 0;
  for (const { rate, negatives, positives } of bins.toReversed()) {
    const weight = negatives + positives;
    const part =
      parts[Math.min(CALIBRATION_PARTS - 1, Math.floor((CALIBRATION_PARTS * (before + weight / 2)) / total))];
    part.weight += weight;
    part.predicted += weight * rate;
    part.observed += positives;
    before += weight;
  }
  return parts
    .filter(({ weight }) => weight > 0)
    .map(({ weight, predicted, observed }) => [predicted / weight, observed / weight]);
}
