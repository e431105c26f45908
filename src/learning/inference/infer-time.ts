import { toNumber } from '../../records/features/numbers.js';
import {
  parseCompactTime,
  parseShortCompactTime,
  parseWrittenTime,
  serialToMilliseconds,
} from '../../records/features/time-spellings.js';
import type { InferredColumn } from '../../records/spec.js';
import { mayNameIds, wordsOf } from './name-hints.js';
import { shareOf } from './statistics.js';

/* Recognises times. A number is a time only if its size fits, and its column's name or its digits say so as well. */

/** A name that ends like this is a time's, if the values are of any plausible size. */
const TIME_NAME = /\b(ts|time|date|datetime|at)$|timestamp/;
/** These words are also used for other things, so the values must be recent times. */
const TIME_WORD =
  /time|date|stamp|epoch|unix|\b(ts|tms|dt|t|at|on|utc|when|day|hour|created|updated|modified|seen|sent|received|since|start(ed)?|end(ed)?|expir[a-z]+|login)\b/;
/** A spreadsheet's count of days is a small number, which a duration or a price could equal. */
const DATE_WORD = /\b(date|datetime|timestamp|ts|dt|created|updated|modified)\b|\b(at|on)$|^(day|time|when)$|\btime$/;
const NEARLY_ALL = 0.98;
const MIN_DISTINCT_DATES = 5;

/** The milliseconds in a second, a millisecond, a microsecond and a nanosecond. */
const UNITS = [1000, 1, 1e-3, 1e-6];

/** Zero and -1 stand for "never". */
const withoutNever = (numbers: number[]): number[] => numbers.filter((count) => count !== 0 && count !== -1);

function shareBetween(counts: number[], firstYear: number, endYear: number, units = UNITS): number {
  const from = Date.UTC(firstYear, 0);
  const to = Date.UTC(endYear, 0);
  return shareOf(counts, (count) => units.some((unit) => count * unit >= from && count * unit < to));
}

export const areEpochSized = (numbers: number[]): boolean => shareBetween(withoutNever(numbers), 1980, 2103) > 0.9;

function areEpochTimes(name: string, numbers: number[]): boolean {
  if (!areEpochSized(numbers)) return false;
  const counts = withoutNever(numbers);
  const words = wordsOf(name);
  if (TIME_NAME.test(words)) return true;
  if (TIME_WORD.test(words)) return shareBetween(counts, 2000, 2045) > 0.9;
  if (mayNameIds(name) || new Set(counts).size < MIN_DISTINCT_DATES) return false;
  // Other numbers are often as large as a count of seconds or nanoseconds, but seldom as one of the units between.
  const isClock = shareOf(counts, (count, row) => row === 0 || count >= counts[row - 1]) > 0.9;
  return shareBetween(counts, 2010, 2040, isClock ? UNITS.slice(0, 3) : UNITS.slice(1, 3)) >= NEARLY_ALL;
}

function areSerialDates(name: string, numbers: number[]): boolean {
  const words = wordsOf(name);
  if (!DATE_WORD.test(words)) return false;
  // A whole number under a name such as `lap_time` is more likely a duration.
  if (/\btime$/.test(words) && numbers.every(Number.isInteger)) return false;
  return shareBetween(withoutNever(numbers).map(serialToMilliseconds), 1990, 2050, [1]) >= NEARLY_ALL;
}

function compactFormOf(name: string, numbers: number[], texts: string[]): InferredColumn['timeDigits'] {
  if (!numbers.some((count) => count >= 1e7)) return undefined;
  // Seventeen digits do not survive as a number.
  const digits = texts.map((text) => text.replace(/\.0+$/, '')).filter((text) => toNumber(text) > 0);
  const areAll = (parse: (text: string) => number): boolean =>
    /^\d{8,17}$/.test(digits[0]) && shareOf(digits, (text) => !Number.isNaN(parse(text))) >= NEARLY_ALL;
  const isNamed = TIME_WORD.test(wordsOf(name));
  const isTelling = !mayNameIds(name) && new Set(numbers).size >= MIN_DISTINCT_DATES;
  if ((isNamed || isTelling) && areAll(parseCompactTime)) return 'compact';
  // 15022023 may be an hour of 2015, but is a day of 2023 if all values end in a year.
  const endInYears = digits.every((text) => /(19|20)\d\d$/.test(text));
  return isNamed && !endInYears && areAll(parseShortCompactTime) ? 'yymmddhh' : undefined;
}

/** Returns what is known of a column of numbers if they are times, and otherwise undefined. */
export function inferNumericTime(name: string, texts: string[], numbers: number[]): InferredColumn | undefined {
  const timeDigits = compactFormOf(name, numbers, texts) ?? (areEpochTimes(name, numbers) ? 'epoch' : undefined);
  if (timeDigits) return { name, kind: 'time', timeDigits };
  return areSerialDates(name, numbers) ? { name, kind: 'time' } : undefined;
}

/** Returns what is known of a column of text if it holds times, and otherwise undefined. */
export function inferWrittenTime(name: string, values: string[], subsample: string[]): InferredColumn | undefined {
  const isTime = (text: string, dayFirst: boolean): boolean =>
    Number.isNaN(toNumber(text)) && !Number.isNaN(parseWrittenTime(text, dayFirst));
  if (shareOf(subsample, (text) => isTime(text, true) || isTime(text, false)) < 0.8) return undefined;
  // The order of day and month stays open if no date in the sample decides it.
  const lead = shareOf(values, (text) => isTime(text, true)) - shareOf(values, (text) => isTime(text, false));
  return { name, kind: 'time', dayFirst: lead === 0 ? undefined : lead > 0 };
}
