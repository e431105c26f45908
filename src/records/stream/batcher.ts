import { copyBytes } from '../../base/bytes.js';
import { within } from '../../base/waiting.js';
import type { AppliedRanges } from './applied-ranges.js';
import type { Batch } from './batch.js';
import type { Position } from './ranges.js';
import { type Piece, positionOf } from './source.js';

export const MAX_BATCH_BYTES = 8 << 20;
const LONGEST_GAP = 64;
const MAX_RANGES = 1000;
/** For each record: its offset, its place, its start and its end. */
const SPAN_BYTES = 24;

/** Decides the size of each batch. */
export interface BatchSizer {
  /** Returns the rows of the next batch, and the number of workers that may be busy while it is out. */
  next(): { rows: number; lanes: number };
  sent(records: number): void;
}

export function fixedBatchSize(rows: number, lanes: number): BatchSizer {
  return { next: () => ({ rows, lanes }), sent() {} };
}

export interface BatchingOptions {
  pace: BatchSizer;
  /** What the shards hold of the partitions being read. */
  holdings(): AppliedRanges;
  allocate(bytes: number): Uint8Array;
  maxBytes: number;
  /** Milliseconds after which a batch goes though it is not full; undefined for a source that never keeps us waiting. */
  linger: number | undefined;
  /** Once it is given, what is left of a source that is not live is not sent, so that a resumed run cuts the same batches. */
  signal: AbortSignal;
}

/** A batch that is being filled. */
interface Draft {
  batch: Batch;
  rows: number;
  holders: string;
  used: number;
  /** The bytes of its records alone, which do not depend on where the source's chunks ended. */
  recordBytes: number;
  openedAt: number;
}

/** A header's bytes would hide that the records are plain ASCII, which is read fastest. */
function blankGaps({ bytes, starts, ends, count }: Batch, first: number): void {
  for (let record = first + 1; record < count; record++)
    for (let at = ends[record - 1], stop = starts[record]; at < stop; at++) bytes[at] = 10;
}

/** The arrays share the bytes' memory, so that a batch leaves no garbage. */
function layOut({ buffer }: Uint8Array, rows: number): Pick<Batch, 'offsets' | 'places' | 'starts' | 'ends' | 'bytes'> {
  return {
    offsets: new Float64Array(buffer, 0, rows),
    places: new Float64Array(buffer, 8 * rows, rows),
    starts: new Int32Array(buffer, 16 * rows, rows),
    ends: new Int32Array(buffer, 20 * rows, rows),
    bytes: new Uint8Array(buffer, SPAN_BYTES * rows),
  };
}

/** Cuts pieces into batches. A batch joins only rows that the same shards lack, since a summed gradient cannot be split. */
class Batcher {
  draft: Draft | undefined;
  private bytesPerRow = 256;

  constructor(private readonly options: BatchingOptions) {}

  *add(piece: Piece): Iterable<Batch> {
    const { spans } = piece;
    const at = (record: number): Position =>
      record < spans.count ? positionOf(piece.provenance, spans.offsets[record], spans.places[record]) : piece.end;
    let record = 0;
    for (let start = piece.start; start < piece.end; ) {
      const { holders, until = piece.end } = this.options.holdings().stretchAt(piece.partition, start);
      const stretchEnd = until < piece.end ? until : piece.end;
      let last = spans.count;
      if (stretchEnd < piece.end) for (last = record; at(last) < stretchEnd; ) last++;
      if (!holders.includes('0')) {
        record = last;
        start = stretchEnd;
      }
      while (start < stretchEnd) {
        if (this.draft && !this.accepts(this.draft, piece, holders)) yield this.finish();
        const draft = this.draft ?? this.open(piece, holders);
        const end = this.fitting(draft, piece, record, last);
        const rangeEnd = end < last ? at(end) : stretchEnd;
        this.append(draft, piece, record, end, start, rangeEnd);
        record = end;
        start = rangeEnd;
        if (draft.batch.count === draft.rows || draft.recordBytes >= this.options.maxBytes) yield this.finish();
      }
    }
  }

  finish(): Batch {
    const { batch, used } = this.draft as Draft;
    this.draft = undefined;
    batch.bytes = batch.bytes.subarray(0, used);
    if (batch.count > 0) this.bytesPerRow = used / batch.count;
    this.options.pace.sent(batch.count);
    return batch;
  }

  private accepts({ batch, holders }: Draft, piece: Piece, pieceHolders: string): boolean {
    return (
      holders === pieceHolders &&
      batch.layout === piece.layout &&
      batch.epoch === piece.epoch &&
      batch.ranges.length < MAX_RANGES
    );
  }

  private open({ layout, epoch, labels }: Piece, holders: string): Draft {
    const { rows, lanes } = this.options.pace.next();
    const expected = Math.min(this.options.maxBytes, Math.ceil(rows * (this.bytesPerRow + LONGEST_GAP)));
    const batch: Batch = {
      layout,
      epoch,
      lanes,
      count: 0,
      ranges: [],
      isReplay: holders.includes('1'),
      ...layOut(this.options.allocate(SPAN_BYTES * rows + expected), rows),
      ...(labels && { labels: new Uint8Array(rows) }),
    };
    this.draft = { batch, rows, holders, used: 0, recordBytes: 0, openedAt: Date.now() };
    return this.draft;
  }

  /** Where the records that still fit end. */
  private fitting(draft: Draft, { spans }: Piece, first: number, last: number): number {
    const most = Math.min(last, first + draft.rows - draft.batch.count);
    let end = first;
    for (; end < most && draft.recordBytes < this.options.maxBytes; end++)
      draft.recordBytes += spans.ends[end] - spans.starts[end];
    return end;
  }

  private append(
    draft: Draft,
    { partition, provenance, bytes, spans, labels }: Piece,
    first: number,
    end: number,
    start: Position,
    rangeEnd: Position,
  ): void {
    const { batch } = draft;
    const previous = batch.ranges.at(-1);
    if (previous?.partition === partition && previous.end === start) previous.end = rangeEnd;
    else batch.ranges.push({ partition, provenance, start, end: rangeEnd, firstRecord: batch.count });
    const needed = draft.recordBytes + LONGEST_GAP * (batch.count + end - first);
    if (batch.bytes.length < needed) {
      const filled = batch.bytes.subarray(0, draft.used);
      batch.bytes = this.options.allocate(2 * needed);
      copyBytes(filled, batch.bytes, 0);
    }
    batch.offsets.set(spans.offsets.subarray(first, end), batch.count);
    batch.places.set(spans.places.subarray(first, end), batch.count);
    if (labels) batch.labels?.set(labels.subarray(first, end), batch.count);
    // Records with only a line end or a Kafka header between them are copied in one go.
    for (let record = first; record < end; ) {
      const from = spans.starts[record];
      const copied = batch.count;
      do {
        batch.starts[batch.count] = draft.used + spans.starts[record] - from;
        batch.ends[batch.count++] = draft.used + spans.ends[record++] - from;
      } while (record < end && spans.starts[record] - spans.ends[record - 1] <= LONGEST_GAP);
      copyBytes(bytes.subarray(from, spans.ends[record - 1]), batch.bytes, draft.used);
      draft.used += spans.ends[record - 1] - from;
      if ('topic' in provenance) blankGaps(batch, copied);
    }
  }
}

/** Minibatches by size and linger time. Rows that every shard holds are left out. */
export async function* minibatches(source: AsyncIterable<Piece>, options: BatchingOptions): AsyncIterable<Batch> {
  const { linger, signal } = options;
  const batcher = new Batcher(options);
  const pieces = source[Symbol.asyncIterator]();
  let pending: Promise<IteratorResult<Piece>> | undefined;
  try {
    for (;;) {
      pending ??= pieces.next();
      const due = linger !== undefined && batcher.draft ? batcher.draft.openedAt + linger - Date.now() : undefined;
      const result = await (due === undefined ? pending : within(Math.max(0, due), pending));
      if (!result) {
        yield { ...batcher.finish(), hasLingered: true };
        continue;
      }
      pending = undefined;
      if (result.done) break;
      yield* batcher.add(result.value);
    }
    if (batcher.draft && (linger !== undefined || !signal.aborted)) yield batcher.finish();
  } finally {
    await pieces.return?.();
  }
}
