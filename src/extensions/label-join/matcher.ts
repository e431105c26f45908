import type { JoinCounts, OutcomeResult } from './figures.js';
import { OUTCOME_BYTES, OutcomeTable, Standing } from './outcome-table.js';
import type { ReleasedKeys } from './released-keys.js';
import type { JoinWindow } from './settings.js';

/** Before every time. Unlike -Infinity, it can be written as JSON. */
export const NEVER = Number.MIN_SAFE_INTEGER;

/** Holds outcomes, labels examples by them, and counts each outcome once. */
export class Matcher {
  /** Outcomes up to this time are gone. */
  horizon = NEVER;
  /** The outcomes that it has let go of, and that no example had met. */
  droppedUnclaimed = 0;
  private readonly table = new OutcomeTable();

  constructor(
    private readonly window: JoinWindow,
    public counts: JoinCounts,
    private readonly released: ReleasedKeys,
  ) {}

  get size(): number {
    return this.table.size;
  }

  get bytes(): number {
    return OUTCOME_BYTES * this.table.size;
  }

  /** The offset of the first outcome that it holds. */
  get firstOffset(): number | undefined {
    return this.table.size > 0 ? this.table.offsets[0] : undefined;
  }

  add(high: number, low: number, time: number, offset: number, isReread = false): void {
    const { outcomes } = this.counts;
    const label = isReread ? undefined : this.released.labelOf(high, low);
    if (label !== undefined) outcomes[label === 1 ? 'duplicate' : 'late']++;
    let standing: number = isReread ? Standing.reread : Standing.open;
    if (label !== undefined) standing = label === 1 ? Standing.claimed : Standing.late;
    // It is held even so, for a later example with the same key.
    if (time > this.horizon) this.table.add(high, low, time, offset, standing);
    else if (standing === Standing.open) outcomes.unmatched++;
  }

  /** 1 if an outcome with the key lies in the example's window, after `horizon`, and before the offset `end`. */
  label(high: number, low: number, time: number, end = Infinity, horizon = NEVER): number {
    const { table } = this;
    const { times, offsets } = table;
    const opens = time - this.window.early;
    const closes = time + this.window.wait;
    const newest = table.find(high, low);
    let first = -1;
    for (let at = newest; at >= 0; at = table.find(high, low, at)) {
      const isSeen = offsets[at] < end && times[at] > horizon;
      if (isSeen && times[at] >= opens && times[at] <= closes && (first < 0 || times[at] <= times[first])) first = at;
    }
    const label = first < 0 ? 0 : 1;
    if (label === 1) this.count(first, times[first] < time ? 'early' : 'matched');
    for (let at = newest; at >= 0; at = table.find(high, low, at))
      if (times[at] >= opens) this.count(at, label === 1 ? 'duplicate' : 'late');
    this.released.add(high, low, label);
    this.counts.examples[label === 1 ? 'positive' : 'negative']++;
    return label;
  }

  /** From an example to the outcome with its key that is nearest to its window, or NaN. It counts nothing. */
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

  /** Among the outcomes that it holds and that have labelled no example. `isWanted` gets the low half of the key. */
  countUnclaimed(isWanted: (key: number, time: number) => boolean): number {
    const { table } = this;
    let count = 0;
    for (let at = 0; at < table.size; at++)
      if (table.standings[at] !== Standing.claimed && isWanted(table.lowAt(at), table.times[at])) count++;
    return count;
  }

  /** Lets go of the outcomes up to a time. Those that no example has claimed are counted as unmatched. */
  dropUntil(time: number): void {
    if (time <= this.horizon) return;
    this.horizon = time;
    const unmatched = this.table.dropUntil(time);
    this.counts.outcomes.unmatched += unmatched;
    this.droppedUnclaimed += unmatched;
  }

  private count(at: number, result: OutcomeResult): void {
    const { standings } = this.table;
    if (standings[at] === Standing.claimed) return;
    if (standings[at] !== Standing.late) this.counts.outcomes[result]++;
    standings[at] = result === 'late' ? Standing.late : Standing.claimed;
  }
}
