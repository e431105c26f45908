/** The weight of each class among the examples that got about this prediction. */
export interface Bin {
  rate: number;
  negatives: number;
  positives: number;
}

export interface Curves {
  /** Shares of the negatives and of the positives that score above ever lower thresholds. Empty with one class. */
  roc: [falsePositives: number, truePositives: number][];
  /** The examples in about ten equal parts, by their prediction. */
  calibration: [predicted: number, observed: number][];
}

const ROC_STEP = 0.01;
const CALIBRATION_PARTS = 10;

/** The bins come with the highest prediction first. */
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
  let across = 0;
  let up = 0;
  let drawn = 0;
  for (const bin of bins.slice(0, -1)) {
    across += bin.negatives / negatives;
    up += bin.positives / positives;
    if (across + up - drawn < ROC_STEP) continue;
    points.push([across, up]);
    drawn = across + up;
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
