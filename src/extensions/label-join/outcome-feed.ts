import type { TopicPartition } from '../../kafka/consumer/brokers.js';
import type { Layout } from '../../records/spec.js';
import { OutcomeReader, type OutcomeReaderContext, type OutcomeStart } from './outcome-reader.js';
import type { OutcomeNeed, OutcomeProgress } from './partition-join.js';
import type { TopicReader } from './topic-reader.js';
import { OutcomeWatermarks } from './watermarks.js';

/** Reads every partition of the outcomes, since any of them may hold the outcome of any example. */
export class OutcomeFeed {
  readonly readers: OutcomeReader[];
  readonly watermarks: OutcomeWatermarks;

  constructor(
    partitions: TopicPartition[],
    starts: OutcomeStart[],
    private readonly context: OutcomeReaderContext,
  ) {
    this.watermarks = new OutcomeWatermarks(partitions.length, context.settings.idle);
    this.readers = partitions.map((one, index) => new OutcomeReader(one, starts[index], this.watermarks, context));
  }

  /** Yields after each partition's part of a fetch. A partition is fetched only while `isWanted` returns true. */
  async *read(
    topic: TopicReader,
    layout: Layout,
    isWanted: (partition: number) => boolean,
    signal: AbortSignal,
  ): AsyncIterable<void> {
    const cursors = this.readers.map(({ cursor }) => cursor);
    for (const cursor of cursors) cursor.isPaused = () => !isWanted(cursor.partition);
    for await (const fetched of topic.read(cursors, layout, signal)) {
      await this.readers[fetched.cursor.partition].take(fetched);
      yield;
    }
  }

  progress(): OutcomeProgress {
    const { readers, watermarks } = this;
    return {
      watermark: watermarks.timeOf(this.slowest().cursor.partition),
      watermarkOffsets: readers.map(({ start }, partition) => watermarks.offsetOf(partition) ?? start.offset),
      ends: readers.map(({ end }) => end),
      maxTime: Date.now() + this.context.settings.maxFuture,
    };
  }

  /** Whether this partition is one of those that keep a need from being met. */
  isNeeded(partition: number, need: OutcomeNeed): boolean {
    if ('ends' in need) return this.readers[partition].end < need.ends[partition];
    return this.watermarks.timeOf(partition) <= need.watermark;
  }

  /** Returns the reader of the partition with the lowest watermark. */
  slowest(): OutcomeReader {
    const timeOf = ({ cursor }: OutcomeReader): number => this.watermarks.timeOf(cursor.partition);
    return this.readers.reduce((slowest, reader) => (timeOf(reader) < timeOf(slowest) ? reader : slowest));
  }
}
