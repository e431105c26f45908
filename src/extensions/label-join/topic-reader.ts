import { FreshetError } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { linkedAbort, sleep } from '../../base/waiting.js';
import { Brokers, type TopicPartition } from '../../kafka/consumer/brokers.js';
import { type Cursor, fetchOrInterrupt, readableEndOf } from '../../kafka/consumer/fetcher.js';
import { valuesOf } from '../../kafka/consumer/record-batches.js';
import type { KafkaConfig } from '../../kafka/settings.js';
import { Spans } from '../../records/formats/framing.js';
import type { KeyTimeInput } from '../../records/key-time/reader.js';
import type { Rejection } from '../../records/rejection.js';
import { headerIdsFor } from '../../records/schemas/header-ids.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout } from '../../records/spec.js';
import type { CompareLogs } from '../../records/stream/elections.js';
import { RowSplitter } from '../../records/stream/row-splitter.js';

const RETRY_MS = 1000;

export type FetchChunk = { end: number } & (KeyTimeInput | { damage: Rejection; offset: number; batch: Buffer });

/** What one fetch returned for one partition. Each chunk is valid only until the next is requested. */
export interface PartitionFetch {
  cursor: Cursor;
  chunks: Iterable<FetchChunk>;
}

/** Reads a topic from chosen offsets, outside any consumer group. */
export class TopicReader {
  private readonly brokers: Brokers;

  constructor(
    private readonly config: KafkaConfig,
    private readonly input: InputConfig,
    log: Log,
  ) {
    this.brokers = new Brokers(config, log);
  }

  get name(): string {
    return this.config.topic[0];
  }

  /** Keeps `problems` and `isAvailable` up to date, until the reader is closed. */
  watch(): void {
    this.brokers.watch.start();
  }

  problems(): Problem[] {
    return this.brokers.watch.problems();
  }

  /** The number of partitions at the last poll, or 0 if that failed. */
  get partitionCount(): number {
    return this.brokers.watch.partitionCount;
  }

  isAvailable(partition: string): boolean {
    return this.brokers.watch.available(partition) !== undefined;
  }

  /** Returns the partitions in order, or undefined if the signal aborts first. */
  describe(signal?: AbortSignal): Promise<TopicPartition[] | undefined> {
    return this.brokers.withRetries(() => this.brokers.describe(), signal);
  }

  /** Asks the brokers now. It returns undefined if the signal aborts first. */
  countPartitions(signal: AbortSignal): Promise<number | undefined> {
    return this.brokers.withRetries(() => this.brokers.countPartitions(), signal);
  }

  comparing(partitions: TopicPartition[]): CompareLogs {
    return this.brokers.logComparer(partitions);
  }

  async *read(cursors: Cursor[], layout: Layout, signal: AbortSignal): AsyncIterable<PartitionFetch> {
    const { batchBytes } = this.input.limits;
    const headerIds = headerIdsFor(this.input);
    const splitter = new RowSplitter(layout);
    const values = new Spans();
    const times = new Map<number, number>();
    const keys = new Map<number, Buffer>();
    for await (const { cursor, from, fetched } of fetchOrInterrupt(this.brokers, this.config, cursors, signal)) {
      function* chunks(): Iterable<FetchChunk> {
        for (const found of valuesOf(fetched, from, batchBytes, values, { times, keys, headerIds })) {
          if ('damage' in found) yield found;
          else
            yield {
              layout,
              bytes: found.bytes.data,
              spans: splitter.split(found.bytes, found.spans),
              times,
              keys,
              end: found.end,
            };
        }
      }
      yield { cursor, chunks: chunks() };
    }
  }

  /** Reads every partition from its start. After each fetch, it says whether all have been read to their ends. */
  async *readAll(layout: Layout, signal: AbortSignal): AsyncIterable<{ rows?: KeyTimeInput; isCaughtUp?: boolean }> {
    const [stopping, unlink] = linkedAbort(signal);
    try {
      while (!signal.aborted) {
        const cursors = ((await this.describe(signal)) ?? []).map((one): Cursor => ({ ...one, offset: one.low }));
        const unread = new Set(cursors.filter(({ low, high, outage }) => low < high && !outage));
        yield { isCaughtUp: unread.size === 0 };
        try {
          for await (const { cursor, chunks } of this.read(cursors, layout, stopping.signal)) {
            for (const chunk of chunks) if (!('damage' in chunk)) yield { rows: chunk };
            if (cursor.offset >= readableEndOf(cursor)) unread.delete(cursor);
            yield { isCaughtUp: unread.size === 0 };
          }
        } catch (error) {
          if (!(error instanceof FreshetError) || error.code !== 'interrupted') throw error;
          await sleep(RETRY_MS, signal);
        }
      }
    } finally {
      stopping.abort();
      unlink();
    }
  }

  close(): Promise<void> {
    return this.brokers.close();
  }
}
