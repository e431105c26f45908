// Writes a day of the years 0 to 9999 in ISO 8601. Days count from 1 January 1970.
import { MINUS, writeByte, writePadded } from './text';

export const FIRST_DAY: i64 = -719_528;
export const LAST_DAY: i64 = 2_932_896;
const DAYS_IN_400_YEARS: u32 = 146_097;

/** Years are counted from March here, so that a leap day is the last of its year. The count starts in the year -400. */
export function writeDay(out: usize, day: i64): usize {
  const days = ((day + 719_468) as u32) + DAYS_IN_400_YEARS;
  const dayOfEra = days % DAYS_IN_400_YEARS;
  const yearOfEra = (dayOfEra - dayOfEra / 1460 + dayOfEra / 36_524 - dayOfEra / 146_096) / 365;
  const dayOfYear = dayOfEra - (365 * yearOfEra + yearOfEra / 4 - yearOfEra / 100);
  const monthsFromMarch = (5 * dayOfYear + 2) / 153;
  const year = 400 * (days / DAYS_IN_400_YEARS) + yearOfEra + u32(monthsFromMarch >= 10) - 400;
  let at = writePadded(out, year, 4);
  at = writePadded(writeByte(at, MINUS), ((monthsFromMarch + 2) % 12) + 1, 2);
  return writePadded(writeByte(at, MINUS), dayOfYear - (153 * monthsFromMarch + 2) / 5 + 1, 2);
}
