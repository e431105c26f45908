import { FreshetError, quote } from '../../base/errors.js';
import { rateLimited } from '../../base/rate-limited.js';
import { linkedAbort } from '../../base/waiting.js';
import { Brokers, type TopicPartition } from '../../kafka/consumer/brokers.js';
import { PieceReader } from '../../kafka/consumer/pieces.js';
import { foldName } from '../../records/features/column-names.js';
import { describeLayout } from '../../records/formats/detect.js';
import { asRows } from '../../records/key-time/reader.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import { offsetOf } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, Sample, Source } from '../../records/stream/source.js';
import type { BackfillContext } from './context.js';
import { TIME_REMEDY } from './event-times.js';

/** This many records are read at the start of each partition. */
const HEAD_RECORDS = 100;
/** A search leaves a partition after this many events in a row that are dated from `until` on. */
const EVENTS_PAST_UNTIL = 10_000;

/** The oldest records that a partition retains. */
export interface Head {
  partition: TopicPartition;
  /** The times of those that have one, in the order of their offsets. */
  times: number[];
  undated: number;
}

/** Reads the topic outside the consumer group, to find its format and which times it covers. Nothing here is learned. */
export class TopicProbe {
  /** The columns of the last heads, beside the time. */
  columns: string[] = [];
  private readonly brokers: Brokers;

  constructor(
    private readonly topic: Pick<Source, 'samples'>,
    private readonly context: BackfillContext,
  ) {
    this.brokers = new Brokers(context.kafka, context.log);
  }

  async partitions(signal?: AbortSignal): Promise<TopicPartition[]> {
    return (await this.brokers.withRetries(() => this.brokers.describe(), signal)) ?? [];
  }

  async hasRecords(signal?: AbortSignal): Promise<boolean> {
    return (await this.partitions(signal)).some(({ low, high }) => high > low);
  }

  /** Returns the layout of the topic's records, unless it depends on records that have yet to arrive. */
  async layout(signal: AbortSignal): Promise<Layout | undefined> {
    const { format } = this.context.decoders;
    if (!(await this.hasRecords(signal))) return format && { format };
    for await (const sample of this.topic.samples(undefined, signal)) return this.layoutOf(sample);
    return undefined;
  }

  /** Waits for records that have a time, so that a stray first record does not decide the layout. */
  async awaitLayout(signal: AbortSignal): Promise<Layout | undefined> {
    const { eventTimes, settings, log } = this.context;
    const warn = rateLimited((problem) => log.warn(`${problem} Waiting for more records.`));
    for await (const sample of this.topic.samples(undefined, signal)) {
      try {
        const layout = await this.layoutOf(sample);
        const times = await eventTimes.read(asRows(sample.read()));
        if (times.some(Number.isFinite)) return layout;
        const records = `The topic’s first records, read as ${describeLayout(layout)}`;
        warn(`${records}, have no clear time in ${quote(settings.time)}; ${TIME_REMEDY}.`);
      } catch (error) {
        if (!(error instanceof FreshetError) || error.code !== 'usage') throw error;
        warn(error.message);
      }
    }
    return undefined;
  }

  /** Returns the head of each partition. Without a layout, the heads are empty. */
  async heads(partitions: TopicPartition[], layout: Layout | undefined, signal: AbortSignal): Promise<Head[]> {
    const { eventTimes } = this.context;
    const heads = new Map(
      partitions.map((partition): [string, Head] => [partition.name, { partition, times: [], undated: 0 }]),
    );
    const columns = new Set<string>();
    const take = async (piece: Piece): Promise<boolean> => {
      const times = await eventTimes.read(piece);
      const head = heads.get(piece.partition) as Head;
      const hasRoom = (): boolean => head.times.length + head.undated < HEAD_RECORDS;
      for (let row = 0; row < times.length && hasRoom(); row++) {
        if (Number.isFinite(times[row])) head.times.push(times[row]);
        else if (eventTimes.isUndated(row)) head.undated++;
      }
      for (const column of eventTimes.otherColumns()) columns.add(column);
      return hasRoom();
    };
    if (layout) await this.scan(partitions, layout, signal, take);
    this.columns = [...columns];
    return [...heads.values()];
  }

  /** Returns those of some columns that none of the topic's oldest records has. An empty topic lacks none. */
  async lacking(columns: string[], layout: Layout | undefined, signal: AbortSignal): Promise<string[]> {
    if (columns.length === 0) return [];
    await this.heads(await this.partitions(signal), layout, signal);
    const present = new Set([...this.columns, this.context.settings.time].map(foldName));
    return this.columns.length === 0 ? [] : columns.filter((column) => !present.has(foldName(column)));
  }

  /** Returns the time of some event that passes the filter and is dated between `from` and `until`, if there is one. */
  async findEvent(
    partitions: TopicPartition[],
    layout: Layout,
    from: number,
    signal: AbortSignal,
  ): Promise<number | undefined> {
    const { until } = this.context.settings;
    const laterInARow = new Map<string, number>();
    let found: number | undefined;
    await this.scan(partitions, layout, signal, async (piece) => {
      const name = piece.partition;
      const times = await this.context.eventTimes.readFiltered(piece);
      found ??= times.find((time) => time >= from && time < until);
      const later = times.some((time) => time < until) ? 0 : (laterInARow.get(name) ?? 0) + times.length;
      laterInARow.set(name, later);
      return found === undefined && later < EVENTS_PAST_UNTIL;
    });
    return found;
  }

  close(): Promise<void> {
    return this.brokers.close();
  }

  private async layoutOf(sample: Sample): Promise<Layout> {
    const { decoders } = this.context;
    const records = sample.read();
    await decoders.prepare?.(records);
    return decoders.layoutOf(records);
  }

  /** Reads each partition from its oldest record to its present end, for as long as `take` returns true for it. */
  private async scan(
    partitions: TopicPartition[],
    layout: Layout,
    signal: AbortSignal,
    take: (piece: Piece) => Promise<boolean>,
  ): Promise<void> {
    const { kafka, input, log } = this.context;
    const readable = partitions.filter(({ low, high, outage }) => high > low && !outage);
    const ends = new Map(readable.map(({ name, high }) => [name, high]));
    if (ends.size === 0) return;
    const cursors = readable.map((partition) => ({
      ...partition,
      offset: partition.low,
      isPaused: () => !ends.has(partition.name),
    }));
    const [ending, unlink] = linkedAbort(signal);
    const reading: ReadOptions = {
      spec: { feed: layout, limits: input.limits } as ModelSpec,
      resume: async () => [],
      // Learning reads these records later, and rejects the damaged ones then.
      reject: async () => {},
      signal: ending.signal,
    };
    try {
      for await (const piece of new PieceReader(this.brokers, kafka, { input, log }).read(cursors, reading)) {
        const end = ends.get(piece.partition);
        if (end === undefined) continue;
        const wantsMore = await take(piece);
        if (!wantsMore || offsetOf(piece.end) >= end) ends.delete(piece.partition);
        if (ends.size === 0) break;
      }
    } finally {
      ending.abort();
      unlink();
      this.brokers.disconnect();
    }
  }
}
