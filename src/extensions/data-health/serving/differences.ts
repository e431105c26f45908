import type { ProfiledColumn } from '../profile/columns.js';
import { type ColumnCounts, totalOf } from '../profile/profile.js';
import {
  isNumeric,
  kolmogorovSmirnov,
  magnitudesOf,
  numbersIn,
  presentShare,
  quantile,
  sampledValues,
  unknownWeight,
  type WeightedNumbers,
  weightOf,
} from './statistics.js';

/*
 * Decides whether a column's requests differ from training. Requests are often a narrow part of what was learned: one
 * hour, one region, or mostly negatives. So a large distance proves nothing, and the rules look for values, or gaps, that
 * training hardly had. docs/data-health.md lists them.
 */

export type Difference =
  /** The shares are of the records that have a value. */
  | { reason: 'absent' | 'missing' | 'filled'; training: number; requests: number }
  /** The shares are of the values that were not seen before. */
  | { reason: 'unseen'; training: number; requests: number }
  /** The shares are of the numbers that are zero. */
  | { reason: 'zero'; training: number; requests: number }
  /** The figures are medians. */
  | { reason: 'range'; training: number; requests: number };

/** One column in training. `whole` is the sum of the other two. */
export interface TrainingCounts {
  whole: ColumnCounts;
  earlier: ColumnCounts;
  recent: ColumnCounts;
  isStream: boolean;
}

/** Nothing is concluded from fewer sampled records, or from fewer values. */
export const MIN_RECORDS = 200;
export const MIN_VALUES = 50;
/** A class needs this many sampled records to have a missing rate of its own. */
const MIN_IN_CLASS = 30;
/** Something has vanished if it is this much rarer than in training, and so many records should have had it. */
const VANISHED = { ratio: 0.02, expected: 20 };
/** A column is not expected in requests if it is rarer than this in training. */
const SPARSE_SHARE = { usual: 0.05, strict: 0.2 };
const MISSING_GAP = 0.3;
const FILLED_GAP = 0.5;
/** Values are a fixed set if fewer than this share are new in training. */
export const FIXED_SET_SHARE = 0.01;
/** The share of known values may fall to this part of training's: in a fixed set of values, and in a changing one. */
const KNOWN_RATIO = { fixed: 0.75, changing: 0.25 };
/** Values that repeat less often than this are ids, of which requests may know none. */
const REPEATING_SHARE = 0.25;
/** The usual range leaves out this share at each end, and is then widened by `RANGE_MARGIN`. */
const RARE_SHARE = 0.01;
const RANGE_MARGIN = 1.25;
const OUTSIDE_SHARE = { usual: 0.5, strict: 0.9 };
/** Medians that are this many times apart suggest another unit, even in a column that spans many magnitudes. */
const UNIT_RATIO = 20;
/** A column whose recent numbers are this far from its earlier ones, such as a counter, moves by itself. */
const MOVING_DISTANCE = 0.5;
/** A column with fewer bins may be a flag, which is often the same in all of one server's requests. */
const MIN_BINS_OF_QUANTITY = 5;

/** Training may have kept the classes in any proportion, so a share is expected to lie between those of the classes. */
function presentShareByClass(counts: ColumnCounts): number[] {
  const { sampled, records, present, positives, presentInPositives } = counts;
  const classes = [
    [positives, presentInPositives],
    [records - positives, present - presentInPositives],
  ];
  const measured = classes.filter(([size]) => (sampled * size) / records >= MIN_IN_CLASS);
  return [presentShare(counts), ...measured.map(([size, withValue]) => withValue / size)];
}

function presenceDifference(requests: ColumnCounts, training: ColumnCounts, isStrict: boolean): Difference | undefined {
  const shares = { training: presentShare(training), requests: presentShare(requests) };
  const byClass = presentShareByClass(training);
  // A leak may fill its column for rare positives alone.
  const isExpected = isStrict ? shares.training >= SPARSE_SHARE.strict : Math.max(...byClass) >= SPARSE_SHARE.usual;
  const hasVanished =
    shares.requests <= VANISHED.ratio * shares.training && shares.training * requests.sampled >= VANISHED.expected;
  if (isExpected && hasVanished) return { reason: 'absent', ...shares };
  if (isStrict) return undefined;
  if (shares.requests <= Math.min(...byClass) - MISSING_GAP) return { reason: 'missing', ...shares };
  if (shares.requests >= Math.max(...byClass) + FILLED_GAP) return { reason: 'filled', ...shares };
  return undefined;
}

function unseenDifference(requests: ColumnCounts, training: TrainingCounts, isStrict: boolean): Difference | undefined {
  const { whole, earlier, recent } = training;
  if (sampledValues(recent) < MIN_VALUES) return undefined;
  const shareIn = (counts: ColumnCounts, known: ColumnCounts): number =>
    unknownWeight(counts, known) / (counts.valueCount + (isNumeric(whole) ? totalOf(counts.bins) : 0));
  const shares = { training: shareIn(recent, earlier), requests: shareIn(requests, whole) };
  const usualRatio = shares.training < FIXED_SET_SHARE ? KNOWN_RATIO.fixed : KNOWN_RATIO.changing;
  const knownInTraining = 1 - shares.training;
  const hasFallen = 1 - shares.requests <= (isStrict ? VANISHED.ratio : usualRatio) * knownInTraining;
  const repeats = knownInTraining >= (isStrict ? 1 - FIXED_SET_SHARE : REPEATING_SHARE);
  return repeats && hasFallen ? { reason: 'unseen', ...shares } : undefined;
}

const withSign = (numbers: WeightedNumbers, sign: number): WeightedNumbers =>
  numbers.filter(([value]) => Math.sign(value) === sign);

const zeroShare = (numbers: WeightedNumbers): number => weightOf(withSign(numbers, 0)) / weightOf(numbers);

/** Returns the weight of the numbers whose sign is rare in training, or whose size is outside the usual range. */
function unusualWeight(requests: WeightedNumbers, training: WeightedNumbers): number {
  let weight = 0;
  for (const sign of [-1, 0, 1]) {
    const known = withSign(training, sign);
    const sizes = magnitudesOf(known);
    const least = quantile(sizes, RARE_SHARE) / RANGE_MARGIN;
    const most = quantile(sizes, 1 - RARE_SHARE) * RANGE_MARGIN;
    const isRareSign = weightOf(known) < RARE_SHARE * weightOf(training);
    const isUnusual = (size: number): boolean => isRareSign || size < least || size > most;
    weight += weightOf(withSign(requests, sign).filter(([value]) => isUnusual(Math.abs(value))));
  }
  return weight;
}

/** Whether the requests' typical size is far from training's, and beyond most of training's too. */
function suggestsOtherUnit(requests: WeightedNumbers, training: WeightedNumbers): boolean {
  const sizes = magnitudesOf(training);
  const typical = quantile(magnitudesOf(requests), 0.5);
  const median = quantile(sizes, 0.5);
  const isLarger = typical >= UNIT_RATIO * median && typical > quantile(sizes, 0.9);
  const isSmaller = typical <= median / UNIT_RATIO && typical < quantile(sizes, 0.1);
  return isLarger || isSmaller;
}

interface RangeRule {
  origin: number;
  isStrict: boolean;
  /** Whether only another unit counts, and not merely numbers outside the usual range. */
  needsOtherUnit: boolean;
}

function numberDifference(counts: ColumnCounts, trainingCounts: ColumnCounts, rule: RangeRule): Difference | undefined {
  const requests = numbersIn(counts, rule.origin);
  const training = numbersIn(trainingCounts, rule.origin);
  const zeros = { training: zeroShare(training), requests: zeroShare(requests) };
  const hasVanished = zeros.training <= 0.5 && 1 - zeros.requests <= VANISHED.ratio * (1 - zeros.training);
  const isQuantity = training.length >= MIN_BINS_OF_QUANTITY;
  if (hasVanished && isQuantity && !rule.isStrict) return { reason: 'zero', ...zeros };
  // Zero is the same in every unit, so where it is usual, it must not dilute the other numbers.
  const isTelling = ([value]: WeightedNumbers[number]): boolean => value !== 0 || zeros.training < RARE_SHARE;
  const telling = requests.filter(isTelling);
  const reference = training.filter(isTelling);
  const trainingValues = (weightOf(reference) * trainingCounts.sampled) / trainingCounts.records;
  if (weightOf(telling) < MIN_VALUES || !(trainingValues >= MIN_VALUES)) return undefined;
  const outsideShare = unusualWeight(telling, training) / weightOf(telling);
  const isOutside = outsideShare >= OUTSIDE_SHARE[rule.isStrict ? 'strict' : 'usual'];
  const hasOtherUnit = suggestsOtherUnit(requests, training) && (isOutside || !rule.isStrict);
  if (!hasOtherUnit && (rule.needsOtherUnit || !isOutside)) return undefined;
  return { reason: 'range', training: quantile(reference, 0.5), requests: quantile(telling, 0.5) };
}

/**
 * Requests that resemble either the recent records or all of them do not differ. A stream's model follows its recent
 * records, however, so a strict difference from those alone counts too.
 */
function againstTraining(
  { whole, recent, isStream }: TrainingCounts,
  isStrict: boolean,
  compare: (training: ColumnCounts, isStrict: boolean, isRecentAlone: boolean) => Difference | undefined,
): Difference | undefined {
  const difference = compare(whole, isStrict, false);
  if (recent.sampled < MIN_RECORDS) return difference;
  if (difference && compare(recent, isStrict, false)) return difference;
  return isStream ? compare(recent, true, true) : undefined;
}

/**
 * `isStrict` is for the candidates of ranking requests. Training has only the chosen ones, so just a difference in nearly
 * every candidate counts.
 */
export function differenceOf(
  { origin, followsTime }: Pick<ProfiledColumn, 'origin' | 'followsTime'>,
  requests: ColumnCounts,
  training: TrainingCounts,
  isStrict: boolean,
): Difference | undefined {
  const { whole, earlier, recent } = training;
  if (requests.sampled < MIN_RECORDS || whole.sampled < MIN_RECORDS) return undefined;
  const presence = againstTraining(training, isStrict, (counts, strict) =>
    presenceDifference(requests, counts, strict),
  );
  if (presence || followsTime || sampledValues(requests) < MIN_VALUES) return presence;
  const isMoving =
    earlier.bins.size > 0 && recent.bins.size > 0 && kolmogorovSmirnov(earlier.bins, recent.bins) >= MOVING_DISTANCE;
  return (
    unseenDifference(requests, training, isStrict) ??
    againstTraining(training, isStrict, (counts, strict, isRecentAlone) =>
      numberDifference(requests, counts, { origin, isStrict: strict, needsOtherUnit: isMoving || isRecentAlone }),
    )
  );
}
