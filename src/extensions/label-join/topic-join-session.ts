import { interruption } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import { Spill } from '../../base/spill.js';
import { linkedAbort, sleep } from '../../base/waiting.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import { Spans } from '../../records/formats/framing.js';
import { VALID } from '../../records/key-time/reader.js';
import type { Layout } from '../../records/spec.js';
import type { CompareLogs } from '../../records/stream/elections.js';
import { offsetOf, type Position, position } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions } from '../../records/stream/source.js';
import { type AssignedPartition, Assignment } from './assignment.js';
import { BackfillJoin } from './backfill-join.js';
import { claim, refresh } from './claim.js';
import type { CommitStore } from './commit-store.js';
import { assertValidInput, type TopicJoinContext } from './context.js';
import { EarlyReleases } from './early/early-releases.js';
import { BufferPool, WAITING_EXAMPLES } from './example-buffer.js';
import type { JoinCounts, JoinFigures } from './figures.js';
import type { JoinCommit, MatchReport } from './generated/commits.js';
import { missingValues } from './mismatch.js';
import type { OutcomeProgress } from './partition-join.js';

/**
 * The interval of commits once the join has caught up. Each costs a call to every shard, and checkpoint space for every
 * pair of an example partition and an outcome partition.
 */
const COMMIT_EVERY_MS = { least: 200, perPair: 1, most: 5000 };

/**
 * Reads both topics, from the positions that the shards hold until the next interruption. One background loop buffers
 * the examples, another reads the outcomes, and `pieces` commits and emits the examples whose windows have closed.
 */
export class TopicJoinSession {
  /** It is absent until the consumer group has assigned some partition to this trainer. */
  private assignment: Assignment | undefined;
  private layout: Layout | undefined;
  private readonly pool: BufferPool;
  private readonly loops: Promise<void>[] = [];
  private readonly stopping: AbortController;
  private readonly unlink: () => void;
  private error: unknown;
  /** Whether examples are ready to commit, in which case learning limits the rate and the outcomes do not. */
  isCommitting = false;
  readonly early: EarlyReleases | undefined;

  constructor(
    private readonly context: TopicJoinContext,
    private readonly reading: ReadOptions,
    private readonly store: CommitStore,
  ) {
    const { maxWaitingBytes, maxSpillBytes } = context.settings;
    this.pool = new BufferPool(maxWaitingBytes, new Spill(context.spillDir, maxSpillBytes, WAITING_EXAMPLES));
    [this.stopping, this.unlink] = linkedAbort(reading.signal);
    // A command that only shows the examples keeps no positions, and gets each example once.
    const isLearning = reading.shards ?? reading.stored;
    this.early = isLearning && context.early && new EarlyReleases(context.early, context, reading, store);
  }

  async *pieces(): AsyncIterable<Piece> {
    const { signal } = this.stopping;
    signal.addEventListener('abort', this.context.cancel);
    const reading: ReadOptions = {
      ...this.reading,
      signal,
      // Only a topic's partitions come with a way to compare their logs.
      resume: (own, compare) => (compare ? this.resume(own, compare) : this.reading.resume(own)),
      isPaused: (partition) => this.shouldPause(partition),
    };
    const examples = this.context.examples.read(reading)[Symbol.asyncIterator]();
    try {
      const first = yield* this.backfilled(examples);
      this.start(this.bufferExamples(first, examples));
      while (!signal.aborted) {
        const progress = this.early && this.assignment?.feed.progress();
        const isBehind = yield* this.commitReady();
        this.isCommitting = isBehind;
        const isEarlyBehind = progress ? yield* this.releaseEarly(progress) : false;
        if (!isBehind && !isEarlyBehind) await sleep(this.commitInterval(), signal);
      }
    } finally {
      this.stopping.abort();
      this.unlink();
      // A loop may start others, which are then appended.
      for (const loop of this.loops) await loop;
      await examples.return?.();
      await this.pool.spill.close();
    }
    if (this.error !== undefined) throw this.error;
  }

  /** Emits the pieces of a backfill's files, if there are any. Returns what follows them. */
  private async *backfilled(examples: AsyncIterator<Piece>): AsyncGenerator<Piece, IteratorResult<Piece>> {
    const { context, store, reading } = this;
    const { signal } = this.stopping;
    let next = await examples.next();
    if (!context.backfill) return next;
    const join = new BackfillJoin(context.backfill, context, { ...reading, store, signal });
    try {
      for (; !next.done && 'file' in next.value.provenance && !signal.aborted; next = await examples.next()) {
        for await (const piece of join.label(next.value)) {
          context.early?.evidence.note(piece);
          await context.early?.evidence.update(reading.shards);
          await reading.onArrival?.(piece);
          yield piece;
        }
      }
      await join.finish();
    } finally {
      await join.close();
    }
    return next;
  }

  private start(loop: Promise<void>): void {
    const fail = (error: unknown): void => {
      if (!this.stopping.signal.aborted) this.error = error;
      this.stopping.abort();
    };
    this.loops.push(loop.catch(fail));
  }

  private get assigned(): AssignedPartition[] {
    return [...(this.assignment?.partitions.values() ?? [])];
  }

  private commitInterval(): number {
    const { least, perPair, most } = COMMIT_EVERY_MS;
    const pairs = this.assigned.length * (this.assignment?.start.outcomes.length ?? 0);
    return Math.max(least, Math.min(most, perPair * pairs));
  }

  /** Returns a commit for each partition that has examples ready. */
  private async dueCommits(assignment: Assignment): Promise<(AssignedPartition & { commit: JoinCommit })[]> {
    const due: (AssignedPartition & { commit: JoinCommit })[] = [];
    for (const { join } of this.assigned) await join.buffer.load();
    assignment.memory.evictIfDue();
    for (const entry of this.assigned) {
      const { join, mismatches } = entry;
      assignment.assertNoLoss(join);
      const proposed = this.reading.isPaused?.(join.name) ? undefined : join.propose(assignment.feed.progress());
      const admitted = proposed && (await mismatches.admit(proposed));
      const commit = admitted && this.early ? this.early.admitComplete(admitted) : admitted;
      if (commit) due.push({ ...entry, commit });
    }
    return due;
  }

  /** Stores the commits that are due, and emits their examples. Returns whether more are ready already. */
  private async *commitReady(): AsyncGenerator<Piece, boolean> {
    const { assignment } = this;
    const due = assignment ? await this.dueCommits(assignment) : [];
    if (!assignment || due.length === 0) return false;
    await assignment.confirmPartitions(this.stopping.signal);
    if (this.stopping.signal.aborted) return false;
    this.isCommitting = true;
    await this.store.record(
      due.map(({ commit }) => commit),
      this.context.settled,
    );
    const spans = new Spans();
    const reports: MatchReport[] = [];
    let isBehind = false;
    for (const { join, mismatches, commit, partition } of due) {
      if (this.stopping.signal.aborted) return false;
      const { head } = join.buffer;
      const times = this.context.keepsTimes ? new Map<number, number>() : undefined;
      const { learnAfter } = this.context.settings;
      const { matchedSeconds, earlyLabels, start, end, ...rows } = join.take(commit, spans, times, learnAfter);
      const { name, lastLabelledTime } = join;
      mismatches.note(rows.labels);
      assignment.memory.noteLabelled(join, spans.count);
      this.context.recentLabels.ends.set(name, end);
      if (lastLabelledTime !== undefined)
        reports.push({ partition: name, time: lastLabelledTime, seconds: [...matchedSeconds] });
      isBehind ||= join.isReplaying || mismatches.wasCut || (join.buffer.head !== head && join.buffer.rows > 0);
      yield {
        ...rows,
        early: this.early?.stagesOf(commit, rows.labels, earlyLabels),
        partition: name,
        provenance: { topic: this.context.topics.examples.name, partition },
        epoch: 0,
        layout: this.layout as Layout,
        spans,
        times,
        start: position(start),
        end: position(end),
      };
    }
    if (assignment.start.examplePartitions > 1) await this.store.reportMatches(reports);
    return isBehind;
  }

  /** Returns whether more examples are ready already. */
  private async *releaseEarly(progress: OutcomeProgress): AsyncGenerator<Piece, boolean> {
    const topic = { name: this.context.topics.examples.name, layout: () => this.layout as Layout };
    const { signal } = this.stopping;
    return !signal.aborted && (yield* (this.early as EarlyReleases).release(progress, topic, signal));
  }

  private async bufferExamples(first: IteratorResult<Piece>, rest: AsyncIterator<Piece>): Promise<void> {
    const { settings } = this.context;
    const keyReader = this.context.keyReaders.examples;
    for (let next = first; !next.done && !this.stopping.signal.aborted; next = await rest.next()) {
      const piece = next.value;
      const { join, stall } = (this.assignment as Assignment).partitions.get(piece.partition) as AssignedPartition;
      this.layout = piece.layout;
      await keyReader.read(piece);
      assertValidInput(this.context, 'examples', piece);
      const last = keyReader.statuses.subarray(0, piece.spans.count).lastIndexOf(VALID);
      if (last >= 0 && keyReader.times[last] <= Date.now() + settings.maxFuture)
        stall.newestExample = keyReader.times[last];
      await join.buffer.append(piece, keyReader);
      await this.early?.append(piece, keyReader);
      await this.reading.onArrival?.(piece);
    }
  }

  /**
   * A backlog is better left in the topic than copied to disk. A partition with an empty buffer is always read, so that
   * a stalled partition which has filled the pool cannot block the others.
   */
  private shouldPause(partition: string): boolean {
    const { pool } = this;
    const rows = this.assignment?.partitions.get(partition)?.join.buffer.rows ?? 0;
    return pool.isMemoryFull && (this.isCommitting || pool.spill.isFull) && rows > 0;
  }

  /** Sets up a join for each partition that the group has assigned to this trainer, and starts reading the outcomes. */
  private async resume(ownPartitions: Partition[], compare: CompareLogs): Promise<Position[]> {
    const { context, store, pool, reading } = this;
    const { signal } = this.stopping;
    const claimed = await claim(ownPartitions, compare, context, { ...reading, store, signal });
    const { positions, examples, origins } = claimed;
    const own = await Promise.all(
      ownPartitions.map(async ({ name }, index) => ({
        partition: examples.findIndex((one) => one.name === name),
        position: offsetOf(positions[index]),
        commits: await store.list(name),
      })),
    );
    if (own.length === 0) return positions;
    if (own.some(({ partition }) => partition < 0)) throw interruption('a new partition is not known yet');
    await this.early?.claim(ownPartitions, compare);
    const outcomes = await refresh(claimed, context, signal);
    const start = { own, outcomes, origins, examplePartitions: examples.length };
    this.assignment = new Assignment(start, context, { pool, store, reject: reading.reject });
    this.early?.begin(this.assignment, pool);
    this.start(this.readOutcomes(this.assignment));
    this.start(this.watch(this.assignment));
    return positions;
  }

  private async readOutcomes({ feed, memory }: Assignment): Promise<void> {
    const { topics, outcomeLayout } = this.context;
    const isWanted = (partition: number): boolean => memory.hasRoomFor(partition);
    for await (const _ of feed.read(topics.outcomes, outcomeLayout, isWanted, this.stopping.signal)) memory.enforce();
  }

  /** Warns of stalls and mismatches, and starts again if the outcomes get more partitions. */
  private async watch(assignment: Assignment): Promise<void> {
    const { signal } = this.stopping;
    const { topics, log } = this.context;
    let wasStopped = false;
    while (!signal.aborted) {
      await sleep(1000, signal);
      assignment.stalls();
      const [problem] = this.problems();
      if (problem && !wasStopped) log.warn(`Learning has stopped. ${problem.cause} ${problem.remedy}`);
      wasStopped = problem !== undefined;
      assignment.assertPartitionCount(topics.outcomes.partitionCount);
    }
  }

  /** The partitions nearly always stop for the same cause, so only the first problem is reported. */
  problems(): Problem[] {
    if (this.assignment?.feed.watermarks.lacksValues) return [missingValues(this.context.settings)];
    return this.assigned.flatMap(({ mismatches }) => mismatches.problem ?? []).slice(0, 1);
  }

  /** Skips the held examples, and returns the partitions that had any. */
  skip(): string[] {
    if (this.problems().length === 0) return [];
    return this.assigned.filter(({ mismatches }) => mismatches.skip()).map(({ join }) => join.name);
  }

  partitionsWithBacklog(): string[] {
    const complete = this.assignment?.partitionsWithBacklog() ?? [];
    return this.early?.partitionsWithBacklog(complete) ?? complete;
  }

  timeOf(partition: string): number | undefined {
    return this.assignment?.partitions.get(partition)?.join.lastLabelledTime;
  }

  figures(): Partial<Omit<JoinFigures, keyof JoinCounts>> {
    const { memoryBytes, spill } = this.pool;
    const examples = this.assigned.reduce((sum, { join }) => sum + join.buffer.rows, 0);
    return {
      waiting: { examples, memoryBytes, diskBytes: spill.bytes },
      stalls: [],
      lag: [],
      ...this.assignment?.figures(),
    };
  }
}
