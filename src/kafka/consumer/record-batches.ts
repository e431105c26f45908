import { Bytes } from '../../base/bytes.js';
import { failure, messageOf } from '../../base/errors.js';
import { decompress } from '../../records/formats/decompress.js';
import { Spans } from '../../records/formats/framing.js';
import { malformed, Rejection } from '../../records/rejection.js';
import type { HeaderIds } from '../../records/schemas/header-ids.js';
import type { FetchedPartition } from '../protocol/fetch.js';
import { VarintReader } from './varint-reader.js';

/** Byte positions in the header of a record batch, in Kafka's message format 2. */
export const LENGTH = 8;
export const MAGIC = 16;
/** The checksum covers all that follows it. */
export const CRC = 17;
export const ATTRIBUTES = 21;
export const LAST_OFFSET_DELTA = 23;
const FIRST_TIMESTAMP = 27;
const MAX_TIMESTAMP = 35;
const PRODUCER_ID = 43;
const RECORD_COUNT = 57;
export const RECORDS = 61;

const CODEC_BITS = 7;
const LOG_APPEND_TIME = 8;
const TRANSACTIONAL = 16;
const CONTROL = 32;

/** The values of the records before offset `end`, or a batch that could not be decoded. */
export type RecordValues = { end: number } & (
  | { bytes: Bytes; spans: Spans }
  | { damage: Rejection; offset: number; batch: Buffer }
);

/** If these maps are given, they receive each record's key and timestamp, by offset. */
interface DecodeOptions {
  keys?: Map<number, Buffer>;
  times?: Map<number, number>;
  /** Prepends a schema id that is in a record's header to that record's value. */
  headerIds?: HeaderIds;
}

interface BatchHeader {
  /** The batch's bytes run from `at` up to `stop`. */
  at: number;
  stop: number;
  /** The batch's offsets run from `base` up to `end`. */
  base: number;
  end: number;
  /** The base of the records' timestamp deltas, or the log append time of them all. It is negative if they have none. */
  time: number;
  isAppendTime: boolean;
}

/** Reads a 64-bit integer without the cost of a BigInt. */
const int64At = (batches: Buffer, at: number): number =>
  batches.readInt32BE(at) * 2 ** 32 + batches.readUInt32BE(at + 4);

/** The base offset is read as unsigned, so that damage to its top bit makes it too large rather than negative. */
export const baseOffsetAt = (batches: Buffer, at: number): number =>
  batches.readUInt32BE(at) * 2 ** 32 + batches.readUInt32BE(at + 4);

export const oldFormatError = (place: string): Error =>
  failure(`${place} holds records in a format from before Kafka 0.11. Copy them to a new topic.`);

function* wholeBatches({ topic, partition, batches, corrupt }: FetchedPartition): Iterable<BatchHeader> {
  const place = `topic ${topic}, partition ${partition}`;
  for (let at = 0; at + MAGIC < batches.length; ) {
    if (batches[at + MAGIC] < 2) throw oldFormatError(place);
    const stop = at + 12 + batches.readInt32BE(at + LENGTH);
    if (stop > batches.length) return;
    const base = baseOffsetAt(batches, at);
    const offsets = stop < at + RECORDS ? 0 : batches.readInt32BE(at + LAST_OFFSET_DELTA) + 1;
    const end = corrupt?.get(at) ?? base + offsets;
    // With a damaged header, neither the start of the next batch nor the offsets to skip are known.
    if (batches[at + MAGIC] > 2 || end <= base || !Number.isSafeInteger(end))
      throw failure(
        `${place} holds a damaged record batch. Repair the broker's log, or skip the batch with "freshet seek".`,
      );
    const isAppendTime = (batches.readInt16BE(at + ATTRIBUTES) & LOG_APPEND_TIME) !== 0;
    const time = int64At(batches, at + (isAppendTime ? MAX_TIMESTAMP : FIRST_TIMESTAMP));
    yield { at, stop, base, end, time, isAppendTime };
    at = stop;
  }
}

/** Returns the offset to fetch next. A batch's header covers its whole range, even after compaction has emptied it. */
export function offsetAfter(fetched: FetchedPartition, from: number): number {
  let next = from;
  for (const { end } of wholeBatches(fetched)) next = Math.max(next, end);
  return next;
}

/** Yields each batch's base offset and latest timestamp. */
export function* batchTimes(fetched: FetchedPartition): Iterable<{ offset: number; time: number }> {
  const { batches, corrupt } = fetched;
  for (const { at, base } of wholeBatches(fetched))
    if (!corrupt?.has(at)) yield { offset: base, time: int64At(batches, at + MAX_TIMESTAMP) };
}

/** Adds the values of a batch's records from offset `from` on. Tombstones have none. */
function addValues(
  data: Buffer,
  batch: BatchHeader,
  count: number,
  from: number,
  spans: Spans,
  options: DecodeOptions,
): void {
  const { keys, times, headerIds } = options;
  const { stop, base } = batch;
  const reader = new VarintReader(data, batch.at, stop);
  for (let record = 0, minOffset = base; record < count; record++) {
    const end = reader.next() + reader.at;
    reader.at++; // Attributes.
    const timestampDelta = reader.next();
    const offset = base + reader.next();
    if (times && batch.time >= 0) times.set(offset, batch.time + (batch.isAppendTime ? 0 : timestampDelta));
    const keyLength = reader.next();
    if (keys && keyLength >= 0) keys.set(offset, Buffer.from(data.subarray(reader.at, reader.at + keyLength)));
    reader.at += Math.max(0, keyLength);
    const length = reader.next();
    const { at } = reader;
    if (end > stop || at + length > end || end < at) throw new Error('a record runs past its batch');
    if (offset < minOffset || offset >= batch.end) throw new Error('its offsets are out of order');
    if (length >= 0 && offset >= from) {
      // Without headers, only their count of one byte follows the value.
      if (headerIds && at + length + 1 < end) headerIds.note(spans.count, data, at + length, end);
      spans.add(at, at + length, offset, 0);
    }
    reader.at = end;
    minOffset = offset + 1;
  }
  if (reader.at !== stop) throw new Error('it holds more than its header says');
}

/** Tracks which producers are inside an aborted transaction, as the Java consumer does. */
class AbortedTransactions {
  private readonly ahead: FetchedPartition['aborted'];
  private readonly producers = new Set<string>();

  constructor(aborted: FetchedPartition['aborted']) {
    this.ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  }

  /** Whether a batch is a transaction marker or part of an aborted transaction. */
  hides(batches: Buffer, at: number, end: number): boolean {
    const attributes = batches.readInt16BE(at + ATTRIBUTES);
    if ((attributes & (TRANSACTIONAL | CONTROL)) === 0) return false;
    while ((this.ahead.at(-1)?.firstOffset ?? end) < end) this.producers.add(this.ahead.pop()?.producerId as string);
    const producer = String(batches.readBigInt64BE(at + PRODUCER_ID));
    // A producer has one transaction open at a time, so its next marker ends the aborted one.
    if (attributes & CONTROL) this.producers.delete(producer);
    return (attributes & CONTROL) !== 0 || this.producers.has(producer);
  }
}

/**
 * Yields the record values of one partition's fetch. Batches are decompressed one at a time, and each result is valid
 * only until the next is requested. Each `end` also covers transaction markers, aborted records and compaction gaps.
 */
export function* valuesOf(
  fetched: FetchedPartition,
  from: number,
  limit: number,
  spans = new Spans(),
  options: DecodeOptions = {},
): Iterable<RecordValues> {
  const { batches } = fetched;
  const plain = new Bytes(batches);
  const aborted = new AbortedTransactions(fetched.aborted);
  let yielded = from;
  let covered = from;
  spans.count = 0;
  function* flush(bytes: Bytes): Iterable<RecordValues> {
    const values = options.headerIds?.prepend(bytes, spans) ?? bytes;
    if (covered > yielded) yield { bytes: values, spans, end: covered };
    yielded = covered;
    options.keys?.clear();
    options.times?.clear();
    spans.count = 0;
  }
  for (const batch of wholeBatches(fetched)) {
    const { at, stop, base, end } = batch;
    if (fetched.corrupt?.has(at) && end > covered) {
      // If the corrupt batch was an abort marker, its producer's later records must not be hidden.
      aborted.hides(batches, at, end);
      yield* flush(plain);
      const damage = malformed(
        `offsets ${covered} to ${end - 1} are skipped: their batch fails its CRC-32C in every fetch; check the broker's disk`,
      );
      yield { damage, offset: base, batch: batches.subarray(at, stop), end };
      yielded = end;
      covered = end;
      continue;
    }
    const count = batches.readInt32BE(at + RECORD_COUNT);
    const isSkipped = aborted.hides(batches, at, end) || end <= covered || count === 0;
    const codec = isSkipped ? 0 : batches.readInt16BE(at + ATTRIBUTES) & CODEC_BITS;
    if (codec !== 0) yield* flush(plain);
    const kept = spans.count;
    let unpacked: Buffer | undefined;
    try {
      unpacked = codec === 0 ? undefined : decompress(codec, batches.subarray(at + RECORDS, stop), limit);
      if (unpacked) addValues(unpacked, { ...batch, at: 0, stop: unpacked.length }, count, covered, spans, options);
      else if (!isSkipped) addValues(batches, { ...batch, at: at + RECORDS }, count, covered, spans, options);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'MODULE_NOT_FOUND' || /native binding/.test(messageOf(error))) {
        throw failure(
          `A codec for this topic has no build for this platform: ${messageOf(error)}. Install with optional dependencies.`,
          error,
        );
      }
      spans.count = kept;
      yield* flush(plain);
      const damage =
        error instanceof Rejection
          ? error
          : malformed(`a record batch cannot be unpacked: ${messageOf(error)}; check its producer`);
      damage.message = `all ${count} records up to offset ${end - 1} are skipped: ${damage.message}`;
      yield { damage, offset: base, batch: batches.subarray(at, stop), end };
      yielded = end;
    }
    covered = Math.max(covered, end);
    if (unpacked) yield* flush(new Bytes(unpacked));
  }
  yield* flush(plain);
}
