import type { KafkaConfig } from '../../config/kafka.js';
import type { InputConfig } from '../../config/schema.js';
import { failure, interruption } from '../../errors.js';
import type { Layout, ModelSpec } from '../../features/spec.js';
import { describeLayout } from '../../formats/detect.js';
import { Spans } from '../../formats/framing.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../formats/infer.js';
import type { Log } from '../../log.js';
import type { Partition } from '../../rpc/generated/shard.js';
import { offsetOf, position } from '../../shards/ranges.js';
import { linkedAbort } from '../../waiting.js';
import type { EarlierProgress, Piece, Reading, Sample, Source, Watermarks } from '../source.js';
import { Brokers, type TopicPartition } from './brokers.js';
import { type Cursor, fetchOrInterrupt } from './fetcher.js';
import { Membership } from './membership.js';
import { valuesOf } from './record-batches.js';
import { RecordTimes } from './record-times.js';
import { leastRowsIn, RowSplitter, sampleRecords } from './rows.js';

/** How long the first records wait for company before the columns are inferred from them. */
const SAMPLE_WAIT_MS = 1000;
const REFRESH_MS = 5000;

export interface KafkaOptions {
  input: InputConfig;
  group: string;
  /** Whether the shards are embedded, so that no other member of the group can reach them. */
  isAlone: boolean;
  /** Whether the group's offsets are the reader's only record of its position. A model's position is in its state. */
  resumesFromGroup?: boolean;
  decodedFormat: Layout['format'] | undefined;
  /** Whether pieces carry their records' keys, and their timestamps. */
  keepsKeys?: boolean;
  keepsTimes?: boolean;
  log: Log;
}

interface Owned extends Cursor {
  applied: number;
  committed?: { offset: number; examples: number | undefined };
}

function raiseEnds(owned: Owned[], current: TopicPartition[]): void {
  const ends = new Map(current.map(({ name, high }) => [name, high]));
  for (const one of owned) one.high = Math.max(one.high, ends.get(one.name) ?? 0);
}

/** The partitions that the consumer group gives this process, read from where the shards say. */
export class KafkaSource implements Source {
  readonly isFinite = false;
  readonly isLive = true;
  readonly needsFeed = true;
  skipped = 0;
  private rowsPerRecord = 1;
  private membership: Membership | undefined;
  private owned: Owned[] = [];
  private times = new Map<string, RecordTimes>();
  private fetchedAt = 0;
  private isRefreshing = false;
  private commits: Promise<void> | undefined;

  private constructor(
    private readonly config: KafkaConfig,
    private readonly options: KafkaOptions,
    private readonly brokers: Brokers,
    /** As they were at the start, so that `from: latest` means then, and not whenever a partition is assigned. */
    private readonly atStart: TopicPartition[],
  ) {}

  static async open(config: KafkaConfig, options: KafkaOptions): Promise<KafkaSource> {
    const brokers = new Brokers(config, options.log);
    const partitions = (await brokers.patiently(() => brokers.describe())) as TopicPartition[];
    options.log.info(
      `Connected to Kafka: ${partitions.length} partitions of ${config.topic.join(', ')}, in group ${options.group}`,
    );
    return new KafkaSource(config, options, brokers, partitions);
  }

  get isConnected(): boolean {
    return this.brokers.isAnswering;
  }

  /** Each partition with the offset at which it starts if the shards do not know it. */
  private survey(signal: AbortSignal, usesCommits = this.options.resumesFromGroup): Promise<Cursor[] | undefined> {
    return this.brokers.patiently(async () => {
      const partitions = await this.brokers.describe();
      const committed = usesCommits ? await this.brokers.committed(this.options.group) : undefined;
      const latest = new Map(this.config.from === 'latest' ? this.atStart.map(({ name, high }) => [name, high]) : []);
      return partitions.map((one) => ({
        ...one,
        offset: committed?.get(one.name)?.offset ?? Math.max(one.low, latest.get(one.name) ?? 0),
      }));
    }, signal);
  }

  async earlierProgress(signal: AbortSignal): Promise<EarlierProgress | undefined> {
    const cursors = await this.survey(signal, false);
    const committed = await this.brokers.patiently(() => this.brokers.committed(this.options.group), signal);
    if (!cursors || !committed) return undefined;
    const commits = [...committed.values()];
    const counts = commits.flatMap(({ examples }) => examples ?? []);
    // Kafka's own tools commit no count, and then the offsets are the best estimate of one.
    const offsets = commits.reduce((sum, { offset }) => sum + offset, 0);
    return {
      examples: counts.length > 0 ? Math.max(...counts) : offsets,
      isEstimate: counts.length === 0,
      ends: cursors.map(({ name, high }) => ({ partition: name, offset: high })),
      isReplayable: cursors.every(({ offset }) => offset === 0),
    };
  }

  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    const { input, decodedFormat, log } = this.options;
    const cursors = (await this.survey(signal, spec !== undefined)) ?? [];
    // Recent records serve as well as coming ones, and are there already.
    for (const cursor of cursors)
      cursor.offset = Math.max(cursor.low, Math.min(cursor.offset, cursor.high - SAMPLE_RECORDS));
    if (cursors.length > 0 && cursors.every(({ offset, high }) => offset >= high))
      log.info('Waiting for the first records, to see how to read them');
    let values: Buffer[] = [];
    let rows = 0;
    let size = 0;
    let offered = 0;
    let passedOver = 0;
    let due = Infinity;
    const isFull = (): boolean => rows >= SAMPLE_RECORDS || size >= SAMPLE_BYTES;
    const offer = (): Sample => {
      const records = values;
      const sample = {
        read: () => sampleRecords(records, input, spec, decodedFormat),
        isPartial: !isFull(),
        isLast: false,
        passedOver,
      };
      // A full sample that is of no use makes way for the next, so that the search looks ahead in bounded memory.
      if (isFull()) {
        passedOver += rows;
        values = [];
        rows = 0;
        size = 0;
      }
      offered = values.length;
      due = Infinity;
      return sample;
    };
    for await (const { from, fetched } of fetchOrInterrupt(this.brokers, this.config, cursors, signal)) {
      for (const found of valuesOf(fetched, from, input.limits.batchBytes)) {
        if ('damage' in found) continue;
        for (let at = 0; at < found.spans.count; at++) {
          const value = found.bytes.data.subarray(found.spans.starts[at], found.spans.ends[at]);
          if (value.length > input.limits.recordBytes) continue;
          values.push(Buffer.from(value));
          rows += decodedFormat ? 1 : leastRowsIn(value);
          size += value.length;
          due = Math.min(due, Date.now() + SAMPLE_WAIT_MS);
          if (isFull()) yield offer();
        }
      }
      if (values.length > offered && Date.now() >= due) yield offer();
    }
  }

  /** Says so if the partitions that went to other members will not be learned into this model. */
  private async warnOfCompany(): Promise<void> {
    const { log, group, isAlone } = this.options;
    const others = await this.brokers.otherSubscription(group).catch(() => undefined);
    if (others) {
      const cause = `Another member of ${group} reads ${others.join(', ')}, and this one ${this.config.topic.join(', ')}`;
      log.warn(`${cause}, so some partitions go unread. Give each pipeline its own name, or its own group.`);
    } else if (isAlone) {
      const remedy = 'Give the trainers the same shards.addresses, or each its own source.kafka.group';
      log.warn(
        `Another member of ${group} reads part of the topic, which these embedded shards will not learn. ${remedy}.`,
      );
    }
  }

  async *read(reading: Reading): AsyncIterable<Piece> {
    const { log, group } = this.options;
    this.membership ??= new Membership(this.config, group, log);
    const assignment = await this.membership.assignment(reading.signal);
    const surveyed = assignment && (await this.survey(reading.signal));
    if (!assignment || !surveyed) return;
    const mine = surveyed.filter(({ topic, partition }) => assignment.partitions[topic]?.includes(partition));
    if (mine.length < surveyed.length) await this.warnOfCompany();
    const positions = await reading.resume(
      mine.map(({ name, identity, offset }) => ({ name, identity, origin: offset })),
    );
    const owned = mine.map(
      (one, at): Owned => ({ ...one, offset: offsetOf(positions[at]), applied: offsetOf(positions[at]) }),
    );
    // Another trainer may have learned past the survey since. Only an end that is newer than the position shows a cut log.
    if (owned.some(({ offset, high }) => offset > high)) {
      const current = await this.brokers.patiently(() => this.brokers.describe(), reading.signal);
      if (!current) return;
      raiseEnds(owned, current);
    }
    for (const one of owned) one.isPaused = reading.isPaused?.bind(reading, one.name);
    this.owned = owned;

    this.times = new Map(owned.map(({ name }) => [name, new RecordTimes()]));
    const places = owned
      .slice(0, 20)
      .map(({ topic, partition, offset }) => `${topic}/${partition} from offset ${offset}`);
    log.info(
      owned.length > 0
        ? `Reading ${places.join(', ')} as ${describeLayout(reading.spec.feed as Layout)}`
        : 'The group has no partition for this trainer',
    );
    const [halt, unlink] = linkedAbort(reading.signal, assignment.revoked);
    const refresher = setInterval(() => void this.refresh(owned), REFRESH_MS);
    try {
      yield* this.readOwned(owned, { ...reading, signal: halt.signal });
    } finally {
      clearInterval(refresher);
      unlink();
    }
    if (!reading.signal.aborted) throw interruption('the consumer group is rebalancing');
  }

  /** Keeps the lag true while learning is stalled, when nothing is fetched. */
  private async refresh(owned: Owned[]): Promise<void> {
    const isFresh = Date.now() - this.fetchedAt < REFRESH_MS / 2 && !owned.some((one) => one.isPaused?.());
    if (this.isRefreshing || !this.isConnected || isFresh) return;
    this.isRefreshing = true;
    raiseEnds(owned, await this.brokers.describe().catch(() => []));
    this.isRefreshing = false;
  }

  private async *readOwned(owned: Owned[], { spec, reject, signal }: Reading): AsyncIterable<Piece> {
    const layout = spec.feed as Layout;
    const splitter = new RowSplitter(layout);
    const [values, none] = [new Spans(), new Spans()];
    const keys = this.options.keepsKeys ? new Map<number, Buffer>() : undefined;
    const times = this.options.keepsTimes ? new Map<number, number>() : undefined;
    const piece = (
      { name, topic, partition }: Cursor,
      start: number,
      end: number,
      bytes: Uint8Array = new Uint8Array(0),
      spans = none,
    ): Piece => ({
      ...{ partition: name, provenance: { topic, partition }, epoch: 0, layout, bytes, spans, keys, times },
      ...{ start: position(start), end: position(end) },
    });
    for (const cursor of owned) {
      this.checkOffset(cursor);
      if (cursor.offset >= cursor.low) continue;
      this.skipped += cursor.low - cursor.offset;
      yield piece(cursor, cursor.offset, cursor.low);
      cursor.offset = cursor.low;
    }
    for await (const { cursor, from, fetched } of fetchOrInterrupt(this.brokers, this.config, owned, signal)) {
      this.fetchedAt = Date.now();
      this.times.get(cursor.name)?.note(fetched);
      let start = from;
      for (const found of valuesOf(fetched, from, spec.limits.batchBytes, values, { keys, times })) {
        if ('damage' in found) {
          const { reason, message } = found.damage;
          await reject({
            at: { topic: cursor.topic, partition: cursor.partition, offset: found.offset },
            reason,
            message,
            bytes: found.batch,
          });
          yield piece(cursor, start, found.end);
        } else {
          const rows = splitter.split(found.bytes, found.spans);
          if (rows.count > 0) this.rowsPerRecord = rows.count / (found.end - start);
          yield piece(cursor, start, found.end, found.bytes.data, rows);
        }
        start = found.end;
      }
    }
  }

  private checkOffset({ name, offset, low, high }: Cursor): void {
    const seek = 'run "freshet seek" with this pipeline';
    if (offset > high)
      throw failure(
        `${name} ends at offset ${high}, before the position ${offset}: its log was cut back. To go on, ${seek}.`,
      );
    if (offset >= low) return;
    const gap = `${name}: retention has removed offsets ${offset} to ${low - 1} before they were learned`;
    if (this.config.onGap === 'fail')
      throw failure(`${gap}. To go on without them, set source.kafka.onGap to skip, or ${seek}.`);
    this.options.log.warn(`${gap}. They are skipped, as source.kafka.onGap allows.`);
  }

  async locate(to: 'start' | 'end' | number): Promise<Partition[]> {
    const offsets = typeof to === 'number' ? await this.brokers.patiently(() => this.brokers.offsetsAt(to)) : undefined;
    return this.atStart.map(({ name, identity, low, high }) => ({
      name,
      identity,
      origin: offsets?.get(name) ?? (to === 'start' ? low : high),
    }));
  }

  followed(): string[] {
    return this.owned.map(({ name }) => name);
  }

  /** No record is lost with a commit that fails, so it is left to the next. */
  async acknowledge(watermarks: Map<string, Watermarks>, isLast: boolean, examples?: number): Promise<void> {
    for (const one of this.owned) one.applied = watermarks.get(one.name)?.applied ?? one.applied;
    if (this.commits && !isLast) return;
    await this.commits;
    const due = this.owned.flatMap((one) => {
      const offset = watermarks.get(one.name)?.safe;
      const isCommitted = offset === one.committed?.offset && examples === one.committed?.examples;
      return offset === undefined || isCommitted ? [] : [{ one, offset }];
    });
    if (due.length === 0) return;
    const offsets = due.map(({ one, offset }) => ({ ...one, offset }));
    this.commits = this.membership?.commit(offsets, examples).then((isTaken) => {
      if (isTaken) for (const { one, offset } of due) one.committed = { offset, examples };
      this.commits = undefined;
    });
    await this.commits;
  }

  timeAt(partition: string, offset: number): number | undefined {
    return this.times.get(partition)?.at(offset);
  }

  lag(): { topic: string; partition: number; records: number }[] {
    return this.owned.map(({ topic, partition, high, applied }) => ({
      topic,
      partition,
      records: Math.max(0, high - applied),
    }));
  }

  backlog(): number {
    return this.rowsPerRecord * this.lag().reduce((sum, { records }) => sum + records, 0);
  }

  async close(): Promise<void> {
    await Promise.all([this.membership?.close(), this.brokers.close()]);
  }
}
