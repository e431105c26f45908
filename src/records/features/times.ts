const CLOCK = String.raw`(?:(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?(?:Z|UTC|GMT|([+-]\d\d):?(\d\d)?)?)?`;
const YEAR_FIRST = new RegExp(String.raw`^(\d{4})[-/](\d\d?)[-/](\d\d?)${CLOCK}$`, 'i');
const YEAR_LAST = new RegExp(String.raw`^(\d\d?)[-/.](\d\d?)[-/.](\d{4})${CLOCK}$`, 'i');
const MONTH_NAMED = new RegExp(String.raw`^(\d\d?)[ -]([a-z]{3})[a-z]{0,6}[ -](\d{4})${CLOCK}$`, 'i');
const MONTH_FIRST = new RegExp(String.raw`^([a-z]{3})[a-z]{0,6}\.? (\d\d?),? (\d{4})${CLOCK}$`, 'i');
const COMPACT = /^((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d))?$/;
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];

export const WEEKDAYS = ['Sunday', 'Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday'];

function toEpoch(year: string, month: number, day: number, match: RegExpExecArray): number {
  const [hours = '0', minutes = '0', seconds = '0', half, zoneHours = '+0', zoneMinutes = '0'] = match.slice(4);
  const midnight = Date.UTC(Number(year), month - 1, day);
  if (month < 1 || month > 12 || new Date(midnight).getUTCDate() !== day) return Number.NaN;
  if (Number(hours) > 24 || Number(minutes) > 59 || Number(seconds) > 60) return Number.NaN;
  const hour = half ? (Number(hours) % 12) + (half.toUpperCase() === 'PM' ? 12 : 0) : Number(hours);
  const zone = Number(zoneHours) * 60 + (zoneHours[0] === '-' ? -1 : 1) * Number(zoneMinutes);
  return midnight + ((hour * 60 + Number(minutes) - zone) * 60 + Number(seconds)) * 1000;
}

/**
 * Parses a date and time to epoch milliseconds, as UTC unless it has an offset. It returns NaN for other text, and for
 * an ambiguous date if `dayFirst` is undefined. `Date.parse` cannot replace it: that uses the local time zone, cannot
 * read the day first, and accepts text that is not a date.
 */
export function parseTime(text: string, dayFirst: boolean | undefined): number {
  let match = YEAR_FIRST.exec(text);
  if (match) return toEpoch(match[1], Number(match[2]), Number(match[3]), match);
  match = MONTH_NAMED.exec(text);
  if (match) return toEpoch(match[3], MONTHS.indexOf(match[2].toLowerCase()) + 1, Number(match[1]), match);
  match = MONTH_FIRST.exec(text);
  if (match) return toEpoch(match[3], MONTHS.indexOf(match[1].toLowerCase()) + 1, Number(match[2]), match);
  match = YEAR_LAST.exec(text);
  if (!match) return Number.NaN;
  const first = Number(match[1]);
  const second = Number(match[2]);
  const mustBeDayFirst = text.slice(1, 3).includes('.') || first > 12 || first === second;
  if (dayFirst ?? mustBeDayFirst) return toEpoch(match[3], second, first, match);
  const isAmbiguous = dayFirst === undefined && second <= 12;
  return isAmbiguous ? Number.NaN : toEpoch(match[3], first, second, match);
}

/** Like `parseTime`, but keeps fractions of a second, which features do not need. */
export const parseExactTime = (text: string, dayFirst: boolean | undefined): number =>
  parseTime(text, dayFirst) + Math.round(1000 * Number(`0.${/:\d\d[.,](\d+)/.exec(text)?.[1] ?? 0}`));

/**
 * Converts an epoch time to milliseconds, inferring its unit (s, ms, µs or ns) from its size. It also reads compact
 * dates, such as 20240131 and 20240131235959. Other numbers of those sizes would be in 1970 or near 2600, and give NaN.
 */
export function epochToMilliseconds(count: number): number {
  const size = Math.abs(count);
  if ((size >= 1e6 && size < 1e8) || (size >= 1e13 && size < 1e14)) {
    const match = COMPACT.exec(String(count));
    return match ? toEpoch(match[1], Number(match[2]), Number(match[3]), match) : Number.NaN;
  }
  if (size < 1e11) return count * 1000;
  if (size < 1e13) return count;
  if (size < 1e17) return count / 1000;
  return size < 1e20 ? count / 1e6 : Number.NaN;
}

const remainder = (value: number, divisor: number): number => ((value % divisor) + divisor) % divisor;
export const hourOf = (milliseconds: number): number => remainder(Math.floor(milliseconds / 3_600_000), 24);
export const weekdayOf = (milliseconds: number): number => remainder(Math.floor(milliseconds / 86_400_000) + 4, 7);
