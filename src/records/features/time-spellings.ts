import type { InferredColumn } from '../spec.js';
import { toNumber } from './numbers.js';
import { epochToMilliseconds, parseExactTime, parseTime } from './times.js';

/* Reads the times that `parseTime` does not, mostly by rewriting them into a form that it does. */

export type TimeStyle = Pick<InferredColumn, 'dayFirst' | 'timeDigits'>;

const MAX_LENGTH = 80;
const COMPACT =
  /^((?:19|20)\d\d|9999)(\d\d)(\d\d)(?:[T _-]?(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.\d+|\d{3})?)?)?(Z|[+-][\d:]+)?)?$/;
/** Spares ids and words the cost of rewriting. */
const MAY_BE_DATE = /\d[-/.,年\s]|\s\d|^\d\d?[a-z]{3}\d/i;
/** Spreadsheets count days from 30 December 1899. */
const SERIAL_OF_1970 = 25_569;
const SERIAL_OF_2100 = 73_051;
/** A smaller positive epoch time is within twelve days of 1970, and is more likely a duration. */
export const MIN_EPOCH = 1e6;
/** As in POSIX, a two-digit year from this one on is in the 1900s. */
const FIRST_SHORT_YEAR = 69;

const fullYear = (year: string): string => (Number(year) < FIRST_SHORT_YEAR ? '20' : '19') + year;
const withFullYear = (_: string, dayAndMonth: string, year: string): string => dayAndMonth + fullYear(year);

/** Each step removes one way in which a spelling differs from the usual ones. The order matters. */
function usualSpelling(text: string): string {
  return (
    text
      .normalize('NFKC')
      .replace(/\s+/g, ' ')
      // Words that add nothing: a weekday, "15th", "at", and a zone's name after its offset.
      .replace(/^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /i, '')
      .replace(/(?<=\d)(?:st|nd|rd|th)\b| at(?= \d)/gi, '')
      .replace(/ ?(?:GMT|UTC)?([+-]\d\d:?\d\d)(?: ?\[.+\]| \(.+\)| [A-Z]{3,5})?$/, '$1')
      .replace(/\b([ap])\. ?m\./i, '$1m')
      // Dates: Feb 15 20:00:00 2024, 2024.02.15, 2024年2月15日, 15/Feb/2024:20:00:00 and 15FEB2024.
      .replace(/^([a-z]{3} \d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$/i, '$1 $3 $2')
      .replace(/^(\d{4})[.年](\d\d?)[.月](\d\d?)日?/, '$1-$2-$3')
      .replace(/^(\d\d?)(?:\/|\. )?([a-z]{3,9})\/?(?= ?\d\d)/i, '$1-$2-')
      .replace(/^(\d\d?-[a-z]+)- /i, '$1-')
      // Two-digit years. With points, the day and month need two digits, because 1.2.24 is a version.
      .replace(/^(\d\d?\/\d\d?\/|\d\d\.\d\d\.|\d\d?[ -][a-z]{3,9}[ -])(\d\d)(?!\d)/i, withFullYear)
      // Times of day: after a colon, written with points, or without minutes.
      .replace(/^([^ :]+-\d{4}):/, '$1 ')
      .replace(/([ T]\d\d?)\.(\d\d)\.(\d\d)/, '$1:$2:$3')
      .replace(/(?<=\d{4}.*)([ T]\d\d?)( ?[AP]M|Z)?$/i, '$1:00$2')
  );
}

/** Reads 20240215, with or without an hour, minutes and seconds. Other text gives NaN. */
export function parseCompactTime(text: string): number {
  const match = COMPACT.exec(text);
  if (!match) return Number.NaN;
  const [, year, month, day, hours = '00', minutes = '00', seconds = '00', zone = ''] = match;
  return parseTime(`${year}-${month}-${day}T${hours}:${minutes}:${seconds}${zone}`, undefined);
}

/** Reads 24021520, whose year has two digits. Other text gives NaN. */
export const parseShortCompactTime = (text: string): number =>
  /^\d{8}$/.test(text) ? parseCompactTime(fullYear(text.slice(0, 2)) + text.slice(2)) : Number.NaN;

/** Reads a spreadsheet's count of days. It rounds to seconds, since 20:00 is saved as a little less than 5/6 of a day. */
export function serialToMilliseconds(days: number): number {
  if (days < SERIAL_OF_1970 || days >= SERIAL_OF_2100) return Number.NaN;
  return Math.round((days - SERIAL_OF_1970) * 86_400) * 1000;
}

/** Reads a time that is not a bare number. Other text gives NaN. */
export function parseWrittenTime(text: string, dayFirst: boolean | undefined): number {
  const usual = parseTime(text, dayFirst);
  if (!Number.isNaN(usual) || text.length > MAX_LENGTH) return usual;
  const compact = parseCompactTime(text);
  return Number.isNaN(compact) && MAY_BE_DATE.test(text) ? parseTime(usualSpelling(text), dayFirst) : compact;
}

/** Returns the epoch milliseconds of a time column's value in any spelling, without fractions of a second, or NaN. */
export function readTimeValue(text: string, { dayFirst, timeDigits }: TimeStyle): number {
  const count = toNumber(text);
  if (Number.isNaN(count)) return parseWrittenTime(text, dayFirst);
  if (count > 0 && count < MIN_EPOCH) return serialToMilliseconds(count);
  if (timeDigits === 'epoch') return epochToMilliseconds(count);
  // Data frames add ".0" to the whole numbers of a column with missing values.
  const digits = text.replace(/\.0+$/, '');
  const short = timeDigits === 'yymmddhh' ? parseShortCompactTime(digits) : Number.NaN;
  const compact = Number.isNaN(short) ? parseCompactTime(digits) : short;
  // In a column of compact times, 2024023020 is an impossible date, and not an epoch time in 2034.
  const isCompact = !Number.isNaN(compact) || (timeDigits === 'compact' && COMPACT.test(digits));
  return isCompact ? compact : epochToMilliseconds(count);
}

/** Like `parseWrittenTime`, but it keeps fractions of a second, by which events are ordered. */
export function readExactTime(text: string, dayFirst: boolean | undefined): number {
  const exact = parseExactTime(text, dayFirst);
  return Number.isNaN(exact) ? parseWrittenTime(text, dayFirst) : exact;
}
