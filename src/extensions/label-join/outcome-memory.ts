import { failure } from '../../base/errors.js';
import { type Matcher, NEVER } from './matcher.js';
import type { OutcomeFeed } from './outcome-feed.js';
import type { PartitionJoin } from './partition-join.js';
import type { OutcomesConfig } from './settings.js';

/** A table is not scanned merely for having grown, until it has this many outcomes. */
const MIN_SIZE_TO_SCAN = 1000;

export interface OutcomeMemoryOptions {
  joins: PartitionJoin[];
  matcher: Matcher;
  feed: Pick<OutcomeFeed, 'progress' | 'isNeeded'>;
  settings: Pick<OutcomesConfig, 'keep' | 'maxOutcomeBytes'>;
  /** Returns the joins whose examples have not all been fetched. */
  withBacklog(): PartitionJoin[];
}

/** The time of the earliest example that a join has still to label, as far as that can be told. */
function nextTimeOf(join: PartitionJoin): number {
  const earliest = join.buffer.earliest();
  return earliest < Infinity ? earliest : (join.lastLabelledTime ?? NEVER);
}

/**
 * Keeps a trainer's outcomes within a memory limit, which one fetch may exceed. All its joins share them, so the join
 * that is furthest behind decides what can be evicted and how far to read.
 */
export class OutcomeMemory {
  private labelledSinceEviction = 0;
  private sizeAfterEviction = 0;
  /** When each join last had examples, by this machine's clock. */
  private readonly busyAt = new Map<PartitionJoin, number>();

  constructor(private readonly options: OutcomeMemoryOptions) {
    const { joins, matcher } = options;
    for (const join of joins) this.busyAt.set(join, performance.now());
    matcher.evictedUntil = Math.min(...joins.map((join) => Math.min(join.horizon, join.replayHorizon)));
  }

  noteLabelled(join: PartitionJoin, examples: number): void {
    this.labelledSinceEviction += examples;
    this.busyAt.set(join, performance.now());
  }

  /** Reading ahead may fill half of the memory. The rest is for the outcomes that the slowest join is waiting for. */
  hasRoomFor(partition: number): boolean {
    const { matcher, settings, feed } = this.options;
    if (matcher.bytes < settings.maxOutcomeBytes / 2) return true;
    const busy = this.busyJoins();
    const times = busy.map(nextTimeOf);
    const need = busy[times.indexOf(Math.min(...times))]?.need(feed.progress());
    return need !== undefined && feed.isNeeded(partition, need);
  }

  /** Eviction scans the whole table, so it waits until the table has doubled, or as many examples have left. */
  evictIfDue(): void {
    const { matcher, settings, joins } = this.options;
    const hasDoubled = matcher.size >= Math.max(MIN_SIZE_TO_SCAN, 2 * this.sizeAfterEviction);
    if (!hasDoubled && this.labelledSinceEviction < Math.max(1, matcher.size)) return;
    // The examples of a partition that has just fallen silent may only be late.
    const busy = new Set(this.busyJoins());
    const isExpected = (join: PartitionJoin): boolean =>
      busy.has(join) || performance.now() - (this.busyAt.get(join) as number) < settings.keep;
    this.evict(joins.filter(isExpected), settings.keep);
  }

  /** Evicts the outcomes that were kept for late examples if memory is full, and fails if that is not enough. */
  enforce(): void {
    const { matcher, settings } = this.options;
    for (const keep of [settings.keep, 0]) {
      if (matcher.bytes <= settings.maxOutcomeBytes) return;
      this.evict(this.busyJoins(), keep);
    }
    if (matcher.bytes <= settings.maxOutcomeBytes || !this.isAnyRead()) return;
    throw failure(
      'The outcomes that the waiting examples need do not fit in memory. Raise outcomes.maxOutcomeBytes, or shorten outcomes.wait or outcomes.maxFuture.',
    );
  }

  private isAnyRead(): boolean {
    return this.options.feed.progress().ends.some((_, partition) => this.hasRoomFor(partition));
  }

  private busyJoins(): PartitionJoin[] {
    const unfetched = new Set(this.options.withBacklog());
    return this.options.joins.filter((join) => join.buffer.rows > 0 || unfetched.has(join));
  }

  /** Evicts the outcomes that no example of these joins can match, apart from the last `keep` milliseconds of them. */
  private evict(expected: PartitionJoin[], keep: number): void {
    const { matcher, joins, feed } = this.options;
    if (expected.length === 0) return;
    const { watermark } = feed.progress();
    const until = Math.min(
      ...joins.map((join) => join.replayHorizon),
      ...expected.map((join) => Math.min(nextTimeOf(join), watermark) - join.window.lookback - keep),
    );
    if (until <= matcher.evictedUntil) return;
    matcher.evictUntil(until);
    this.labelledSinceEviction = 0;
    this.sizeAfterEviction = matcher.size;
  }
}
