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
import type { GroupTerms } from './group-protocol.js';
import { Membership } from './membership.js';
import { type PieceOptions, PieceReader } from './pieces.js';
import { type Lag, Positions } from './positions.js';
import { valuesOf } from './record-batches.js';
import { SampleBuffer } from './sample-buffer.js';
import { describeOutages } from './topic-watch.js';

const PLACES_LOGGED = 20;

export interface KafkaOptions extends PieceOptions, GroupTerms {
  /** Whether the group's offsets are the reader's only record of its position. A model's position is in its state. */
  resumesFromGroup?: boolean;
  decodedFormat: Layout['format'] | undefined;
}

/** The partitions that the consumer group gives this process, read from where the shards say. */
export class KafkaSource implements Source {
  readonly isFinite = false;
  readonly isLive = true;
  readonly needsFeed = true;
  private readonly pieces: PieceReader;
  private readonly positions: Positions;
  private membership: Membership | undefined;

  private constructor(
    private readonly config: KafkaConfig,
    private readonly options: KafkaOptions,
    private readonly brokers: Brokers,
    /** As they were at the start, so that `from: latest` means then, and not whenever a partition is assigned. */
    private atStart: TopicPartition[],
  ) {
    this.pieces = new PieceReader(brokers, config, options);
    this.positions = new Positions(brokers.watch, options.resumesFromGroup);
    brokers.watch.start();
  }

  static async open(config: KafkaConfig, options: KafkaOptions): Promise<KafkaSource> {
    const brokers = new Brokers(config, options.log);
    const describing = brokers.patiently(() => brokers.describe());
    describing.catch(() => brokers.close());
    const partitions = (await describing) as TopicPartition[];
    options.log.info(
      `Connected to Kafka: ${partitions.length} partitions of ${config.topic.join(', ')}, in group ${options.group}`,
    );
    return new KafkaSource(config, options, brokers, partitions);
  }

  get skipped(): number {
    return this.pieces.skipped;
  }

  problems(): Problem[] {
    const problems = [...this.brokers.watch.problems(), ...this.pieces.problems()];
    const ofGroup = this.membership?.problem();
    return ofGroup && !problems.some(({ code }) => code === ofGroup.code) ? [...problems, ofGroup] : problems;
  }

  /**
   * A trainer that needs the group to itself joins at once, so that a second is refused even while the topic is empty.
   * Any other joins when it can read, since it would hold partitions that the rest could be learning.
   */
  start(): void {
    if (this.options.isAlone) this.joinGroup();
  }

  private joinGroup(): Membership {
    this.membership ??= new Membership(this.config, this.options, this.brokers.watch, this.options.log);
    return this.membership;
  }

  /** A partition that could not be read at the start is taken as it is when it first can. */
  private async describe(): Promise<TopicPartition[]> {
    const partitions = await this.brokers.describe();
    this.atStart = this.atStart.map((one) => (one.outage && partitions.find(({ name }) => name === one.name)) || one);
    return partitions;
  }

  /** Each partition with the offset at which it starts if the shards do not know it. */
  private survey(signal: AbortSignal, usesCommits = this.options.resumesFromGroup): Promise<Cursor[] | undefined> {
    return this.brokers.patiently(async () => {
      const partitions = await this.describe();
      const committed = usesCommits ? await this.committedOffsets(partitions) : undefined;
      const latest = new Map(this.config.from === 'latest' ? this.atStart.map(({ name, high }) => [name, high]) : []);
      return partitions.map((one) => ({
        ...one,
        offset: committed?.get(one.name) ?? Math.max(one.low, latest.get(one.name) ?? 0),
      }));
    }, signal);
  }

  /** The group's offsets by partition name, cut back where a new leader has lost what came before them. */
  private async committedOffsets(partitions: TopicPartition[]): Promise<Map<string, number>> {
    const commits = await this.brokers.committed(this.options.group);
    const compare = this.brokers.comparing(partitions);
    const offsets = new Map<string, number>();
    for (const current of partitions) {
      const commit = commits.get(current.name);
      if (!commit) continue;
      const { offset, leaderEpoch, epochStart } = commit;
      const stored = { ...toPartition(current, offset), leaderEpoch, epochStart };
      const isElected = !current.outage && hasNewerLeader(current, stored);
      offsets.set(current.name, isElected ? Math.min(offset, (await compare(stored, offset)).sharedEnd) : offset);
    }
    return offsets;
  }

  async earlierProgress(signal: AbortSignal): Promise<EarlierProgress | undefined> {
    const cursors = await this.survey(signal, false);
    const committed = await this.brokers.patiently(() => this.brokers.committed(this.options.group), signal);
    if (!cursors || !committed) return undefined;
    const commits = [...committed.values()];
    const counts = commits.flatMap(({ examples }) => examples ?? []);
    // Kafka's own tools commit no count, and then the offsets are the best estimate of one.
    const offsets = commits.reduce((sum, { offset }) => sum + offset, 0);
    const outageEnds = new Map(
      cursors.filter(({ outage }) => outage).map(({ name }) => [name, committed.get(name)?.offset]),
    );
    return {
      examples: counts.length > 0 ? Math.max(...counts) : offsets,
      isEstimate: counts.length === 0,
      // A partition without a leader shows neither of its ends, but the earlier model had read it up to its commit.
      ends: cursors.map(({ name, high }) => ({ partition: name, offset: Math.max(high, outageEnds.get(name) ?? 0) })),
      isReplayable: cursors.every(({ offset, outage }) => offset === 0 && !outage),
    };
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    const { input, decodedFormat, log } = this.options;
    await this.membership?.assignment(signal);
    const cursors = (await this.survey(signal, spec !== undefined)) ?? [];
    const starts = new Map(cursors.map((cursor) => [cursor, cursor.offset]));
    // Recent records serve as well as coming ones, and are there already.
    for (const cursor of cursors)
      cursor.offset = Math.max(cursor.low, Math.min(cursor.offset, cursor.high - SAMPLE_RECORDS));
    if (cursors.length > 0 && cursors.every(({ offset, high }) => offset >= high)) {
      log.info('Waiting for the first records, to see how to read them');
      this.positions.showBacklog(starts);
    }
    const headerIds = headerIdsFor(input);
    const buffer = new SampleBuffer(input, spec, decodedFormat);
    const { positions } = this;
    function* offerSample(): Iterable<Sample> {
      yield buffer.take();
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
    const assignment = await this.joinGroup().assignment(reading.signal);
    const surveyed = assignment && (await this.survey(reading.signal));
    if (!assignment || !surveyed) return;
    const assigned = surveyed.filter(({ topic, partition }) => assignment.partitions[topic]?.includes(partition));
    if (assigned.length < Object.values(assignment.partitions).flat().length)
      throw interruption('the group has assigned a partition that this broker does not know yet');
    const cursors = await this.resume(assigned, reading);
    if (!cursors) return;
    this.positions.track(cursors);
    this.announce(cursors, reading.spec.feed as Layout);
    const [halt, unlink] = linkedAbort(reading.signal, assignment.revoked);
    try {
      yield* this.pieces.read(cursors, { ...reading, signal: halt.signal });
    } finally {
      unlink();
    }
    if (!reading.signal.aborted) throw interruption('the consumer group is rebalancing');
  }

  /** Cursors at the reader's own positions. One whose partition cannot be read has none, and only awaits its return. */
  private async resume(assigned: Cursor[], reading: ReadOptions): Promise<Cursor[] | undefined> {
    const readable = assigned.filter(({ outage }) => !outage);
    const resumed = await reading.resume(
      readable.map((cursor) => toPartition(cursor, cursor.offset)),
      this.brokers.comparing(readable),
    );
    for (const [at, cursor] of readable.entries()) {
      cursor.offset = offsetOf(resumed[at]);
      cursor.isPaused = reading.isPaused?.bind(reading, cursor.name);
    }
    // Another trainer may have learned past the survey since. Only an end that is newer than the position shows a cut log.
    const ahead = readable.filter(({ offset, high }) => offset > high);
    if (ahead.length === 0) return assigned;
    const current = await this.brokers.patiently(() => this.describe(), reading.signal);
    if (!current) return undefined;
    for (const cursor of ahead) {
      const now = current.find(({ name }) => name === cursor.name);
      if (!now || now.outage || now.leaderEpoch !== cursor.leaderEpoch)
        throw interruption(`${cursor.name} has lost its leader`);
      cursor.high = now.high;
    }
    return assigned;
  }

  private announce(cursors: Cursor[], layout: Layout): void {
    const { log } = this.options;
    const unavailable = cursors.filter(({ outage }) => outage);
    const places = cursors
      .filter(({ outage }) => !outage)
      .slice(0, PLACES_LOGGED)
      .map(({ topic, partition, offset }) => `${topic}/${partition} from offset ${offset}`);
    if (cursors.length === 0) log.info('The group has no partition for this trainer');
    if (places.length > 0) log.info(`Reading ${places.join(', ')} as ${describeLayout(layout)}`);
    if (unavailable.length > 0) log.info(`Waiting for ${describeOutages(unavailable)}`);
  }

  async locate(to: 'start' | 'end' | number): Promise<Partition[]> {
    const unavailable = this.atStart.filter(({ outage }) => outage);
    if (unavailable.length > 0)
      throw failure(`Kafka cannot serve ${describeOutages(unavailable)}. Try again once every partition has a leader.`);
    const offsets = typeof to === 'number' ? await this.brokers.patiently(() => this.brokers.offsetsAt(to)) : undefined;
    return this.atStart.map((one) => toPartition(one, offsets?.get(one.name) ?? (to === 'start' ? one.low : one.high)));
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

  lag(): Lag[] {
    return this.positions.lag();
  }

  backlog(): number {
    return this.pieces.rowsPerRecord * this.lag().reduce((sum, { records }) => sum + records, 0);
  }

  async close(): Promise<void> {
    await Promise.all([this.membership?.close(), this.brokers.close()]);
  }
}
