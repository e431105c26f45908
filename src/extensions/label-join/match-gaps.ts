import type { Matcher } from './matcher.js';
import { MIN_UNMATCHED } from './mismatch.js';

/** What the positives of all partitions say about a period in which one partition has had none. */
export interface MatchingPeriod {
  /** Up to this event time, outcomes went on matching examples somewhere. */
  until: number;
  /** If they then stopped, the time at which they matched again. */
  resumesAt?: number;
}

/**
 * A partition may have no positives of its own, as when the examples are keyed by a site that never converts. Keys have
 * stopped matching only if many outcomes lie between one positive and the next, in whichever partitions those are.
 * `seconds` are those in which some example was positive. The period runs from `from` to `to`, and reading began at `start`.
 */
export function matchingPeriod(
  seconds: number[],
  start: number,
  from: number,
  to: number,
  matcher: Matcher,
): MatchingPeriod {
  let until = 1000 * seconds[0] <= from ? 1000 * seconds[0] : start;
  const times = matcher.timesBetween(until, Math.max(to, 1000 * (seconds.find((second) => 1000 * second > to) ?? 0)));
  let next = 0;
  const isCrowded = (gapEnd: number): boolean => {
    while (times[next] < until) next++;
    return times[next + MIN_UNMATCHED - 1] < gapEnd;
  };
  for (const [index, second] of seconds.entries()) {
    if (isCrowded(1000 * second)) return { until, resumesAt: index > 0 ? 1000 * second : undefined };
    until = Math.max(until, 1000 * (second + 1));
    if (until > to) return { until };
  }
  // Evicted outcomes cannot be counted.
  return { until: until <= matcher.evictedUntil || isCrowded(to) ? until : to + 1 };
}
