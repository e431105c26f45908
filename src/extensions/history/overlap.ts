import { disorderToleranceOf, type HistorySpec } from './history-spec.js';

/** The start of some data is the median of this many first times, which a wrong clock cannot move. */
const FIRST_TIMES = 9;

/**
 * Whether data with these first times begins before a stored history ends. That history has forgotten the time before
 * such records, and may hold the records themselves, with their labels. So it is of no use to them.
 */
export function overlapsHistory(times: Float64Array, historyTime: number | undefined, history: HistorySpec): boolean {
  const first = times
    .filter((time) => !Number.isNaN(time))
    .slice(0, FIRST_TIMES)
    .sort();
  return first[first.length >> 1] < (historyTime ?? -Infinity) - disorderToleranceOf(history);
}
