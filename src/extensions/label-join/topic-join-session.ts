import { interruption, usageError } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import { Spill } from '../../base/spill.js';
import { linkedAbort, sleep } from '../../base/waiting.js';
import { partitionName } from '../../kafka/client/leaders.js';
import { type TopicPartition, toPartition } from '../../kafka/consumer/brokers.js';
import { readableEndOf } from '../../kafka/consumer/fetcher.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { Spans } from '../../records/formats/framing.js';
import { VALID } from '../../records/key-time/reader.js';
import type { Layout } from '../../records/spec.js';
import type { CompareLogs } from '../../records/stream/elections.js';
import { offsetOf, type Position, position } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import type { CommitStore } from './commit-store.js';
import { asOutcomePartition, assertValidInput, type JoinContext } from './context.js';
import { CopartitionCheck } from './copartition-check.js';
import { BufferPool, ExampleBuffer, WAITING_EXAMPLES } from './example-buffer.js';
import type { JoinCounts, JoinFigures } from './figures.js';
import type { JoinCommit } from './generated/commits.js';
import { Matcher } from './matcher.js';
import { MismatchDetector } from './mismatch-detector.js';
import { type AssignedPartition, OutcomeMemory } from './outcome-memory.js';
import { OutcomeReader } from './outcome-reader.js';
import { PartitionJoin } from './partition-join.js';
import type { RecentLabels } from './recent-labels.js';
import { type Side, windowOf } from './settings.js';
import { StallDetector } from './stall-detector.js';
import type { TopicReader } from './topic-reader.js';
import { OutcomeWatermarks } from './watermarks.js';

/** The interval of commits once the join has caught up. Each costs a call to every shard, and checkpoint space. */
const COMMIT_EVERY_MS = 200;
const RECOUNT_MS = 10_000;
/** Producers can change their partitioner, so keys are sampled again at this interval. */
const RESAMPLE_MS = 60_000;

export interface TopicJoinContext extends JoinContext {
  examples: Source;
  topics: Record<Side, TopicReader>;
  outcomeLayout: Layout;
  onGap: 'fail' | 'skip';
  spillDir: string;
  /** Whether the joined pieces carry their examples' event times. */
  keepsTimes: boolean;
  counts: JoinCounts;
  recentLabels: RecentLabels;
  /** For each partition of the examples, the offset before which no shard can lose a row. */
  settled: Map<string, number>;
  /** Returns the outcome partitions, after checking that the examples have as many. */
  describe(signal: AbortSignal): Promise<TopicPartition[] | undefined>;
}

type MonitoredPartition = AssignedPartition & { stall: StallDetector; mismatches: MismatchDetector };

/**
 * Reads both topics, from the positions that the shards hold until the next interruption. One background loop buffers
 * the examples, another reads the outcomes, and `pieces` commits and emits the examples whose windows have closed.
 */
export class TopicJoinSession {
  private readonly assigned = new Map<string, MonitoredPartition>();
  private readonly pool: BufferPool;
  private readonly loops: Promise<void>[] = [];
  private readonly stopping: AbortController;
  private readonly unlink: () => void;
  private error: unknown;
  private copartitionCheck: CopartitionCheck | undefined;
  /** Whether examples are ready to commit, in which case learning limits the rate and the outcomes do not. */
  isCommitting = false;

  constructor(
    private readonly context: TopicJoinContext,
    private readonly reading: ReadOptions,
    private readonly store: CommitStore,
  ) {
    const { maxWaitingBytes, maxSpillBytes } = context.settings;
    this.pool = new BufferPool(maxWaitingBytes, new Spill(context.spillDir, maxSpillBytes, WAITING_EXAMPLES));
    [this.stopping, this.unlink] = linkedAbort(reading.signal);
  }

  async *pieces(): AsyncIterable<Piece> {
    const { signal } = this.stopping;
    signal.addEventListener('abort', this.context.cancel);
    this.start(this.readExamples());
    try {
      while (!signal.aborted) {
        const isBehind = yield* this.commitReady();
        this.isCommitting = isBehind;
        if (!isBehind) await sleep(COMMIT_EVERY_MS, signal);
      }
    } finally {
      this.stopping.abort();
      this.unlink();
      // The first loop starts the others.
      await this.loops[0];
      await Promise.all(this.loops);
      await this.pool.spill.close();
    }
    if (this.error !== undefined) throw this.error;
  }

  private start(loop: Promise<void>): void {
    const fail = (error: unknown): void => {
      if (!this.stopping.signal.aborted) this.error = error;
      this.stopping.abort();
    };
    this.loops.push(loop.catch(fail));
  }

  /** Makes one commit for each partition that has examples ready. Returns whether more are ready already. */
  private async *commitReady(): AsyncGenerator<Piece, boolean> {
    const { settings, topics } = this.context;
    const assigned = [...this.assigned.values()].filter(({ reader }) => !reader.hasUndatedGap);
    for (const { join } of assigned) await join.buffer.load();
    const due: (MonitoredPartition & { commit: JoinCommit; partition: number })[] = [];
    for (const entry of assigned) {
      const { join, reader, mismatches } = entry;
      const progress = reader.progress(Date.now());
      join.evictIfDue(progress.watermark, settings.keep);
      const proposed = this.reading.isPaused?.(join.name) ? undefined : join.propose(progress);
      const commit = proposed && (await mismatches.admit(proposed));
      if (commit) due.push({ ...entry, commit, partition: reader.cursor.partition });
    }
    if (due.length === 0) return false;
    this.isCommitting = true;
    await this.store.record(
      due.map(({ commit }) => commit),
      this.context.settled,
    );
    const layout = this.reading.spec.feed as Layout;
    const spans = new Spans();
    let isBehind = false;
    for (const { join, mismatches, commit, partition } of due) {
      if (this.stopping.signal.aborted) break;
      const { head } = join.buffer;
      const times = this.context.keepsTimes ? new Map<number, number>() : undefined;
      const { bytes, labels, start, end } = join.take(commit, spans, times);
      mismatches.note(labels);
      this.context.recentLabels.ends.set(join.name, end);
      isBehind ||= join.isReplaying || mismatches.wasCut || (join.buffer.head !== head && join.buffer.rows > 0);
      yield {
        partition: join.name,
        provenance: { topic: topics.examples.name, partition },
        epoch: 0,
        layout,
        bytes,
        spans,
        labels,
        times,
        start: position(start),
        end: position(end),
      };
    }
    return isBehind;
  }

  private async readExamples(): Promise<void> {
    const { examples, settings } = this.context;
    const keyReader = this.context.keyReaders.examples;
    const { signal } = this.stopping;
    const reading: ReadOptions = {
      ...this.reading,
      signal,
      resume: (ownPartitions, compare) => this.resume(ownPartitions, compare as CompareLogs),
      isPaused: (partition) => this.shouldPause(partition),
    };
    for await (const piece of examples.read(reading)) {
      if (signal.aborted) return;
      const { join, reader, stall } = this.assigned.get(piece.partition) as MonitoredPartition;
      const copartitionCheck = this.copartitionCheck as CopartitionCheck;
      await keyReader.read(piece, copartitionCheck.keysWanted('examples', reader.cursor.partition));
      copartitionCheck.note('examples', reader.cursor.partition, keyReader.keyTexts);
      this.assertCopartitioned();
      assertValidInput(this.context, 'examples', piece);
      const last = piece.spans.count - 1;
      if (last >= 0 && keyReader.statuses[last] === VALID && keyReader.times[last] <= Date.now() + settings.maxFuture)
        stall.newestExample = keyReader.times[last];
      await join.buffer.append(piece, keyReader);
      await this.reading.onArrival?.(piece);
    }
  }

  /**
   * A backlog is better left in the topic than copied to disk. A partition with an empty buffer is always read, so that
   * a stalled partition which has filled the pool cannot block the others.
   */
  private shouldPause(partition: string): boolean {
    const { pool } = this;
    const { join } = this.assigned.get(partition) as MonitoredPartition;
    return pool.isMemoryFull && (this.isCommitting || pool.spill.isFull) && join.buffer.rows > 0;
  }

  /** Sets up a join for each partition that the group has assigned to this trainer, and starts reading the outcomes. */
  private async resume(ownPartitions: Partition[], compareExamples: CompareLogs): Promise<Position[]> {
    const { settings, topics, counts, recentLabels, log } = this.context;
    const outcomes = await this.context.describe(this.stopping.signal);
    if (!outcomes) throw interruption('reading was stopped');
    const positions = await this.claim(ownPartitions, outcomes, compareExamples);
    const commits = await Promise.all(ownPartitions.map(({ name }) => this.store.list(name)));
    // Another trainer may have committed with outcomes that arrived after the first `describe`.
    const current = (await this.context.describe(this.stopping.signal)) ?? outcomes;
    if (
      outcomes.some(
        (one, index) => one.leader !== current[index].leader || one.leaderEpoch !== current[index].leaderEpoch,
      )
    )
      throw interruption(`a partition of ${topics.outcomes.name} has a new leader`);
    const window = windowOf(settings);
    const context = {
      ...this.context,
      watermarks: new OutcomeWatermarks(outcomes.length, settings.idle),
      reject: this.reading.reject,
    };
    const readers = current.slice(0, outcomes.length).map((partition) => {
      const name = partitionName(topics.examples.name, partition.partition);
      const index = ownPartitions.findIndex((one) => one.name === name);
      if (index < 0) return new OutcomeReader(partition, undefined, context);
      recentLabels.rewind(name, Math.max(offsetOf(positions[index]), commits[index].at(-1)?.end ?? 0));
      const matcher = new Matcher(window, counts, recentLabels);
      const join = new PartitionJoin(
        name,
        offsetOf(positions[index]),
        commits[index],
        window,
        new ExampleBuffer(this.pool),
        matcher,
      );
      const reader = new OutcomeReader(partition, join, context);
      const stall = new StallDetector(partition.name, window, log);
      this.assigned.set(name, { join, reader, stall, mismatches: new MismatchDetector(join, window, this.context) });
      return reader;
    });
    this.resample(readers.length);
    if (ownPartitions.length > 0) this.start(this.readOutcomes(readers));
    this.start(this.watch(readers.length));
    return positions;
  }

  /** Registers the partitions of both topics. The shards hold positions in the outcomes only inside commits. */
  private claim(
    ownPartitions: Partition[],
    outcomes: TopicPartition[],
    compareExamples: CompareLogs,
  ): Promise<Position[]> {
    const { topics } = this.context;
    const claimed = outcomes.map((one) => asOutcomePartition(toPartition(one, 0)));
    const compareOutcomes = topics.outcomes.comparing(outcomes);
    return this.reading.resume([...ownPartitions, ...claimed], async (stored, heldEnd) => {
      const index = claimed.findIndex(({ name }) => name === stored.name);
      if (index < 0) return compareExamples(stored, heldEnd);
      const outcomesOf = partitionName(topics.examples.name, outcomes[index].partition);
      const used = (await this.store.list(outcomesOf)).at(-1)?.outcomesEnd ?? 0;
      return { ...(await compareOutcomes({ ...stored, name: outcomes[index].name }, used)), outcomesOf };
    });
  }

  private async readOutcomes(readers: OutcomeReader[]): Promise<void> {
    const { topics, outcomeLayout, settings } = this.context;
    const cursors = readers.map(({ cursor }) => cursor);
    const memory = new OutcomeMemory([...this.assigned.values()], settings.maxOutcomeBytes);
    for (const entry of this.assigned.values()) entry.reader.cursor.isPaused = () => !memory.hasRoomFor(entry);
    for await (const fetched of topics.outcomes.read(cursors, outcomeLayout, this.stopping.signal)) {
      await readers[fetched.cursor.partition].take(fetched, this.copartitionCheck as CopartitionCheck);
      this.assertCopartitioned();
      memory.enforce();
    }
  }

  /** Warns of stalls and mismatches, and detects a change in how the topics are partitioned. */
  private async watch(partitions: number): Promise<void> {
    const { signal } = this.stopping;
    let wasStopped = false;
    for (let waited = 0; !signal.aborted; ) {
      await sleep(1000, signal);
      waited += 1000;
      this.stalls();
      const [problem] = this.problems();
      if (problem && !wasStopped) this.context.log.warn(`Learning has stopped. ${problem.cause} ${problem.remedy}`);
      wasStopped = problem !== undefined;
      if (waited % RESAMPLE_MS === 0) this.resample(partitions);
      if (waited % RECOUNT_MS === 0) await this.context.describe(signal);
    }
  }

  private resample(partitions: number): void {
    this.copartitionCheck = new CopartitionCheck(this.context.topics, partitions);
  }

  private assertCopartitioned(): void {
    const problem = this.copartitionCheck?.problem();
    if (problem) throw usageError(problem);
  }

  private stalls(): JoinFigures['stalls'] {
    const now = Date.now();
    return [...this.assigned.values()].flatMap(({ join, reader, stall }) => {
      const progress = reader.progress(now);
      const figures = stall.observe(join.blockedAt(progress), progress.watermark, now);
      return figures ? [{ partition: reader.cursor.partition, ...figures }] : [];
    });
  }

  /** The partitions nearly always stop for the same cause, so only the first problem is reported. */
  problems(): Problem[] {
    return [...this.assigned.values()].flatMap(({ mismatches }) => mismatches.problem ?? []).slice(0, 1);
  }

  /** Skips the held examples, and returns the partitions that had any. */
  skip(): string[] {
    if (this.problems().length === 0) return [];
    return [...this.assigned].filter(([, { mismatches }]) => mismatches.skip()).map(([name]) => name);
  }

  /** Returns the partitions with examples that could be released, or that would be if more had been fetched. */
  partitionsWithBacklog(): string[] {
    const unfetched = new Set(this.context.examples.partitionsWithBacklog?.());
    const hasBacklog = ({ join, reader }: MonitoredPartition): boolean => {
      if (join.buffer.rows === 0) return unfetched.has(join.name);
      return reader.end < readableEndOf(reader.cursor) || join.blockedAt(reader.progress(Date.now())) === undefined;
    };
    return [...this.assigned.values()].filter(hasBacklog).map(({ join }) => join.name);
  }

  timeOf(partition: string): number | undefined {
    return this.assigned.get(partition)?.join.lastLabelledTime;
  }

  figures(): Omit<JoinFigures, keyof JoinCounts> {
    const assigned = [...this.assigned.values()];
    const sum = (read: (join: PartitionJoin) => number): number =>
      assigned.reduce((total, { join }) => total + read(join), 0);
    const { memoryBytes, spill } = this.pool;
    const known = assigned.filter(({ reader }) => this.context.topics.outcomes.isAvailable(reader.cursor.name));
    return {
      heldOutcomes: sum(({ matcher }) => matcher.size),
      outcomeBytes: sum(({ matcher }) => matcher.bytes),
      waiting: { examples: sum(({ buffer }) => buffer.rows), memoryBytes, diskBytes: spill.bytes },
      stalls: this.stalls(),
      lag: known.map(({ reader: { cursor, end } }) => ({
        topic: cursor.topic,
        partition: cursor.partition,
        records: Math.max(0, cursor.high - end),
      })),
    };
  }
}
