import { hourOf, weekdayOf } from '../../features/times.js';
import { UNIT_MS } from '../../key-time/values.js';
import { spend } from '../evaluation.js';
import { asText, asTime, Duration, numericOf, type Present, timeAt, timeOf, type Value, wrongType } from '../value.js';
import { localTime, type Zone, zoneNamed } from '../zones.js';
import { anyValue, define, type Signature, text } from './signature.js';

const DAY = 86_400_000;
const DURATION_UNITS: Record<string, number> = { ...UNIT_MS, m: 60_000, h: 3_600_000, d: DAY };
const DURATION_PART = /(\d{1,20}(?:\.\d{1,20})?)(ns|us|ms|s|m|h|d)/g;

/** The steps that loading a zone stands for. They are charged even if it is cached, so that a replay agrees. */
const ZONE_STEPS = 500;

function zone(value: Present): Zone {
  spend(ZONE_STEPS);
  return zoneNamed(text(value));
}

function unitLength(value: Present): number {
  const name = asText(value);
  if (Object.hasOwn(UNIT_MS, name)) return DURATION_UNITS[name];
  throw wrongType(value, 'a unit; write "s", "ms", "us" or "ns"');
}

function timestamp(value: Present, unit?: number): Value {
  const count = unit === undefined ? Number.NaN : Number(numericOf(value)) * unit;
  return timeAt(Number.isNaN(count) ? timeOf(value) : Math.round(count));
}

/** Reads a duration such as "1h30m". */
function duration(written: string): Value {
  const unsigned = written.replace(/^[+-]/, '');
  if (unsigned === '' || unsigned.replace(DURATION_PART, '') !== '') return null;
  let milliseconds = 0;
  for (const [, count, unit] of unsigned.matchAll(DURATION_PART)) milliseconds += Number(count) * DURATION_UNITS[unit];
  return new Duration(written.startsWith('-') ? -milliseconds : milliseconds);
}

/** Defines a part of a local time. With `unit`, it also gives the whole units of a duration. */
function timePart(read: (local: number) => number, unit?: number): Signature {
  const partOf = (value: Present, within?: Zone): Value =>
    unit && value instanceof Duration ? Math.trunc(value.milliseconds / unit) : read(localTime(asTime(value), within));
  return define('number', [anyValue, zone], partOf, { required: 1 });
}

function dayOfYear(local: number): number {
  const newYear = new Date(local).setUTCMonth(0, 1);
  return Math.round((local - newYear) / DAY);
}

/** As in CEL, every part counts from 0, except the year and `getDate`. */
export const TIME_FUNCTIONS: Record<string, Signature> = {
  timestamp: define('time', [anyValue, unitLength], timestamp, { required: 1, expects: 'a time, such as 2024-03-08' }),
  duration: define('time', [text], duration, { expects: 'a duration, such as "1h30m"' }),
  getFullYear: timePart((local) => new Date(local).getUTCFullYear()),
  getMonth: timePart((local) => new Date(local).getUTCMonth()),
  getDate: timePart((local) => new Date(local).getUTCDate()),
  getDayOfMonth: timePart((local) => new Date(local).getUTCDate() - 1),
  getDayOfYear: timePart(dayOfYear),
  getDayOfWeek: timePart(weekdayOf),
  getHours: timePart(hourOf, 3_600_000),
  getMinutes: timePart((local) => new Date(local).getUTCMinutes(), 60_000),
  getSeconds: timePart((local) => new Date(local).getUTCSeconds(), 1000),
  getMilliseconds: timePart((local) => new Date(local).getUTCMilliseconds(), 1),
};
