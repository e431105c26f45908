import { MAX_GAP_MS } from './clock.js';
import { capacityFor, type EntryList } from './entry-list.js';
import type { Timing } from './timing.js';

/** A list is trimmed by at least this many entries at a time. */
const TRIMMED_AT_ONCE = 16;

/** Merging at only some sizes spreads its cost over several events. At each of them, the list would have to grow. */
const isMergedAt = (count: number): boolean => capacityFor(count) === count && (count <= 16 || count % 8 === 0);

/** How an operation makes a key's entries fewer. */
export interface Merging {
  /** Up to this many entries of one lifetime are never merged. */
  exactEntries: number;
  /** No more than this many remain after `merge`. */
  maxEntries: number;
  /** Merges the entries from `first` up to `end`, which are those of the lifetime that ends at `time`. */
  merge(first: number, end: number, time: number): void;
}

/** Merges each entry into the next one where the timing allows. `combine` adds the first to the second, if it can. */
export function mergeNeighbours(
  list: EntryList,
  first: number,
  end: number,
  combine: (earlier: number, later: number) => boolean,
): void {
  if (end - first < 2) return;
  const { timing } = list;
  const present = list.timeOf(end - 1);
  let kept = first;
  for (let entry = first; entry < end; entry++) {
    const next = entry + 1;
    if (next < end && timing.canMerge(list.timeOf(entry), list.timeOf(next), present) && combine(entry, next)) continue;
    if (kept < entry) list.copy(entry, kept);
    kept++;
  }
  list.remove(kept, end);
}

/**
 * Bounds the entries of a key. Merging depends only on the entries of the lifetime that ends with the new event, so for
 * events in order it makes no difference when older entries were dropped. An event's own time never makes an entry
 * expire, because that time may be wrong.
 */
export class Retention {
  private readonly timing: Timing;
  /** There is room for two lifetimes, so that a burst of wrong times does not push out the right ones. */
  private readonly sizeAfterTrim: number;

  constructor(
    private readonly list: EntryList,
    private readonly merging: Merging,
  ) {
    this.timing = list.timing;
    this.sizeAfterTrim = 2 * (merging.maxEntries + 1);
  }

  /** Call this before adding an entry at this time. */
  makeRoom(time: number): void {
    const { list } = this;
    if (list.size >= this.merging.exactEntries) this.mergeIfDue(time);
    if (list.size >= this.sizeAfterTrim + TRIMMED_AT_ONCE) this.trim(time);
    if (list.size > 0 && list.isFull) this.dropExpired(time);
  }

  private mergeIfDue(time: number): void {
    const { list, merging } = this;
    const first = list.countUpTo(time - this.timing.lifetime);
    const end = list.countUpTo(time);
    const count = end - first;
    if (count > merging.maxEntries || (count >= merging.exactEntries && isMergedAt(count)))
      merging.merge(first, end, time);
  }

  /** Counts the entries that no event at this time or later can see. */
  private countExpired(time: number): number {
    const { lifetime, reach } = this.timing;
    const count = this.list.countUpTo(time - lifetime);
    return reach === Infinity ? Math.max(0, count - 1) : count;
  }

  private dropExpired(time: number): void {
    const { list } = this;
    const expired = this.countExpired(Math.min(time, list.key.tables.clock.settled));
    if (expired === 0) return;
    list.remove(0, expired);
    list.shrink();
  }

  /** Drops the entries that are implausibly far ahead, and then the oldest. Those that the event can see all stay. */
  private trim(time: number): void {
    const { list, timing, sizeAfterTrim } = this;
    const plausible = Math.min(list.key.tables.clock.latest() ?? time, Date.now()) + MAX_GAP_MS;
    list.remove(list.countUpTo(Math.max(plausible, time + timing.lifetime)), list.size);
    list.remove(list.countUpTo(plausible), this.countExpired(time));

    // If events keep arriving late, nothing else merges the entries after them.
    const nearby = list.countUpTo(time + timing.lifetime);
    if (nearby > 0 && list.timeOf(nearby - 1) > time) this.mergeIfDue(list.timeOf(nearby - 1));

    list.remove(0, Math.min(list.size - sizeAfterTrim, this.countExpired(time)));
    const later = list.countUpTo(time);
    list.remove(later, Math.min(list.size, later + list.size - sizeAfterTrim));
  }
}
