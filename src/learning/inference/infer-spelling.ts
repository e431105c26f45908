import {
  BOOLEAN_PAIRS,
  type BooleanPair,
  booleanPairOf,
  booleanValueOf,
  VERSION_ENDING_IN_ZERO,
  withoutPadding,
} from '../../records/features/categories.js';
import { plainSpelling } from '../../records/features/numbers.js';
import type { Spelling } from '../../records/spec.js';
import { shareOf } from './statistics.js';

/* Infers which spellings of a column's values are one category. Each function takes the column's distinct values. */

const VERSION = /^(0|[1-9]\d*)(\.(0|[1-9]\d{0,2}))?$/;
const LONG_VERSION = /^\d+(\.\d+){2,}/;
const MAX_MAJOR_VERSIONS = 12;

const wholePartsOf = (distinct: string[]): number => new Set(distinct.map((text) => text.split('.')[0])).size;

function booleanSpelling(distinct: string[]): BooleanPair | undefined {
  if (!distinct.every(booleanPairOf)) return undefined;
  const pairs = BOOLEAN_PAIRS.filter((pair) => distinct.some((text) => booleanPairOf(text) === pair));
  const isComplete = (pair: BooleanPair): boolean =>
    pair === 'true/false' ||
    new Set(distinct.filter((text) => booleanPairOf(text) === pair).map(booleanValueOf)).size === 2;
  // The letters y, n and t are three categories, but yes, no, 1 and 0 are two.
  return pairs.length === 1 || pairs.every(isComplete) ? pairs[0] : undefined;
}

/** Whether the values are whole numbers, of which no two differ only in leading zeros, as the codes 01 and 001 do. */
function areDigits(distinct: string[]): boolean {
  const whole = distinct.filter((text) => /^\d+(\.0*)?$/.test(text)).map((text) => text.replace(/\..*/, ''));
  return whole.length > distinct.length / 2 && new Set(whole.map(withoutPadding)).size === new Set(whole).size;
}

/** Whether the values have a fixed number of decimals, so that a zero at the end only pads them. */
function areDecimals(distinct: string[]): boolean {
  const fractions = distinct
    .filter((text) => text.includes('.'))
    .flatMap((text) => /^[+-]?\d*\.(\d+)$/.exec(text)?.[1] ?? []);
  if (fractions.length === 0) return false;
  const hasOneLength = fractions.every(({ length }) => length === fractions[0].length);
  const hasAmounts = shareOf(distinct, (text) => plainSpelling(text) !== undefined && !VERSION.test(text)) > 0.05;
  const areAllFractions = hasOneLength && fractions.length === distinct.length && fractions[0].length > 1;
  // 4.10 to 4.19 have one length too, but share their first part.
  return hasAmounts || (areAllFractions && wholePartsOf(distinct) > 2);
}

export function inferSpelling(distinct: string[]): Spelling | undefined {
  if (distinct.includes('+')) return 'signs';
  const boolean = booleanSpelling(distinct);
  if (boolean) return boolean;
  if (areDigits(distinct)) return 'digits';
  return areDecimals(distinct) ? 'decimals' : undefined;
}

/** Whether values that look like numbers are versions: some have three parts, or both 4.1 and 4.10 occur. */
export function areVersions(distinct: string[]): boolean {
  if (!distinct.every((text) => VERSION.test(text) || LONG_VERSION.test(text))) return false;
  if (shareOf(distinct, (text) => LONG_VERSION.test(text)) > 0.02) return true;
  if (wholePartsOf(distinct) > MAX_MAJOR_VERSIONS) return false;
  const isSecondSpelling = (text: string): boolean =>
    VERSION_ENDING_IN_ZERO.test(text) && distinct.includes(plainSpelling(text) as string);
  // Amounts that two programs wrote also have 4.1 and 4.10, but they have no 4.11 unless they have 4.01 as well.
  const hasLaterRelease =
    distinct.some((text) => /\.\d[1-9]$/.test(text)) || !distinct.some((text) => /\.[2-9]0$/.test(text));
  return hasLaterRelease && distinct.some(isSecondSpelling);
}
