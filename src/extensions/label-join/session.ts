import { interruption, usageError } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import { linkedAbort, sleep } from '../../base/waiting.js';
import { partitionName } from '../../kafka/client/leaders.js';
import { type TopicPartition, toPartition } from '../../kafka/consumer/brokers.js';
import type { JoinCommit, Partition } from '../../parameter-server/rpc/generated/shard.js';
import { Spans } from '../../records/formats/framing.js';
import type { Layout } from '../../records/spec.js';
import { SOUND } from '../../records/stamps/stamps.js';
import type { CompareLogs } from '../../records/stream/elections.js';
import { offsetOf, type Position, position } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import { Clocks } from './clocks.js';
import type { ReleaseStore } from './commits.js';
import type { JoinCounts, JoinFigures } from './figures.js';
import { Lane } from './lane.js';
import { MatchWatch } from './match-watch.js';
import { Matcher } from './matcher.js';
import { OutcomeMemory, type Pair } from './outcome-memory.js';
import { OutcomeReader } from './outcome-reader.js';
import { asOutcomes, type JoinParts, refuseFalsePremises } from './parts.js';
import { Placement, type Side } from './placement.js';
import type { ReleasedKeys } from './released-keys.js';
import { windowOf } from './settings.js';
import { Spill } from './spill.js';
import { Stall } from './stall.js';
import type { Topic } from './topic.js';
import { WaitingQueue, WaitingRoom } from './waiting-queue.js';

/** Each release is a call to every shard, and a line in its checkpoints. Once the join has caught up, they go this often. */
const RELEASE_EVERY_MS = 200;
const RECOUNT_MS = 10_000;
/** Producers change, so keys are sampled anew this often. */
const RESAMPLE_MS = 60_000;

export interface TopicParts extends JoinParts {
  examples: Source;
  topics: Record<Side, Topic>;
  outcomeLayout: Layout;
  onGap: 'fail' | 'skip';
  spillDir: string;
  counts: JoinCounts;
  released: ReleasedKeys;
  /** For each partition of the examples, the offset before which no shard can lose a row. */
  settled: Map<string, number>;
  /** The partitions of the outcomes, once they are known to be as many as those of the examples. */
  describe(signal: AbortSignal): Promise<TopicPartition[] | undefined>;
}

type Watched = Pair & { stall: Stall; matches: MatchWatch };

/** One reading of both topics, from what the shards hold until the next interruption. Each has a loop that feeds the lanes. */
export class Session {
  private readonly pairs = new Map<string, Watched>();
  private readonly room: WaitingRoom;
  private readonly loops: Promise<void>[] = [];
  private readonly halt: AbortController;
  private readonly unlink: () => void;
  private problem: unknown;
  private placement: Placement | undefined;
  /** Whether examples are due, so that learning sets the pace and not the outcomes. */
  isReleasing = false;

  constructor(
    private readonly parts: TopicParts,
    private readonly reading: ReadOptions,
    private readonly store: ReleaseStore,
  ) {
    const { maxWaitingBytes, maxSpillBytes } = parts.settings;
    this.room = new WaitingRoom(maxWaitingBytes, new Spill(parts.spillDir, maxSpillBytes));
    [this.halt, this.unlink] = linkedAbort(reading.signal);
  }

  async *pieces(): AsyncIterable<Piece> {
    const { signal } = this.halt;
    signal.addEventListener('abort', this.parts.cancel);
    this.start(this.readExamples());
    try {
      while (!signal.aborted) {
        const isBehind = yield* this.release();
        this.isReleasing = isBehind;
        if (!isBehind) await sleep(RELEASE_EVERY_MS, signal);
      }
    } finally {
      this.halt.abort();
      this.unlink();
      // The first loop starts the others.
      await this.loops[0];
      await Promise.all(this.loops);
      await this.room.spill.close();
    }
    if (this.problem !== undefined) throw this.problem;
  }

  private start(loop: Promise<void>): void {
    const fail = (error: unknown): void => {
      if (!this.halt.signal.aborted) this.problem = error;
      this.halt.abort();
    };
    this.loops.push(loop.catch(fail));
  }

  /** One release of each lane that has examples due. Returns whether more are due already. */
  private async *release(): AsyncGenerator<Piece, boolean> {
    const { settings, topics } = this.parts;
    const pairs = [...this.pairs.values()].filter(({ reader }) => !reader.isBlind);
    for (const { lane } of pairs) await lane.queue.load();
    const due: (Watched & { release: JoinCommit; partition: number })[] = [];
    for (const pair of pairs) {
      const { lane, reader, matches } = pair;
      const moment = reader.moment(Date.now());
      lane.tidy(moment.clock, settings.keep);
      const proposed = lane.propose(moment);
      const release = proposed && (await matches.admit(proposed));
      if (release) due.push({ ...pair, release, partition: reader.cursor.partition });
    }
    if (due.length === 0) return false;
    this.isReleasing = true;
    await this.store.record(
      due.map(({ release }) => release),
      this.parts.settled,
    );
    const layout = this.reading.spec.feed as Layout;
    const spans = new Spans();
    let isBehind = false;
    for (const { lane, matches, release, partition } of due) {
      if (this.halt.signal.aborted) break;
      const { head } = lane.queue;
      const { bytes, labels, start, end } = lane.take(release, spans);
      matches.note(labels);
      this.parts.released.ends.set(lane.name, end);
      isBehind ||= lane.isReplaying || matches.wasCut || (lane.queue.head !== head && lane.queue.rows > 0);
      yield {
        partition: lane.name,
        provenance: { topic: topics.examples.name, partition },
        epoch: 0,
        layout,
        bytes,
        spans,
        labels,
        start: position(start),
        end: position(end),
      };
    }
    return isBehind;
  }

  private async readExamples(): Promise<void> {
    const { examples, settings } = this.parts;
    const stamps = this.parts.stamps.examples;
    const { signal } = this.halt;
    const reading: ReadOptions = {
      ...this.reading,
      signal,
      resume: (mine, compare) => this.resume(mine, compare as CompareLogs),
      isPaused: (partition) => this.isCrowded(partition),
    };
    for await (const piece of examples.read(reading)) {
      if (signal.aborted) return;
      const { lane, reader, stall } = this.pairs.get(piece.partition) as Watched;
      const placement = this.placement as Placement;
      await stamps.read(piece, placement.wants('examples', reader.cursor.partition));
      placement.note('examples', reader.cursor.partition, stamps.keyTexts);
      this.refuseMisplaced();
      refuseFalsePremises(this.parts, 'examples', piece);
      const last = piece.spans.count - 1;
      if (last >= 0 && stamps.faults[last] === SOUND && stamps.times[last] <= Date.now() + settings.maxFuture)
        stall.newestExample = stamps.times[last];
      await lane.queue.append(piece, stamps);
    }
  }

  /**
   * A backlog is better left in the topic than copied to disk. A partition with nothing waiting is always read, or one
   * that is stalled and has taken all the room would hold up the rest.
   */
  private isCrowded(partition: string): boolean {
    const { room } = this;
    const { lane } = this.pairs.get(partition) as Watched;
    return room.isMemoryFull && (this.isReleasing || room.spill.isFull) && lane.queue.rows > 0;
  }

  /** Sets up the lanes of the partitions that the group has given this trainer, and starts on the outcomes. */
  private async resume(mine: Partition[], compareExamples: CompareLogs): Promise<Position[]> {
    const { settings, topics, counts, released, log } = this.parts;
    const outcomes = await this.parts.describe(this.halt.signal);
    if (!outcomes) throw interruption('the reading was stopped');
    const positions = await this.claim(mine, outcomes, compareExamples);
    const releases = await Promise.all(mine.map(({ name }) => this.store.list(name)));
    // Another trainer may have released by outcomes that came after the first look.
    const current = (await this.parts.describe(this.halt.signal)) ?? outcomes;
    if (outcomes.some((one, at) => one.leader !== current[at].leader || one.leaderEpoch !== current[at].leaderEpoch))
      throw interruption(`a partition of ${topics.outcomes.name} has a new leader`);
    const window = windowOf(settings);
    const parts = { ...this.parts, clocks: new Clocks(outcomes.length, settings.idle), reject: this.reading.reject };
    const readers = current.slice(0, outcomes.length).map((partition) => {
      const name = partitionName(topics.examples.name, partition.partition);
      const at = mine.findIndex((one) => one.name === name);
      if (at < 0) return new OutcomeReader(partition, undefined, parts);
      released.rewind(name, Math.max(offsetOf(positions[at]), releases[at].at(-1)?.end ?? 0));
      const matcher = new Matcher(window, counts, released);
      const lane = new Lane(name, offsetOf(positions[at]), releases[at], window, new WaitingQueue(this.room), matcher);
      const reader = new OutcomeReader(partition, lane, parts);
      const stall = new Stall(partition.name, window, log);
      this.pairs.set(name, { lane, reader, stall, matches: new MatchWatch(lane, window, this.parts) });
      return reader;
    });
    this.resample(readers.length);
    if (mine.length > 0) this.start(this.readOutcomes(readers));
    this.start(this.watch(readers.length));
    return positions;
  }

  /** Registers the partitions of both topics. The shards hold positions in the outcomes only as part of releases. */
  private claim(mine: Partition[], outcomes: TopicPartition[], compareExamples: CompareLogs): Promise<Position[]> {
    const { topics } = this.parts;
    const claimed = outcomes.map((one) => asOutcomes(toPartition(one, 0)));
    const compareOutcomes = topics.outcomes.comparing(outcomes);
    return this.reading.resume([...mine, ...claimed], async (stored, heldEnd) => {
      const at = claimed.findIndex(({ name }) => name === stored.name);
      if (at < 0) return compareExamples(stored, heldEnd);
      const outcomesOf = partitionName(topics.examples.name, outcomes[at].partition);
      const used = (await this.store.list(outcomesOf)).at(-1)?.outcomesEnd ?? 0;
      return { ...(await compareOutcomes({ ...stored, name: outcomes[at].name }, used)), outcomesOf };
    });
  }

  private async readOutcomes(readers: OutcomeReader[]): Promise<void> {
    const { topics, outcomeLayout, settings } = this.parts;
    const cursors = readers.map(({ cursor }) => cursor);
    const memory = new OutcomeMemory([...this.pairs.values()], settings.maxOutcomeBytes);
    for (const pair of this.pairs.values()) pair.reader.cursor.isPaused = () => !memory.hasRoomFor(pair);
    for await (const share of topics.outcomes.read(cursors, outcomeLayout, this.halt.signal)) {
      await readers[share.cursor.partition].take(share, this.placement as Placement);
      this.refuseMisplaced();
      memory.enforce();
    }
  }

  /** Warns of stalls and of outcomes that do not match, and notices a change in how the topics are partitioned. */
  private async watch(partitions: number): Promise<void> {
    const { signal } = this.halt;
    let wasStopped = false;
    for (let waited = 0; !signal.aborted; ) {
      await sleep(1000, signal);
      waited += 1000;
      this.stalls();
      const [problem] = this.problems();
      if (problem && !wasStopped) this.parts.log.warn(`Learning has stopped. ${problem.cause} ${problem.remedy}`);
      wasStopped = problem !== undefined;
      if (waited % RESAMPLE_MS === 0) this.resample(partitions);
      if (waited % RECOUNT_MS === 0) await this.parts.describe(signal);
    }
  }

  private resample(partitions: number): void {
    this.placement = new Placement(this.parts.topics, partitions);
  }

  private refuseMisplaced(): void {
    const problem = this.placement?.problem();
    if (problem) throw usageError(problem);
  }

  private stalls(): JoinFigures['stalls'] {
    const now = Date.now();
    return [...this.pairs.values()].flatMap(({ lane, reader, stall }) => {
      const moment = reader.moment(now);
      const figures = stall.observe(lane.starvedAt(moment), moment.clock, now);
      return figures ? [{ partition: reader.cursor.partition, ...figures }] : [];
    });
  }

  /** The partitions nearly always stop for one cause, so the first speaks for all. */
  problems(): Problem[] {
    return [...this.pairs.values()].flatMap(({ matches }) => matches.problem ?? []).slice(0, 1);
  }

  /** Returns the partitions whose held examples are now passed over. */
  skip(): string[] {
    if (this.problems().length === 0) return [];
    return [...this.pairs].filter(([, { matches }]) => matches.skip()).map(([name]) => name);
  }

  timeOf(partition: string): number | undefined {
    return this.pairs.get(partition)?.lane.releasedTime;
  }

  figures(): Omit<JoinFigures, keyof JoinCounts> {
    const pairs = [...this.pairs.values()];
    const sum = (part: (lane: Lane) => number): number => pairs.reduce((total, { lane }) => total + part(lane), 0);
    const { memoryBytes, spill } = this.room;
    const known = pairs.filter(({ reader }) => this.parts.topics.outcomes.isAvailable(reader.cursor.name));
    return {
      heldOutcomes: sum(({ matcher }) => matcher.size),
      outcomeBytes: sum(({ matcher }) => matcher.bytes),
      waiting: { examples: sum(({ queue }) => queue.rows), memoryBytes, diskBytes: spill.bytes },
      stalls: this.stalls(),
      lag: known.map(({ reader: { cursor, end } }) => ({
        topic: cursor.topic,
        partition: cursor.partition,
        records: Math.max(0, cursor.high - end),
      })),
    };
  }
}
