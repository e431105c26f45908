import { labelVariance, lossVariance, meanLoss, type Sums } from '../../learning/evaluation/sums.js';
import type { Loss } from '../../records/spec.js';
import type { GuardConfig } from './settings.js';

/** The figures are checked after every batch for ever, so chance alone would pass a narrower margin now and then. */
const STANDARD_ERRORS = 4;
/** A live model has recovered when it is no further than this behind the snapshot. */
const RECOVERED = 1.02;

export type Bounds = Pick<GuardConfig, 'maxLoss' | 'maxLossRise' | 'maxCalibration' | 'maxRateChange'> & {
  /** What a rise of the loss and a change of the rate are measured from, once that is known. */
  usual?: Sums;
};

const brief = (value: number): string => String(Number(value.toPrecision(3)));
function lossBreach(sums: Sums, { maxLoss, maxLossRise, usual }: Bounds, errors: number): string | undefined {
  const loss = meanLoss(sums);
  const variance = lossVariance(sums);
  if (maxLoss !== undefined && loss - errors * Math.sqrt(variance) > maxLoss)
    return `the rolling loss is ${brief(loss)}, above guard.maxLoss`;
  if (maxLossRise === undefined || !usual) return undefined;
  const factor = 1 + maxLossRise;
  return loss - errors * Math.sqrt(variance + factor ** 2 * lossVariance(usual)) > factor * meanLoss(usual)
    ? `the rolling loss is ${brief(loss)} against the usual ${brief(meanLoss(usual))}, beyond guard.maxLossRise`
    : undefined;
}

/** It compares sums and not their ratio, which is undefined just when a feed has lost all its positives. */
function calibrationBreach(sums: Sums, { maxCalibration }: Bounds, errors: number): string | undefined {
  const { predicted, observed, weight } = sums;
  // The ratio means nothing for a target that is not positive on the whole.
  if (maxCalibration === undefined || predicted <= 0) return undefined;
  const margin = errors * Math.sqrt(Math.max(sums.binomial, sums.errorSquared));
  return observed + margin < predicted / maxCalibration || observed - margin > predicted * maxCalibration
    ? `the predicted rate is ${brief(predicted / weight)} and the observed one ${brief(observed / weight)}, beyond guard.maxCalibration`
    : undefined;
}

/** A live model can follow a wrong rate within a fraction of a window, and then its calibration shows nothing. */
function rateBreach(sums: Sums, { maxRateChange, usual }: Bounds, errors: number): string | undefined {
  if (maxRateChange === undefined || !usual || usual.observed <= 0) return undefined;
  const rate = sums.observed / sums.weight;
  const usualRate = usual.observed / usual.weight;
  const spread = Math.max(labelVariance(sums), labelVariance(usual));
  const margin = errors * Math.sqrt(spread * (sums.squares / sums.weight ** 2 + usual.squares / usual.weight ** 2));
  return rate + margin < usualRate / maxRateChange || rate - margin > usualRate * maxRateChange
    ? `the mean label is ${brief(rate)} against the usual ${brief(usualRate)}, beyond guard.maxRateChange`
    : undefined;
}

/** How these rows break a bound, if they do so by more than chance would. */
export function breachOf(sums: Sums, bounds: Bounds, errors = STANDARD_ERRORS): string | undefined {
  // It would pass every comparison below.
  if (!Number.isFinite(sums.loss)) return 'the rolling loss is not finite';
  return (
    lossBreach(sums, bounds, errors) ?? calibrationBreach(sums, bounds, errors) ?? rateBreach(sums, bounds, errors)
  );
}

export const isWithin = (sums: Sums, bounds: Bounds): boolean => sums.weight > 0 && !breachOf(sums, bounds, 0);

/** Whether higher predictions go with higher labels, beyond chance. */
function isInformative(sums: Sums): boolean {
  const { weight, predicted, observed } = sums;
  const spreads = (weight * sums.predictedSquared - predicted ** 2) * (weight * sums.observedSquared - observed ** 2);
  const correlation = (weight * sums.product - predicted * observed) / Math.sqrt(spreads);
  return spreads > 0 && (correlation * weight) / Math.sqrt(sums.squares) > STANDARD_ERRORS;
}

/** The live model and the snapshot, scored on the same rows. */
export interface Comparison {
  live: Sums;
  snapshot: Sums;
}

export const hasCaughtUp = ({ live, snapshot }: Comparison): boolean =>
  meanLoss(live) <= RECOVERED * meanLoss(snapshot);

/**
 * A model that has learned a broken feed fits it well, so its own figures cannot show that the feed is sound again. The
 * snapshot's can: after honest drift it still ranks the rows, and on flipped, shuffled or constant labels it does not.
 */
export function isFeedSound(snapshot: Sums, bounds: Bounds, loss: Loss): boolean {
  if (calibrationBreach(snapshot, bounds, 0)) return false;
  const hasLossBound = (bounds.maxLoss ?? bounds.maxLossRise) !== undefined;
  if (loss === 'softmax') return !lossBreach(snapshot, bounds, 0);
  return isInformative(snapshot) || (hasLossBound && !lossBreach(snapshot, bounds, 0));
}
