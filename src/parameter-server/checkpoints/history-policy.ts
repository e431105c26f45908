import type { HistoryConfig } from './history-settings.js';

const HOUR_MS = 3_600_000;
const NAME = /^(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d\.\d{3}Z)\.bin$/;

/**
 * A checkpoint in the history is named by its trainer's time, so every shard uses the same names and drops the same
 * ones.
 */
export const keptName = (time: number): string => `${new Date(time).toISOString().replaceAll(':', '-')}.bin`;

/** Returns the times in these file names, oldest first. */
export function keptTimes(names: string[]): number[] {
  const times = names.map((name) => Date.parse(NAME.exec(name)?.slice(1).join(':') ?? ''));
  return times.filter(Number.isFinite).sort((a, b) => a - b);
}

/**
 * Returns which of these ascending times to retain. Only hours and days with a checkpoint count, so idle time drops
 * none.
 */
export function timesToRetain(times: number[], { latest, hourly, daily }: HistoryConfig): Set<number> {
  const firstOfEach = (period: number, count: number): number[] => {
    const firsts = times.filter((time, index) => Math.floor(time / period) !== Math.floor(times[index - 1] / period));
    return firsts.slice(Math.max(0, firsts.length - count));
  };
  return new Set([...firstOfEach(1, latest), ...firstOfEach(HOUR_MS, hourly), ...firstOfEach(24 * HOUR_MS, daily)]);
}
