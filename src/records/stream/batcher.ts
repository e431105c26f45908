import { copyBytes } from '../../base/bytes.js';
import { within } from '../../base/waiting.js';
import { copyEarlyLabels, createEarlyLabels } from '../early-labels.js';
import type { AppliedRanges } from './applied-ranges.js';
import type { Batch } from './batch.js';
import type { Position } from './ranges.js';
import { type Piece, positionOf } from './source.js';

export const MAX_BATCH_BYTES = 8 << 20;
/** Records with at most this many bytes between them are copied in one call, together with the gap. */
const MAX_GAP_BYTES = 64;
const MAX_RANGES = 1000;
/** The bytes that each record needs for its offset, place, start and end. */
const SPAN_BYTES = 24;

/** Decides the size of each batch. */
export interface BatchSizer {
  /** Returns the number of rows in the next batch, and how many workers may be busy while it is in flight. */
  next(): { rows: number; maxWorkers: number };
  sent(records: number): void;
}

export function fixedBatchSize(rows: number, maxWorkers: number): BatchSizer {
  return { next: () => ({ rows, maxWorkers }), sent() {} };
}

export interface BatchingOptions {
  sizer: BatchSizer;
  /** Returns the rows that the shards have already applied. */
  appliedRanges(): AppliedRanges;
  allocate(bytes: number): Uint8Array;
  maxBytes: number;
  /** Milliseconds after which a partial batch is sent. It is undefined for a source that is not live. */
  linger: number | undefined;
  /**
   * After it aborts, a source that is not live sends no final partial batch, so that a resumed run forms the same
   * batches.
   */
  signal: AbortSignal;
}

/** A batch that is being filled. */
interface OpenBatch {
  batch: Batch;
  rows: number;
  holders: string;
  used: number;
  /** The size of the records without the gaps between them. Unlike `used`, it does not depend on the source's chunking. */
  recordBytes: number;
  openedAt: number;
}

/** Overwrites the Kafka headers between records with line feeds. Their binary bytes would disable the ASCII fast path. */
function blankGaps({ bytes, starts, ends, count }: Batch, first: number): void {
  for (let record = first + 1; record < count; record++)
    for (let at = ends[record - 1], stop = starts[record]; at < stop; at++) bytes[at] = 10;
}

/** Places a batch's arrays in the same buffer as its bytes, so that a batch creates little garbage. */
function layOut({ buffer }: Uint8Array, rows: number): Pick<Batch, 'offsets' | 'places' | 'starts' | 'ends' | 'bytes'> {
  return {
    offsets: new Float64Array(buffer, 0, rows),
    places: new Float64Array(buffer, 8 * rows, rows),
    starts: new Int32Array(buffer, 16 * rows, rows),
    ends: new Int32Array(buffer, 20 * rows, rows),
    bytes: new Uint8Array(buffer, SPAN_BYTES * rows),
  };
}

/**
 * Copies pieces into batches. During replay, rows share a batch only if the same shards are missing them, because a
 * shard cannot apply part of a summed gradient.
 */
class Batcher {
  current: OpenBatch | undefined;
  private bytesPerRow = 256;

  constructor(private readonly options: BatchingOptions) {}

  *add(piece: Piece): Iterable<Batch> {
    const { spans } = piece;
    const positionAt = (record: number): Position =>
      record < spans.count ? positionOf(piece.provenance, spans.offsets[record], spans.places[record]) : piece.end;
    let record = 0;
    for (let start = piece.start; start < piece.end; ) {
      const { holders, until = piece.end } = this.options.appliedRanges().segmentAt(piece.partition, start);
      const segmentEnd = until < piece.end ? until : piece.end;
      let last = spans.count;
      if (segmentEnd < piece.end) {
        last = record;
        while (positionAt(last) < segmentEnd) last++;
      }
      const isAppliedEverywhere = !holders.includes('0');
      if (isAppliedEverywhere) {
        record = last;
        start = segmentEnd;
      }
      while (start < segmentEnd) {
        if (this.current && !this.accepts(this.current, piece, holders)) yield this.finish();
        const current = this.current ?? this.open(piece, holders);
        const end = this.reserveRecords(current, piece, record, last);
        const rangeEnd = end < last ? positionAt(end) : segmentEnd;
        this.append(current, piece, record, end, start, rangeEnd);
        record = end;
        start = rangeEnd;
        if (current.batch.count === current.rows || current.recordBytes >= this.options.maxBytes) yield this.finish();
      }
    }
  }

  finish(): Batch {
    const { batch, used } = this.current as OpenBatch;
    this.current = undefined;
    batch.bytes = batch.bytes.subarray(0, used);
    if (batch.count > 0) this.bytesPerRow = used / batch.count;
    this.options.sizer.sent(batch.count);
    return batch;
  }

  private accepts({ batch, holders }: OpenBatch, piece: Piece, pieceHolders: string): boolean {
    return (
      holders === pieceHolders &&
      batch.layout === piece.layout &&
      batch.epoch === piece.epoch &&
      batch.ranges.length < MAX_RANGES
    );
  }

  private open({ layout, epoch, labels, labelValues }: Piece, holders: string): OpenBatch {
    const { rows, maxWorkers } = this.options.sizer.next();
    const expected = Math.min(this.options.maxBytes, Math.ceil(rows * (this.bytesPerRow + MAX_GAP_BYTES)));
    const batch: Batch = {
      layout,
      epoch,
      maxWorkers,
      count: 0,
      ranges: [],
      isReplay: holders.includes('1'),
      ...layOut(this.options.allocate(SPAN_BYTES * rows + expected), rows),
      ...(labels && { labels: new Uint8Array(rows) }),
      ...(labelValues && { labelValues: new Float64Array(rows) }),
    };
    this.current = { batch, rows, holders, used: 0, recordBytes: 0, openedAt: Date.now() };
    return this.current;
  }

  /** Counts as many records as fit into the batch's size, and returns the index after the last of them. */
  private reserveRecords(current: OpenBatch, { spans }: Piece, first: number, last: number): number {
    const maxEnd = Math.min(last, first + current.rows - current.batch.count);
    let end = first;
    for (; end < maxEnd && current.recordBytes < this.options.maxBytes; end++)
      current.recordBytes += spans.ends[end] - spans.starts[end];
    return end;
  }

  private append(
    current: OpenBatch,
    { partition, provenance, bytes, spans, labels, labelValues, early }: Piece,
    first: number,
    end: number,
    start: Position,
    rangeEnd: Position,
  ): void {
    const { batch } = current;
    const previous = batch.ranges.at(-1);
    if (previous?.partition === partition && previous.end === start) previous.end = rangeEnd;
    else batch.ranges.push({ partition, provenance, start, end: rangeEnd, firstRecord: batch.count });
    const needed = current.recordBytes + MAX_GAP_BYTES * (batch.count + end - first);
    if (batch.bytes.length < needed) {
      const filled = batch.bytes.subarray(0, current.used);
      batch.bytes = this.options.allocate(2 * needed);
      copyBytes(filled, batch.bytes, 0);
    }
    batch.offsets.set(spans.offsets.subarray(first, end), batch.count);
    batch.places.set(spans.places.subarray(first, end), batch.count);
    if (labels) batch.labels?.set(labels.subarray(first, end), batch.count);
    if (labelValues) batch.labelValues?.set(labelValues.subarray(first, end), batch.count);
    if (early) {
      batch.early ??= createEarlyLabels(early.seed, current.rows);
      copyEarlyLabels(early, first, end, batch.early, batch.count);
    }
    // Records separated only by a line end or a Kafka header are copied in one call.
    for (let record = first; record < end; ) {
      const from = spans.starts[record];
      const copied = batch.count;
      do {
        batch.starts[batch.count] = current.used + spans.starts[record] - from;
        batch.ends[batch.count] = current.used + spans.ends[record] - from;
        batch.count++;
        record++;
      } while (record < end && spans.starts[record] - spans.ends[record - 1] <= MAX_GAP_BYTES);
      copyBytes(bytes.subarray(from, spans.ends[record - 1]), batch.bytes, current.used);
      current.used += spans.ends[record - 1] - from;
      if ('topic' in provenance) blankGaps(batch, copied);
    }
  }
}

/** Groups pieces into minibatches by size and linger time. Rows that every shard has applied are left out. */
export async function* minibatches(source: AsyncIterable<Piece>, options: BatchingOptions): AsyncIterable<Batch> {
  const { linger, signal } = options;
  const batcher = new Batcher(options);
  const pieces = source[Symbol.asyncIterator]();
  let pending: Promise<IteratorResult<Piece>> | undefined;
  try {
    for (;;) {
      pending ??= pieces.next();
      const due = linger !== undefined && batcher.current ? batcher.current.openedAt + linger - Date.now() : undefined;
      const result = await (due === undefined ? pending : within(Math.max(0, due), pending));
      if (!result) {
        yield { ...batcher.finish(), hasLingered: true };
        continue;
      }
      pending = undefined;
      if (result.done) break;
      yield* batcher.add(result.value);
    }
    if (batcher.current && (linger !== undefined || !signal.aborted)) yield batcher.finish();
  } finally {
    await pieces.return?.();
  }
}
