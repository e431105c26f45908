import { linkedAbort, Notifier, within } from '../../base/waiting.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';

import type { Pacer } from './pacer.js';
import { type Chunk, type MergedRecords, TimeMerge } from './time-merge.js';

/** The records that one call to the store covers. On a live source, requests wait behind such a call. */
const MAX_MERGED_RECORDS = { live: 1024, finite: 4096 };
/** The trainer that is furthest behind takes at least this many records at once, or a sparse backlog would crawl. */
const MIN_MERGED_RECORDS = 64;
/** A partition that has a backlog but delivers nothing for this long, as during an outage, is no longer waited for. */
const STALL_MS = 10_000;
const RECHECK_MS = 50;
/** The one queue of files, and of any other source that reads its partitions one after another. */
const SEQUENCE = '';

export interface EventTimeReadingContext {
  source: Source;
  /** Copies a piece, and reads its events. */
  chunkOf(piece: Piece): Promise<Chunk>;
  /** Present if other trainers may share the history. */
  pacer: Pacer | undefined;
  /** Looks up and adds the records, and returns them as pieces with their history values. */
  enrich(merged: MergedRecords): Promise<Iterable<Piece>>;
}

/**
 * Reads a source in event time, until the next interruption. A background loop queues each partition's pieces, and
 * `pieces` merges the queues. A record is released only when no partition can still deliver an earlier one.
 */
export class EventTimeReading {
  private readonly merge = new TimeMerge();
  private readonly changes = new Notifier();
  /** When each partition with a backlog was first found to have nothing queued. */
  private readonly awaitedSince = new Map<string, number>();
  private hasSourceEnded = false;
  private failure: { error: unknown } | undefined;

  constructor(private readonly context: EventTimeReadingContext) {}

  async *pieces(reading: ReadOptions): AsyncIterable<Piece> {
    const { source, pacer } = this.context;
    const [stopping, unlink] = linkedAbort(reading.signal);
    const { signal } = stopping;
    signal.addEventListener('abort', () => this.changes.notify());
    const queueing = this.queuePieces({ ...reading, signal });
    // The records of a pipe or of an embedding program cannot be read again, so a stop must not drop them.
    const mustDrain = source.isLive && !source.partitionsWithBacklog;
    const goesOn = (): boolean => !this.failure && (mustDrain || !signal.aborted);
    let next = this.nextPieces(signal, goesOn);
    try {
      for (let pieces = await next; pieces; pieces = await next) {
        // The shards look up the next records while these are passed on.
        next = this.nextPieces(signal, goesOn);
        next.catch(() => {});
        yield* pieces;
      }
    } finally {
      stopping.abort();
      unlink();
      await Promise.allSettled([queueing, next]);
      // The report expires by itself if the shard cannot be reached.
      await pacer?.withdraw().catch(() => {});
    }
    if (this.failure) throw this.failure.error;
  }

  /** Returns the next records with their history values, or undefined at the end. */
  private async nextPieces(signal: AbortSignal, goesOn: () => boolean): Promise<Iterable<Piece> | undefined> {
    while (goesOn()) {
      const merged = await this.nextRecords(signal);
      if (merged) return this.context.enrich(merged);
      if (this.hasSourceEnded && this.merge.isEmpty) break;
    }
    return undefined;
  }

  private async queuePieces(reading: ReadOptions): Promise<void> {
    const { source, chunkOf } = this.context;
    const { merge, changes } = this;
    const isPaused = (partition: string): boolean => merge.isFull(partition);
    let epoch = 0;
    try {
      for await (const piece of source.read({ ...reading, isPaused })) {
        const isSideBySide = 'topic' in piece.provenance;
        // A topic must not overtake the files that come before it, and each epoch has a history of its own.
        const followsOthers = isSideBySide || piece.epoch !== epoch;
        const mustWait = (): boolean => (followsOthers ? merge.has(SEQUENCE) : merge.isFull(SEQUENCE));
        epoch = piece.epoch;
        const chunk = await chunkOf(piece);
        while (mustWait() && !reading.signal.aborted) await changes.changed();
        merge.add(isSideBySide ? piece.partition : SEQUENCE, chunk);
        this.awaitedSince.delete(piece.partition);
        changes.notify();
      }
    } catch (error) {
      this.failure = { error };
    }
    this.hasSourceEnded = true;
    changes.notify();
  }

  /** Returns the next records, or waits a moment and returns undefined if none may go yet. */
  private async nextRecords(signal: AbortSignal): Promise<MergedRecords | undefined> {
    const { merge, changes } = this;
    const { source, pacer } = this.context;
    if (this.hasSourceEnded && merge.isEmpty) return undefined;
    const backlog = this.partitionsToWaitFor();
    if ([...backlog].some((partition) => !merge.has(partition))) {
      await within(RECHECK_MS, changes.changed());
      return undefined;
    }
    if (merge.isEmpty) {
      await Promise.all([changes.changed(), pacer?.withdraw()]);
      return undefined;
    }
    const maxTime = pacer && !merge.has(SEQUENCE) ? await pacer.limitFor(merge.nextTime(), signal) : Infinity;
    if (maxTime === undefined) return undefined;
    const merged = merge.take({
      minRecords: MIN_MERGED_RECORDS,
      maxRecords: source.isLive ? MAX_MERGED_RECORDS.live : MAX_MERGED_RECORDS.finite,
      maxTime,
      hasBacklog: (partition) => backlog.has(partition),
    });
    changes.notify();
    return merged;
  }

  private partitionsToWaitFor(): Set<string> {
    if (this.hasSourceEnded) return new Set();
    const now = performance.now();
    const partitions = this.context.source.partitionsWithBacklog?.() ?? [];
    for (const partition of this.awaitedSince.keys())
      if (!partitions.includes(partition)) this.awaitedSince.delete(partition);
    for (const partition of partitions)
      if (!this.merge.has(partition) && !this.awaitedSince.has(partition)) this.awaitedSince.set(partition, now);
    return new Set(partitions.filter((partition) => now - (this.awaitedSince.get(partition) ?? now) < STALL_MS));
  }
}
