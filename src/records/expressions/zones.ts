import { quote } from '../../base/errors.js';
import { malformed } from '../rejection.js';
import { spend } from './evaluation.js';

const DAY = 86_400_000;
const MAX_ZONES = 1000;
const MAX_DAYS = 1000;
/** The steps that one call of `Intl` stands for. */
const LOOKUP_STEPS = 100;
const OFFSET = /([+-])(\d\d):(\d\d)(?::(\d\d))?$/;

/** Returns the offset at the end of a text such as "GMT+05:30", in milliseconds. */
function offsetIn(text: string): number {
  const [, sign = '+', hours = 0, minutes = 0, seconds = 0] = OFFSET.exec(text) ?? [];
  return (sign === '-' ? -1000 : 1000) * (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
}

/** A named time zone. `Intl` takes microseconds, so the offset is cached for each day on which it does not change. */
class NamedZone {
  private readonly format: Intl.DateTimeFormat;
  /** The offset by day, or NaN for a day on which the clocks change. */
  private readonly offsets = new Map<number, number>();

  constructor(name: string) {
    try {
      this.format = new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' });
    } catch {
      throw malformed(`${quote(name)} is not a time zone; write one such as "Europe/Oslo" or "+01:00"`);
    }
  }

  offsetAt(time: number): number {
    const day = Math.floor(time / DAY);
    let offset = this.offsets.get(day);
    if (offset === undefined) {
      if (this.offsets.size >= MAX_DAYS) this.offsets.clear();
      const atStart = this.lookUp(day * DAY);
      offset = atStart === this.lookUp((day + 1) * DAY) ? atStart : Number.NaN;
      this.offsets.set(day, offset);
    }
    return Number.isNaN(offset) ? this.lookUp(time) : offset;
  }

  private lookUp(time: number): number {
    return offsetIn(this.format.format(time));
  }
}

export interface Zone {
  /** Returns the milliseconds by which local time is ahead of UTC at this epoch time. */
  offsetAt(time: number): number;
}

const zones = new Map<string, Zone>();

function createZone(name: string): Zone {
  if (!/^[+-]\d\d:\d\d$/.test(name)) return new NamedZone(name);
  const offset = offsetIn(name);
  return { offsetAt: () => offset };
}

/** Takes an IANA name or a fixed offset. */
export function zoneNamed(name: string): Zone {
  let zone = zones.get(name);
  if (!zone) {
    if (zones.size >= MAX_ZONES) zones.clear();
    zone = createZone(name);
    zones.set(name, zone);
  }
  return zone;
}

/** Returns a time shifted so that its UTC fields are the zone's local ones. */
export function localTime(time: number, zone: Zone | undefined): number {
  // The charge is the same with and without a cached offset, so that it does not depend on earlier records.
  spend(LOOKUP_STEPS);
  return zone ? time + zone.offsetAt(time) : time;
}
