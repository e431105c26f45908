import type { JoinCounts, OutcomeResult } from './figures.js';
import type { JoinCommit } from './generated/commits.js';
import { type Outcome, OutcomeStatus, OutcomeTable, outcomeBytes } from './outcome-table.js';
import type { RecentLabels } from './recent-labels.js';
import type { JoinWindow } from './settings.js';

/** A time before all others. Unlike -Infinity, it can be written as JSON. */
export const NEVER = Number.MIN_SAFE_INTEGER;

/** The outcomes that a label may depend on: those in these ranges of offsets that are dated after `horizon`. */
export type OutcomeView = Pick<JoinCommit, 'outcomeStarts' | 'outcomeEnds' | 'horizon'>;

/** Files have one partition, and every outcome in them is in view. */
export const ALL_OUTCOMES: OutcomeView = { outcomeStarts: [0], outcomeEnds: [Infinity], horizon: NEVER };

/** Stores outcomes, labels examples by them, and counts each outcome once. A key is a 64-bit hash in two halves. */
export class Matcher {
  /** Outcomes up to this time have been evicted. */
  evictedUntil = NEVER;
  /** The number of outcomes that were evicted without having matched an example. */
  evictedUnmatched = 0;
  /** The sum of the values behind the label that `peek` or `label` last returned. */
  sum = 0;
  /** How an outcome without an example is counted. A trainer cannot see the examples of another trainer. */
  strayResult: 'unmatched' | 'elsewhere' = 'unmatched';
  private readonly table: OutcomeTable;
  /** The outcomes behind that label, as indices into the table. */
  private matched: number[] = [];

  constructor(
    private readonly window: JoinWindow,
    public counts: JoinCounts,
    private readonly recentLabels: RecentLabels,
    readonly hasValues = false,
  ) {
    this.table = new OutcomeTable(hasValues);
  }

  get size(): number {
    return this.table.size;
  }

  get bytes(): number {
    return outcomeBytes(this.hasValues) * this.table.size;
  }

  /** Returns the offset of a partition's oldest stored outcome. */
  firstOffsetIn(partition: number): number | undefined {
    return this.table.firstOffsets[partition];
  }

  add(outcome: Outcome, isReread = false): void {
    const label = isReread ? undefined : this.recentLabels.labelOf(outcome.high, outcome.low);
    let status: number = isReread ? OutcomeStatus.reread : OutcomeStatus.open;
    if (label !== undefined) {
      const result = this.resultOfUnused(label);
      this.counts.outcomes[result]++;
      status = result === 'late' ? OutcomeStatus.late : OutcomeStatus.claimed;
    }
    // A late or duplicate outcome is stored too, since a later example may have the same key.
    if (outcome.time > this.evictedUntil) this.table.add(outcome, status);
    else if (status === OutcomeStatus.open) this.countStrays(1);
  }

  /**
   * Returns 1 if an outcome with the key lies in the example's window, cut off `wait` after the example, and otherwise
   * 0. It sets `sum`, and counts nothing.
   */
  peek(high: number, low: number, time: number, wait: number, view: OutcomeView): number {
    const { table } = this;
    if (this.matched.length > 0) this.matched = [];
    this.sum = 0;
    for (let at = table.find(high, low); at >= 0; at = table.find(high, low, at)) {
      const delay = table.times[at] - time;
      if (delay >= -this.window.early && delay <= wait && this.isInView(at, view)) this.take(at);
    }
    if (this.matched.length === 0) return 0;
    if (this.hasValues) this.addUp();
    return 1;
  }

  /** Returns the label as of `wait` after the example: 0 or 1, or the sum. It counts nothing. */
  earlyLabel(high: number, low: number, time: number, wait: number, view: OutcomeView): number {
    const label = this.peek(high, low, time, wait, view);
    return this.hasValues ? this.sum : label;
  }

  /** Like `peek` for the whole window, but it counts the example and its outcomes. */
  label(high: number, low: number, time: number, view = ALL_OUTCOMES): number {
    const { table, window } = this;
    const label = this.peek(high, low, time, window.wait, view);
    for (const at of this.matched) this.count(at, table.times[at] < time ? 'early' : 'matched');
    for (let at = table.find(high, low); at >= 0; at = table.find(high, low, at)) {
      const delay = table.times[at] - time;
      const isRepeat = delay <= window.wait && this.isInView(at, view);
      if (delay >= -window.early) this.count(at, isRepeat ? 'duplicate' : this.resultOfUnused(label));
    }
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

  /** Returns the times of the stored outcomes in a period, in order. */
  timesBetween(from: number, until: number): Float64Array {
    const { times, size } = this.table;
    return times
      .subarray(0, size)
      .filter((time) => time >= from && time <= until)
      .sort();
  }

  /** Evicts the outcomes up to a time. Those that matched no example are counted. */
  evictUntil(time: number): void {
    if (time <= this.evictedUntil) return;
    this.evictedUntil = time;
    const unmatched = this.table.evictUntil(time);
    this.countStrays(unmatched);
    this.evictedUnmatched += unmatched;
  }

  private isInView(at: number, { outcomeStarts, outcomeEnds, horizon }: OutcomeView): boolean {
    const { table } = this;
    const partition = table.partitionAt(at);
    const offset = table.offsets[at];
    return offset >= outcomeStarts[partition] && offset < outcomeEnds[partition] && table.times[at] > horizon;
  }

  /** A sum needs every outcome, and a yes only the first. */
  private take(at: number): void {
    const { matched } = this;
    const { times } = this.table;
    if (this.hasValues || matched.length === 0) matched.push(at);
    else if (times[at] <= times[matched[0]]) matched[0] = at;
  }

  /**
   * Drops the repeats from `matched`, and sums the rest. Partitions are read in no fixed order, so the outcomes are
   * sorted first: the choice among repeats and the rounding must be the same in a replay.
   */
  private addUp(): void {
    const { times, values, ids } = this.table;
    if (this.matched.length > 1) {
      const seen = new Set<string>();
      // A repeat may supply the value that the first lacked.
      const isValueless = (at: number): number => Number(Number.isNaN(values[at]));
      this.matched.sort(
        (a, b) => isValueless(a) - isValueless(b) || times[a] - times[b] || (values[b] || 0) - (values[a] || 0),
      );
      this.matched = this.matched.filter((at) => {
        // A refund often carries the id of the order that it refunds.
        const identity = `${ids[at]} ${values[at] < 0}`;
        const isRepeat = !Number.isNaN(ids[at]) && seen.has(identity);
        seen.add(identity);
        return !isRepeat;
      });
    }
    for (const at of this.matched) this.sum += values[at] || 0;
  }

  /** An outcome that comes too late changes nothing for a yes, but is missing from a sum. */
  private resultOfUnused(label: number): 'duplicate' | 'late' {
    return label === 1 && !this.hasValues ? 'duplicate' : 'late';
  }

  private countStrays(count: number): void {
    const { outcomes } = this.counts;
    outcomes[this.strayResult] = (outcomes[this.strayResult] ?? 0) + count;
  }

  private count(at: number, result: OutcomeResult): void {
    const { statuses } = this.table;
    if (statuses[at] === OutcomeStatus.claimed) return;
    if (statuses[at] !== OutcomeStatus.late) this.counts.outcomes[result]++;
    statuses[at] = result === 'late' ? OutcomeStatus.late : OutcomeStatus.claimed;
  }
}
