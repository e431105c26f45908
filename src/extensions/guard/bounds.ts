import { labelVariance, lossVariance, meanLoss, type ScoreSums } from '../../learning/evaluation/sums.js';
import type { Loss } from '../../records/spec.js';
import type { GuardConfig } from './settings.js';

/** The bounds are checked after every batch, so chance alone would sometimes exceed a narrower margin. */
const STANDARD_ERRORS = 4;
/** The live model has recovered once its loss is at most this multiple of the snapshot's. */
const MAX_RECOVERED_LOSS_RATIO = 1.02;

export type Bounds = Pick<GuardConfig, 'maxLoss' | 'maxLossRise' | 'maxCalibration' | 'maxRateChange'> & {
  /** The baseline for `maxLossRise` and `maxRateChange`, once it is known. */
  usual?: ScoreSums;
};

const formatNumber = (value: number): string => String(Number(value.toPrecision(3)));

function lossBreach(sums: ScoreSums, { maxLoss, maxLossRise, usual }: Bounds, errors: number): string | undefined {
  const loss = meanLoss(sums);
  const variance = lossVariance(sums);
  if (maxLoss !== undefined && loss - errors * Math.sqrt(variance) > maxLoss)
    return `the rolling loss is ${formatNumber(loss)}, above guard.maxLoss`;
  if (maxLossRise === undefined || !usual) return undefined;
  const factor = 1 + maxLossRise;
  return loss - errors * Math.sqrt(variance + factor ** 2 * lossVariance(usual)) > factor * meanLoss(usual)
    ? `the rolling loss is ${formatNumber(loss)} against the usual ${formatNumber(meanLoss(usual))}, beyond guard.maxLossRise`
    : undefined;
}

/** Compares sums, because their ratio is undefined when the data has lost all its positives. */
function calibrationBreach(sums: ScoreSums, { maxCalibration }: Bounds, errors: number): string | undefined {
  const { predicted, observed, weight } = sums;
  // The ratio is meaningless for a target whose mean is not positive.
  if (maxCalibration === undefined || predicted <= 0) return undefined;
  const margin = errors * Math.sqrt(Math.max(sums.binomial, sums.errorSquared));
  return observed + margin < predicted / maxCalibration || observed - margin > predicted * maxCalibration
    ? `the predicted rate is ${formatNumber(predicted / weight)} and the observed one ${formatNumber(observed / weight)}, beyond guard.maxCalibration`
    : undefined;
}

/**
 * The live model can adapt to a wrong rate within a fraction of a window, which hides it from the calibration bound.
 */
function rateBreach(sums: ScoreSums, { maxRateChange, usual }: Bounds, errors: number): string | undefined {
  if (maxRateChange === undefined || !usual || usual.observed <= 0) return undefined;
  const rate = sums.observed / sums.weight;
  const usualRate = usual.observed / usual.weight;
  const spread = Math.max(labelVariance(sums), labelVariance(usual));
  const margin = errors * Math.sqrt(spread * (sums.squares / sums.weight ** 2 + usual.squares / usual.weight ** 2));
  return rate + margin < usualRate / maxRateChange || rate - margin > usualRate * maxRateChange
    ? `the mean label is ${formatNumber(rate)} against the usual ${formatNumber(usualRate)}, beyond guard.maxRateChange`
    : undefined;
}

/** Describes the first bound that these rows break by more than `errors` standard errors, if any. */
export function breachOf(sums: ScoreSums, bounds: Bounds, errors = STANDARD_ERRORS): string | undefined {
  // NaN would pass every comparison below.
  if (!Number.isFinite(sums.loss)) return 'the rolling loss is not finite';
  return (
    lossBreach(sums, bounds, errors) ?? calibrationBreach(sums, bounds, errors) ?? rateBreach(sums, bounds, errors)
  );
}

export const isWithin = (sums: ScoreSums, bounds: Bounds): boolean => sums.weight > 0 && !breachOf(sums, bounds, 0);

/** Whether predictions and labels have a significant positive correlation. */
function isInformative(sums: ScoreSums): boolean {
  const { weight, predicted, observed } = sums;
  const spreads = (weight * sums.predictedSquared - predicted ** 2) * (weight * sums.observedSquared - observed ** 2);
  const correlation = (weight * sums.product - predicted * observed) / Math.sqrt(spreads);
  return spreads > 0 && (correlation * weight) / Math.sqrt(sums.squares) > STANDARD_ERRORS;
}

/** The live model and the snapshot, scored on the same rows. */
export interface ShadowComparison {
  live: ScoreSums;
  snapshot: ScoreSums;
}

export const hasCaughtUp = ({ live, snapshot }: ShadowComparison): boolean =>
  meanLoss(live) <= MAX_RECOVERED_LOSS_RATIO * meanLoss(snapshot);

/**
 * A model that has learned corrupt data fits it well, so its own loss cannot show that the data is healthy again. The
 * snapshot can: it still ranks the rows after real drift, but not if labels are flipped, shuffled or constant.
 */
export function isDataHealthy(snapshot: ScoreSums, bounds: Bounds, loss: Loss): boolean {
  if (calibrationBreach(snapshot, bounds, 0)) return false;
  const hasLossBound = (bounds.maxLoss ?? bounds.maxLossRise) !== undefined;
  if (loss === 'softmax') return !lossBreach(snapshot, bounds, 0);
  return isInformative(snapshot) || (hasLossBound && !lossBreach(snapshot, bounds, 0));
}
