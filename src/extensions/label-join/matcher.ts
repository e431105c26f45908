import type { JoinCounts, OutcomeResult } from './figures.js';
import { OUTCOME_BYTES, OutcomeStatus, OutcomeTable } from './outcome-table.js';
import type { RecentLabels } from './recent-labels.js';
import type { JoinWindow } from './settings.js';

/** A time before all others. Unlike -Infinity, it can be written as JSON. */
export const NEVER = Number.MIN_SAFE_INTEGER;

/** Stores outcomes, labels examples by them, and counts each outcome once. A key is a 64-bit hash in two halves. */
export class Matcher {
  /** Outcomes up to this time have been evicted. */
  evictedUntil = NEVER;
  /** The number of outcomes that were evicted without having matched an example. */
  evictedUnmatched = 0;
  private readonly table = new OutcomeTable();

  constructor(
    private readonly window: JoinWindow,
    public counts: JoinCounts,
    private readonly recentLabels: RecentLabels,
  ) {}

  get size(): number {
    return this.table.size;
  }

  get bytes(): number {
    return OUTCOME_BYTES * this.table.size;
  }

  /** The offset of the oldest stored outcome. */
  get firstOffset(): number | undefined {
    return this.table.size > 0 ? this.table.offsets[0] : undefined;
  }

  add(high: number, low: number, time: number, offset: number, isReread = false): void {
    const { outcomes } = this.counts;
    const label = isReread ? undefined : this.recentLabels.labelOf(high, low);
    if (label !== undefined) outcomes[label === 1 ? 'duplicate' : 'late']++;
    let status: number = isReread ? OutcomeStatus.reread : OutcomeStatus.open;
    if (label !== undefined) status = label === 1 ? OutcomeStatus.claimed : OutcomeStatus.late;
    // A late or duplicate outcome is stored too, since a later example may have the same key.
    if (time > this.evictedUntil) this.table.add(high, low, time, offset, status);
    else if (status === OutcomeStatus.open) outcomes.unmatched++;
  }

  /**
   * Returns 1 if an outcome with the key lies in the example's window, after `evictedUntil`, and before offset `end`.
   */
  label(high: number, low: number, time: number, end = Infinity, evictedUntil = NEVER): number {
    const { table } = this;
    const { times, offsets } = table;
    const opens = time - this.window.early;
    const closes = time + this.window.wait;
    const newest = table.find(high, low);
    let first = -1;
    for (let at = newest; at >= 0; at = table.find(high, low, at)) {
      const isSeen = offsets[at] < end && times[at] > evictedUntil;
      if (isSeen && times[at] >= opens && times[at] <= closes && (first < 0 || times[at] <= times[first])) first = at;
    }
    const label = first < 0 ? 0 : 1;
    if (label === 1) this.count(first, times[first] < time ? 'early' : 'matched');
    for (let at = newest; at >= 0; at = table.find(high, low, at))
      if (times[at] >= opens) this.count(at, label === 1 ? 'duplicate' : 'late');
    this.recentLabels.add(high, low, label);
    this.counts.examples[label === 1 ? 'positive' : 'negative']++;
    return label;
  }

  /** Returns the delay to an outcome with this key: one in the window, or else the nearest, or NaN. Counts nothing. */
  delayOf(high: number, low: number, time: number): number {
    const { table } = this;
    let nearest = Number.NaN;
    for (let at = table.find(high, low); at >= 0; at = table.find(high, low, at)) {
      const delay = table.times[at] - time;
      if (this.isInWindow(delay)) return delay;
      if (!(Math.abs(nearest) <= Math.abs(delay))) nearest = delay;
    }
    return nearest;
  }

  isInWindow(delay: number): boolean {
    return delay >= -this.window.early && delay <= this.window.wait;
  }

  /** Counts the stored outcomes that have matched no example. `isWanted` receives the low half of the key. */
  countUnmatched(isWanted: (key: number, time: number) => boolean): number {
    const { table } = this;
    let count = 0;
    for (let at = 0; at < table.size; at++)
      if (table.statuses[at] !== OutcomeStatus.claimed && isWanted(table.lowAt(at), table.times[at])) count++;
    return count;
  }

  /** Evicts the outcomes up to a time. Those that matched no example are counted as unmatched. */
  evictUntil(time: number): void {
    if (time <= this.evictedUntil) return;
    this.evictedUntil = time;
    const unmatched = this.table.evictUntil(time);
    this.counts.outcomes.unmatched += unmatched;
    this.evictedUnmatched += unmatched;
  }

  private count(at: number, result: OutcomeResult): void {
    const { statuses } = this.table;
    if (statuses[at] === OutcomeStatus.claimed) return;
    if (statuses[at] !== OutcomeStatus.late) this.counts.outcomes[result]++;
    statuses[at] = result === 'late' ? OutcomeStatus.late : OutcomeStatus.claimed;
  }
}
