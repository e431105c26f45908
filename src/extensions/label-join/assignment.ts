import { failure, interruption } from '../../base/errors.js';
import { partitionName } from '../../kafka/client/leaders.js';
import type { TopicPartition } from '../../kafka/consumer/brokers.js';
import type { ReadOptions } from '../../records/stream/source.js';
import type { CommitStore } from './commit-store.js';
import type { TopicJoinContext } from './context.js';
import { type BufferPool, ExampleBuffer } from './example-buffer.js';
import type { JoinFigures } from './figures.js';
import type { JoinCommit } from './generated/commits.js';
import { Matcher } from './matcher.js';
import { MismatchDetector } from './mismatch-detector.js';
import { OutcomeFeed } from './outcome-feed.js';
import { OutcomeMemory } from './outcome-memory.js';
import { startFor } from './outcome-starts.js';
import { PartitionJoin } from './partition-join.js';
import { formatTime } from './report.js';
import { windowOf } from './settings.js';
import { StallDetector } from './stall-detector.js';

/** Where the partitions of both topics stand when the consumer group assigns some of the examples to this trainer. */
export interface AssignmentStart {
  own: { partition: number; position: number; commits: JoinCommit[] }[];
  examplePartitions: number;
  outcomes: TopicPartition[];
  /** For each partition of the outcomes, the offset at which the pipeline first started reading. */
  origins: number[];
}

export interface AssignedPartition {
  partition: number;
  join: PartitionJoin;
  stall: StallDetector;
  mismatches: MismatchDetector;
}

/** A join for each partition of the examples that this trainer has, and the outcomes that those joins share. */
export class Assignment {
  readonly partitions = new Map<string, AssignedPartition>();
  readonly feed: OutcomeFeed;
  readonly memory: OutcomeMemory;
  private readonly matcher: Matcher;
  /** How far the outcomes had been read when their partitions were last counted. */
  private confirmedEnds: number[] = [];

  constructor(
    readonly start: AssignmentStart,
    private readonly context: TopicJoinContext,
    { pool, store, reject }: { pool: BufferPool; store: CommitStore; reject: ReadOptions['reject'] },
  ) {
    const { settings, counts, recentLabels, topics, log } = context;
    const { own, examplePartitions, outcomes, origins } = start;
    const window = windowOf(settings);
    const matcher = new Matcher(window, counts, recentLabels, settings.value !== undefined);
    if (own.length < examplePartitions) matcher.strayResult = 'elsewhere';
    this.matcher = matcher;
    for (const { partition, position, commits } of own) {
      const name = partitionName(topics.examples.name, partition);
      recentLabels.rewind(name, Math.max(position, commits.at(-1)?.end ?? 0));
      const join = new PartitionJoin({ name, position, commits, window, buffer: new ExampleBuffer(pool), matcher });
      const mismatches = new MismatchDetector(join, window, context, examplePartitions > 1 ? store : undefined);
      this.partitions.set(name, { partition, join, mismatches, stall: new StallDetector(window, log) });
    }
    const joins = [...this.partitions.values()].map(({ join }) => join);
    const starts = outcomes.map((one, index) =>
      startFor(one, origins[index], joins, (join, loss) => this.openGap(join, loss)),
    );
    const ownNumbers = new Set(own.map(({ partition }) => partition));
    // The outcomes of a backfill's examples are on the topic too, and are not unmatched.
    const backfilledUntil = (context.backfill?.until ?? -Infinity) + window.wait;
    this.feed = new OutcomeFeed(outcomes, starts, {
      ...context,
      reject,
      isCountedHere: (partition) => ownNumbers.has(partition % examplePartitions),
      add: (outcome, isReread) => matcher.add(outcome, isReread || outcome.time <= backfilledUntil),
    });
    const withBacklog = (): PartitionJoin[] => this.unfetched().map(({ join }) => join);
    this.memory = new OutcomeMemory({ joins, matcher, feed: this.feed, settings, withBacklog });
  }

  /** Interrupts the reading if the outcomes have partitions that are not being read. */
  assertPartitionCount(count: number): void {
    if (count > this.start.outcomes.length)
      throw interruption(`${this.context.topics.outcomes.name} has more partitions`);
  }

  /**
   * Call it between proposing commits and storing them. A partition that was added a moment ago may hold outcomes that are
   * older than the other partitions' watermarks, and the labels would lack those.
   */
  async confirmPartitions(signal: AbortSignal): Promise<void> {
    const { ends } = this.feed.progress();
    if (ends.every((end, partition) => end === this.confirmedEnds[partition])) return;
    const count = await this.context.topics.outcomes.countPartitions(signal);
    if (count === undefined) return;
    this.assertPartitionCount(count);
    this.confirmedEnds = ends;
  }

  /** Fails if the next examples would expire because retention has removed their outcomes. */
  assertNoLoss({ loss, buffer }: PartitionJoin): void {
    if (!loss || this.context.onGap !== 'fail' || loss.until <= this.matcher.evictedUntil) return;
    if (buffer.earliest() > loss.until) return;
    throw failure(
      `${loss.cause}, which examples may need. To continue without those examples, set source.kafka.onGap to skip.`,
    );
  }

  /** Returns the partitions with examples that could be released, or that would be if more had been fetched. */
  partitionsWithBacklog(): string[] {
    const { feed, memory } = this;
    const unfetched = new Set(this.unfetched());
    const progress = feed.progress();
    const hasBacklog = (assigned: AssignedPartition): boolean => {
      if (assigned.join.buffer.rows === 0) return unfetched.has(assigned);
      const need = assigned.join.need(progress);
      if (!need) return true;
      return feed.readers.some(
        (reader, partition) => reader.hasUnread && feed.isNeeded(partition, need) && memory.hasRoomFor(partition),
      );
    };
    return [...this.partitions.values()].filter(hasBacklog).map(({ join }) => join.name);
  }

  stalls(): JoinFigures['stalls'] {
    const progress = this.feed.progress();
    const slowest = { name: this.feed.slowest().cursor.name, watermark: progress.watermark };
    return [...this.partitions.values()].flatMap(({ partition, join, stall }) => {
      const figures = stall.observe(join.need(progress)?.time, slowest, Date.now());
      return figures ? [{ partition, ...figures }] : [];
    });
  }

  figures(): Pick<JoinFigures, 'heldOutcomes' | 'outcomeBytes' | 'stalls' | 'lag'> {
    const known = this.feed.readers.filter(({ cursor }) => this.context.topics.outcomes.isAvailable(cursor.name));
    return {
      heldOutcomes: this.matcher.size,
      outcomeBytes: this.matcher.bytes,
      stalls: this.stalls(),
      lag: known.map(({ cursor, end }) => ({
        topic: cursor.topic,
        partition: cursor.partition,
        records: Math.max(0, cursor.high - end),
      })),
    };
  }

  private unfetched(): AssignedPartition[] {
    return (this.context.examples.partitionsWithBacklog?.() ?? []).flatMap((name) => this.partitions.get(name) ?? []);
  }

  /** Examples from before the first remaining outcome may have lost theirs, so they expire without a label. */
  private openGap(join: PartitionJoin, loss: string | undefined): (time: number) => void {
    // The missing outcomes were written before now, however late the next one comes.
    const now = Date.now();
    join.undatedGaps++;
    return (time) => {
      // The first outcome itself stays, for an example that it came early for.
      const until = Math.min(time, now) + join.window.grace - 1;
      join.undatedGaps--;
      join.expireUntil(until);
      if (loss && until > (join.loss?.until ?? -Infinity)) join.loss = { until, cause: loss };
      if (join.undatedGaps > 0) return;
      this.context.log.info('Earlier outcomes are not available, so earlier examples have no known label', {
        partition: join.name,
        before: formatTime(join.horizon + 1),
      });
    };
  }
}
