import { parseExactTime } from './times.js';

/** A time that an operator has written, as epoch milliseconds; undefined if it is none, or is before 1970. */
export function momentOf(text: string): number | undefined {
  const time = /^\d{12,13}$/.test(text) ? Number(text) : parseExactTime(text, undefined);
  return time >= 0 ? time : undefined;
}
