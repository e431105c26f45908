import { parseExactTime } from './times.js';

/** Parses a time from a command to epoch milliseconds. It returns undefined if the time is invalid or before 1970. */
export function parseCommandTime(text: string): number | undefined {
  const time = /^\d{12,13}$/.test(text) ? Number(text) : parseExactTime(text, undefined);
  return time >= 0 ? time : undefined;
}
