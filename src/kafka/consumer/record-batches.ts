import { Bytes } from '../../base/bytes.js';
import { failure, messageOf } from '../../base/errors.js';
import { decompress } from '../../records/formats/decompress.js';
import { Spans } from '../../records/formats/framing.js';
import { malformed, Rejection } from '../../records/rejection.js';
import type { HeaderIds } from '../../records/schemas/header-ids.js';
import type { FetchedPartition } from '../protocol/fetch.js';

/** Places in the header of a record batch, in Kafka's message format 2. */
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

/** That of the tenth byte, which is the last of a 64-bit number. */
const MAX_VARINT_SCALE = 128 ** 9;

const CODEC_BITS = 7;
const LOG_APPEND_TIME = 8;
const TRANSACTIONAL = 16;
const CONTROL = 32;

/** The values of the records before offset `end`, or a batch that could not be opened. */
export type Values = { end: number } & (
  | { bytes: Bytes; spans: Spans }
  | { damage: Rejection; offset: number; batch: Buffer }
);

/** Records' keys and timestamps by offset, for a reader that wants them. */
interface Extras {
  keys?: Map<number, Buffer>;
  times?: Map<number, number>;
  /** Puts each schema id that is in a header before its value. */
  headerIds?: HeaderIds;
}

interface Batch {
  /** Its bytes. */
  at: number;
  stop: number;
  /** Its offsets. */
  base: number;
  end: number;
  /** Its records' times count from this, unless the broker has given it to all of them. Negative if they have none. */
  time: number;
  isAppendTime: boolean;
}

const timeAt = (batches: Buffer, at: number): number =>
  batches.readInt32BE(at) * 2 ** 32 + batches.readUInt32BE(at + 4);

function* wholeBatches({ topic, partition, batches, corrupt }: FetchedPartition): Iterable<Batch> {
  const place = `topic ${topic}, partition ${partition}`;
  for (let at = 0; at + MAGIC < batches.length; ) {
    if (batches[at + MAGIC] < 2)
      throw failure(`${place} holds records in a format from before Kafka 0.11. Copy them to a new topic.`);
    const stop = at + 12 + batches.readInt32BE(at + LENGTH);
    if (stop > batches.length) return;
    const base = batches.readUInt32BE(at) * 2 ** 32 + batches.readUInt32BE(at + 4);
    const offsets = stop < at + RECORDS ? 0 : batches.readInt32BE(at + LAST_OFFSET_DELTA) + 1;
    const end = corrupt?.get(at) ?? base + offsets;
    // Without a sound header, there is no telling where the next batch starts or which offsets would be skipped.
    if (batches[at + MAGIC] > 2 || end <= base || !Number.isSafeInteger(end))
      throw failure(`${place} holds a damaged record batch. Repair the broker's log, or pass it with "freshet seek".`);
    const isAppendTime = (batches.readInt16BE(at + ATTRIBUTES) & LOG_APPEND_TIME) !== 0;
    const time = timeAt(batches, at + (isAppendTime ? MAX_TIMESTAMP : FIRST_TIMESTAMP));
    yield { at, stop, base, end, time, isAppendTime };
    at = stop;
  }
}

/** The offset to fetch next. A batch's header covers its whole range, even where compaction has emptied it. */
export function offsetAfter(fetched: FetchedPartition, from: number): number {
  let next = from;
  for (const { end } of wholeBatches(fetched)) next = Math.max(next, end);
  return next;
}

/** Each batch's first offset, and the newest timestamp in it. */
export function* batchTimes(fetched: FetchedPartition): Iterable<{ offset: number; time: number }> {
  const { batches, corrupt } = fetched;
  for (const { at, base } of wholeBatches(fetched))
    if (!corrupt?.has(at)) yield { offset: base, time: timeAt(batches, at + MAX_TIMESTAMP) };
}

/** Adds the values of a batch's records from offset `from` on. Tombstones have none. */
function addValues(data: Buffer, batch: Batch, count: number, from: number, spans: Spans, extras: Extras): void {
  const { keys, times, headerIds } = extras;
  const { stop, base } = batch;
  let { at } = batch;
  const varint = (): number => {
    // Nearly all have one or two bytes.
    if (at + 1 < stop && (data[at] & data[at + 1]) < 128) {
      const first = data[at++];
      const zigzag = first < 128 ? first : (first & 127) | (data[at++] << 7);
      return (zigzag >> 1) ^ (0 - (zigzag & 1));
    }
    let value = 0;
    for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
      if (at >= stop || scale > MAX_VARINT_SCALE) throw new Error('a record runs past its batch');
      byte = data[at++];
      value += (byte & 127) * scale;
    }
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  };
  for (let record = 0, least = base; record < count; record++) {
    const end = varint() + at;
    at++; // Attributes.
    const delay = varint();
    const offset = base + varint();
    if (times && batch.time >= 0) times.set(offset, batch.time + (batch.isAppendTime ? 0 : delay));
    const keyLength = varint();
    if (keys && keyLength >= 0) keys.set(offset, Buffer.from(data.subarray(at, at + keyLength)));
    at += Math.max(0, keyLength);
    const length = varint();
    if (end > stop || at + length > end || end < at) throw new Error('a record runs past its batch');
    if (offset < least || offset >= batch.end) throw new Error('its offsets are out of order');
    if (length >= 0 && offset >= from) {
      // Without headers, only their count of one byte follows the value.
      if (headerIds && at + length + 1 < end) headerIds.note(spans.count, data, at + length, end);
      spans.add(at, at + length, offset, 0);
    }
    at = end;
    least = offset + 1;
  }
  if (at !== stop) throw new Error('it holds more than its header says');
}

/** Follows which producers are inside an aborted transaction, as the Java consumer does. */
class Aborts {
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
 * The values in a partition's share of a fetch. Only one batch is unpacked at a time, and each result is valid until the
 * next is asked for. Their ends cover markers, aborted records and compacted gaps too.
 */
export function* valuesOf(
  fetched: FetchedPartition,
  from: number,
  limit: number,
  spans = new Spans(),
  extras: Extras = {},
): Iterable<Values> {
  const { batches } = fetched;
  const plain = new Bytes(batches);
  const aborts = new Aborts(fetched.aborted);
  let yielded = from;
  let covered = from;
  spans.count = 0;
  function* flush(bytes: Bytes): Iterable<Values> {
    const values = extras.headerIds?.prepend(bytes, spans) ?? bytes;
    if (covered > yielded) yield { bytes: values, spans, end: covered };
    yielded = covered;
    extras.keys?.clear();
    extras.times?.clear();
    spans.count = 0;
  }
  for (const batch of wholeBatches(fetched)) {
    const { at, stop, base, end } = batch;
    if (fetched.corrupt?.has(at) && end > covered) {
      // If it was the marker that ends an aborted transaction, its producer's later records must not be hidden.
      aborts.hides(batches, at, end);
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
    const isSkipped = aborts.hides(batches, at, end) || end <= covered || count === 0;
    const codec = isSkipped ? 0 : batches.readInt16BE(at + ATTRIBUTES) & CODEC_BITS;
    if (codec !== 0) yield* flush(plain);
    const kept = spans.count;
    let unpacked: Buffer | undefined;
    try {
      unpacked = codec === 0 ? undefined : decompress(codec, batches.subarray(at + RECORDS, stop), limit);
      if (unpacked) addValues(unpacked, { ...batch, at: 0, stop: unpacked.length }, count, covered, spans, extras);
      else if (!isSkipped) addValues(batches, { ...batch, at: at + RECORDS }, count, covered, spans, extras);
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
