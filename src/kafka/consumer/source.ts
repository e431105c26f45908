import { failure, interruption } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import { linkedAbort } from '../../base/waiting.js';
import { describeLayout } from '../../records/formats/detect.js';
import { Spans } from '../../records/formats/framing.js';
import { SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { headerIdsFor } from '../../records/schemas/header-ids.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import { hasNewerLeader } from '../../records/stream/elections.js';
import type { Partition } from '../../records/stream/partition.js';
import { offsetOf } from '../../records/stream/ranges.js';
import type { EarlierProgress, Piece, ReadOptions, Sample, Source, Watermarks } from '../../records/stream/source.js';
import type { KafkaConfig } from '../settings.js';
import { Brokers, type TopicPartition, toPartition } from './brokers.js';
import { type Cursor, fetchOrInterrupt } from './fetcher.js';
import type { GroupOptions } from './group-protocol.js';
import { type GroupAssignment, GroupMembership } from './membership.js';
import { type PieceOptions, PieceReader } from './pieces.js';
import { type PartitionLag, PositionTracker } from './positions.js';
import { valuesOf } from './record-batches.js';
import { SampleBuffer } from './sample-buffer.js';
import { describeOutages } from './topic-watch.js';

const MAX_PARTITIONS_LOGGED = 20;

export interface KafkaSourceOptions extends PieceOptions, GroupOptions {
  /** Whether the committed offsets are the consumer's only stored position. A trainer's position is in its state. */
  resumesFromGroup?: boolean;
  /** Whether to read every partition up to its present end, outside the consumer group. */
  isDryRun?: boolean;
  decodedFormat: Layout['format'] | undefined;
}

/** Reads the partitions that the consumer group assigns to this process, from the positions that the shards hold. */
export class KafkaSource implements Source {
  readonly isFinite = false;
  readonly isLive = true;
  readonly needsStoredLayout = true;
  private readonly pieces: PieceReader;
  private readonly positions: PositionTracker;
  private membership: GroupMembership | undefined;

  private constructor(
    private readonly config: KafkaConfig,
    private readonly options: KafkaSourceOptions,
    private readonly brokers: Brokers,
    /** The partitions at start-up, so that `from: latest` means that moment and not the time of an assignment. */
    private atStart: TopicPartition[],
  ) {
    this.pieces = new PieceReader(brokers, config, options);
    this.positions = new PositionTracker(brokers.watch, options.resumesFromGroup);
    brokers.watch.start();
  }

  static async open(config: KafkaConfig, options: KafkaSourceOptions): Promise<KafkaSource> {
    const brokers = new Brokers(config, options.log);
    const describing = brokers.withRetries(() => brokers.describe());
    describing.catch(() => brokers.close());
    const partitions = (await describing) as TopicPartition[];
    const fields = { topics: config.topic.join(','), partitions: partitions.length, group: options.group };
    options.log.info('Connected to Kafka', fields);
    return new KafkaSource(config, options, brokers, partitions);
  }

  get skipped(): number {
    return this.pieces.skipped;
  }

  problems(): Problem[] {
    const problems = [...this.brokers.watch.problems(), ...this.pieces.problems()];
    const groupProblem = this.membership?.problem();
    return groupProblem && !problems.some(({ code }) => code === groupProblem.code)
      ? [...problems, groupProblem]
      : problems;
  }

  /**
   * A trainer that needs the group to itself joins at once, so that a second trainer is refused even on an empty topic.
   * Other consumers join when they can read, so that they do not hold partitions that the rest could be learning.
   */
  start(): void {
    if (this.options.isAlone) this.joinGroup();
  }

  /** Joins the group, and waits for this member's partitions. */
  assignment(signal: AbortSignal): Promise<GroupAssignment | undefined> {
    return this.joinGroup().assignment(signal);
  }

  private joinGroup(): GroupMembership {
    this.membership ??= new GroupMembership(this.config, this.options, this.brokers.watch, this.options.log);
    return this.membership;
  }

  /** For a partition that was unavailable at start-up, the first successful lookup stands in for start-up. */
  private async describe(): Promise<TopicPartition[]> {
    const partitions = await this.brokers.describe();
    this.atStart = this.atStart.map(
      (partition) => (partition.outage && partitions.find(({ name }) => name === partition.name)) || partition,
    );
    return partitions;
  }

  /** Returns each partition with the offset at which it starts if the shards have no position for it. */
  private startingCursors(
    signal: AbortSignal,
    usesCommits = this.options.resumesFromGroup,
  ): Promise<Cursor[] | undefined> {
    return this.brokers.withRetries(async () => {
      const partitions = await this.describe();
      const committed = usesCommits ? await this.committedOffsets(partitions) : undefined;
      const latest = new Map(this.config.from === 'latest' ? this.atStart.map(({ name, high }) => [name, high]) : []);
      return partitions.map((partition) => ({
        ...partition,
        offset: committed?.get(partition.name) ?? Math.max(partition.low, latest.get(partition.name) ?? 0),
      }));
    }, signal);
  }

  /** Returns the committed offsets by partition name, rewound where a new leader has truncated the log. */
  private async committedOffsets(partitions: TopicPartition[]): Promise<Map<string, number>> {
    const commits = await this.brokers.committed(this.options.group);
    const compare = this.brokers.logComparer(partitions);
    const offsets = new Map<string, number>();
    for (const current of partitions) {
      const commit = commits.get(current.name);
      if (!commit) continue;
      const { offset, leaderEpoch, epochStart } = commit;
      const stored = { ...toPartition(current, offset), leaderEpoch, epochStart };
      const hasNewLeader = !current.outage && hasNewerLeader(current, stored);
      offsets.set(current.name, hasNewLeader ? Math.min(offset, (await compare(stored, offset)).sharedEnd) : offset);
    }
    return offsets;
  }

  async earlierProgress(signal: AbortSignal): Promise<EarlierProgress | undefined> {
    const cursors = await this.startingCursors(signal, false);
    const committed = await this.brokers.withRetries(() => this.brokers.committed(this.options.group), signal);
    if (!cursors || !committed) return undefined;
    const commits = [...committed.values()];
    const counts = commits.flatMap(({ examples }) => examples ?? []);
    // Kafka's own tools commit no example count. The sum of the offsets is then the best estimate.
    const offsets = commits.reduce((sum, { offset }) => sum + offset, 0);
    const outageEnds = new Map(
      cursors.filter(({ outage }) => outage).map(({ name }) => [name, committed.get(name)?.offset]),
    );
    return {
      examples: counts.length > 0 ? Math.max(...counts) : offsets,
      isEstimate: counts.length === 0,
      // The end of a partition without a leader is unknown, but the earlier model had read up to its commit.
      ends: cursors.map(({ name, high }) => ({ partition: name, offset: Math.max(high, outageEnds.get(name) ?? 0) })),
      isReplayable: cursors.every(({ offset, outage }) => offset === 0 && !outage),
    };
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    const { input, decodedFormat, log } = this.options;
    await this.membership?.assignment(signal);
    const cursors = (await this.startingCursors(signal, spec !== undefined)) ?? [];
    const starts = new Map(cursors.map((cursor) => [cursor, cursor.offset]));
    // Records that are already in the topic make as good a sample as future ones, and need no wait.
    for (const cursor of cursors)
      cursor.offset = Math.max(cursor.low, Math.min(cursor.offset, cursor.high - SAMPLE_RECORDS));
    if (cursors.length > 0 && cursors.every(({ offset, high }) => offset >= high)) {
      if (this.options.isDryRun && cursors.every(({ outage }) => !outage)) return;
      log.info('Waiting for the first records, to see how to read them');
      this.positions.showBacklog(starts);
    }
    const headerIds = headerIdsFor(input);
    const buffer = new SampleBuffer(input, spec, decodedFormat);
    const { positions } = this;
    function* offerSample(): Iterable<Sample> {
      yield* buffer.take();
      // The caller has asked for another sample, so learning has not begun, and every record counts as lag.
      positions.showBacklog(starts);
    }
    for await (const { from, fetched } of fetchOrInterrupt(this.brokers, this.config, cursors, signal)) {
      for (const found of valuesOf(fetched, from, input.limits.batchBytes, new Spans(), { headerIds })) {
        if ('damage' in found) continue;
        const { bytes, spans } = found;
        for (let record = 0; record < spans.count; record++) {
          buffer.add(bytes.data.subarray(spans.starts[record], spans.ends[record]));
          if (buffer.isFull) yield* offerSample();
        }
      }
      if (buffer.isDue) yield* offerSample();
    }
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    if (this.options.isDryRun) return yield* this.readToEnd(reading);
    const assignment = await this.assignment(reading.signal);
    const starting = assignment && (await this.startingCursors(reading.signal));
    if (!assignment || !starting) return;
    const assigned = starting.filter(({ topic, partition }) => assignment.partitions[topic]?.includes(partition));
    if (assigned.length < Object.values(assignment.partitions).flat().length)
      throw interruption('the group has assigned a partition that this broker does not know yet');
    const cursors = await this.resume(assigned, reading);
    if (!cursors) return;
    this.positions.track(cursors);
    this.logAssignment(cursors, reading.spec.feed as Layout);
    const [reader, unlink] = linkedAbort(reading.signal, assignment.revoked);
    try {
      yield* this.pieces.read(cursors, { ...reading, signal: reader.signal });
    } finally {
      unlink();
    }
    if (!reading.signal.aborted) throw interruption('the consumer group is rebalancing');
  }

  /** Reads what the partitions held when the source was opened. */
  private async *readToEnd(reading: ReadOptions): AsyncIterable<Piece> {
    // This fails if a partition has no leader.
    await this.locate('start');
    const filled = this.atStart.filter(({ low, high }) => low < high);
    const ends = new Map(filled.map(({ name, high }) => [name, high]));
    if (ends.size === 0) return;
    const cursors = filled.map((one): Cursor => ({ ...one, offset: one.low, isPaused: () => !ends.has(one.name) }));
    const [reader, unlink] = linkedAbort(reading.signal);
    try {
      for await (const piece of this.pieces.read(cursors, { ...reading, signal: reader.signal })) {
        const end = ends.get(piece.partition);
        if (end === undefined) continue;
        yield piece;
        if (offsetOf(piece.end) >= end) ends.delete(piece.partition);
        if (ends.size === 0) return;
      }
    } finally {
      reader.abort();
      unlink();
    }
  }

  /** Moves the cursors to the stored positions. An unavailable partition gets none, and only waits for a leader. */
  private async resume(assigned: Cursor[], reading: ReadOptions): Promise<Cursor[] | undefined> {
    const readable = assigned.filter(({ outage }) => !outage);
    const resumed = await reading.resume(
      readable.map((cursor) => toPartition(cursor, cursor.offset)),
      this.brokers.logComparer(readable),
    );
    for (const [index, cursor] of readable.entries()) {
      cursor.offset = offsetOf(resumed[index]);
      cursor.isPaused = reading.isPaused?.bind(reading, cursor.name);
    }
    // Another trainer may have advanced since the end offsets were read. Only a fresh end offset can prove a
    // truncation.
    const ahead = readable.filter(({ offset, high }) => offset > high);
    if (ahead.length === 0) return assigned;
    const current = await this.brokers.withRetries(() => this.describe(), reading.signal);
    if (!current) return undefined;
    for (const cursor of ahead) {
      const latest = current.find(({ name }) => name === cursor.name);
      if (!latest || latest.outage || latest.leaderEpoch !== cursor.leaderEpoch)
        throw interruption(`${cursor.name} has lost its leader`);
      cursor.high = latest.high;
    }
    return assigned;
  }

  private logAssignment(cursors: Cursor[], layout: Layout): void {
    const { log } = this.options;
    const unavailable = cursors.filter(({ outage }) => outage);
    const starts = cursors
      .filter(({ outage }) => !outage)
      .slice(0, MAX_PARTITIONS_LOGGED)
      .map(({ topic, partition, offset }) => `${topic}/${partition} from offset ${offset}`);
    if (cursors.length === 0) log.info('The group has no partition for this trainer');
    if (starts.length > 0) log.info(`Reading ${starts.join(', ')} as ${describeLayout(layout)}`);
    if (unavailable.length > 0) log.info(`Waiting for ${describeOutages(unavailable)}`);
  }

  async locate(to: 'start' | 'end' | number): Promise<Partition[]> {
    const unavailable = this.atStart.filter(({ outage }) => outage);
    if (unavailable.length > 0)
      throw failure(`Kafka cannot serve ${describeOutages(unavailable)}. Try again once every partition has a leader.`);
    const offsets =
      typeof to === 'number' ? await this.brokers.withRetries(() => this.brokers.offsetsAt(to)) : undefined;
    return this.atStart.map((partition) =>
      toPartition(partition, offsets?.get(partition.name) ?? (to === 'start' ? partition.low : partition.high)),
    );
  }

  partitionsWithBacklog(): string[] {
    return this.pieces.partitionsWithBacklog();
  }

  followed(): string[] {
    return this.positions.names();
  }

  acknowledge(watermarks: Map<string, Watermarks>, isLast: boolean, examples?: number): Promise<void> {
    return this.positions.acknowledge(this.membership, watermarks, isLast, examples);
  }

  timeAt(partition: string, offset: number): number | undefined {
    return this.pieces.timeAt(partition, offset);
  }

  lag(): PartitionLag[] {
    return this.positions.lag();
  }

  backlog(): number {
    return this.pieces.rowsPerRecord * this.lag().reduce((sum, { records }) => sum + records, 0);
  }

  async close(): Promise<void> {
    await Promise.all([this.membership?.close(), this.brokers.close()]);
  }
}
