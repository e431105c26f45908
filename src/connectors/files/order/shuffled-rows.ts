import { Buckets } from '../../../base/buckets.js';
import { Bytes } from '../../../base/bytes.js';
import { Spans } from '../../../records/formats/framing.js';
import type { Layout } from '../../../records/spec.js';
import { END_OF_PARTITION, position } from '../../../records/stream/ranges.js';
import { locationOf, type Piece, type Provenance, type RecordLocation } from '../../../records/stream/source.js';
import { shuffled } from '../shares.js';
import { keyOfRow } from './random-rows.js';

/** Checkpoints identify rows by their index in the shuffle, so this must never change. */
const BUCKETS = 1024;
/** A further bucket holds each row's location, in the order of the input. */
const LOCATIONS = BUCKETS;
/** A location is an offset and a line as doubles, and the index of a file. */
const LOCATION_BYTES = 20;
/** A row follows its number as a double, its length, and the index of its layout. */
const HEADER_BYTES = 16;
const LINE_FEED = 10;
const PURPOSE = { subject: 'shuffled rows', remedy: 'Check its free space, or name another folder in TMPDIR' };

type Rows = Pick<Piece, 'layout' | 'bytes' | 'spans' | 'start' | 'end'>;

/**
 * Shuffles any number of rows. Each row goes to a random bucket on disk, and one bucket at a time is shuffled in memory.
 * The order depends only on the number of rows, the seed and the epoch.
 */
export class ShuffledRows {
  count = 0;
  private readonly buckets: Buckets;
  private readonly counts = new Float64Array(BUCKETS);
  private readonly layouts: Layout[] = [];
  private readonly provenances: Provenance[] = [];

  constructor(
    folder: string,
    private readonly seed: number,
  ) {
    this.buckets = new Buckets(folder, PURPOSE);
  }

  async add({ layout, provenance, bytes, spans }: Piece): Promise<void> {
    const { data } = new Bytes(bytes);
    const file = this.indexOf(this.provenances, provenance);
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt32LE(this.indexOf(this.layouts, layout), 12);
    const locations = Buffer.allocUnsafe(spans.count * LOCATION_BYTES);
    for (let index = 0; index < spans.count; index++) {
      const bucket = keyOfRow(this.count, this.seed) % BUCKETS;
      header.writeDoubleLE(this.count, 0);
      header.writeUInt32LE(spans.ends[index] - spans.starts[index], 8);
      this.buckets.append(bucket, header);
      this.buckets.append(bucket, data, spans.starts[index], spans.ends[index]);
      locations.writeDoubleLE(spans.offsets[index], index * LOCATION_BYTES);
      locations.writeDoubleLE(spans.places[index], index * LOCATION_BYTES + 8);
      locations.writeUInt32LE(file, index * LOCATION_BYTES + 16);
      this.counts[bucket]++;
      this.count++;
    }
    this.buckets.append(LOCATIONS, locations);
    await this.buckets.flush();
  }

  /**
   * Yields an epoch's rows, leaving out the buckets that end before row `from`. In the spans, an offset is a row's index
   * in the shuffle, and a place is its number in the input.
   */
  async *read(epoch: number, from: number): AsyncIterable<Rows> {
    const spans = new Spans();
    let first = 0;
    for (const bucket of shuffled(BUCKETS, this.seed, epoch, BUCKETS)) {
      const count = this.counts[bucket];
      if (count > 0 && first + count > from) {
        const order = shuffled(count, this.seed, epoch, bucket);
        yield* this.rowsOf(await this.buckets.read(bucket), order, first, spans);
      }
      first += count;
    }
    spans.count = 0;
    const layout = this.layouts[0];
    yield { layout, bytes: new Uint8Array(0), spans, start: position(first), end: END_OF_PARTITION };
  }

  async locationOf(row: number): Promise<RecordLocation> {
    const location = await this.buckets.read(LOCATIONS, row * LOCATION_BYTES, (row + 1) * LOCATION_BYTES);
    return locationOf(this.provenances[location.readUInt32LE(16)], location.readDoubleLE(0), location.readDoubleLE(8));
  }

  close(): Promise<void> {
    return this.buckets.close();
  }

  /** A piece has one layout, so it ends where the next row has another. */
  private *rowsOf(stored: Buffer, order: Uint32Array, first: number, spans: Spans): Iterable<Rows> {
    const headers = new Float64Array(order.length);
    for (let row = 1; row < order.length; row++)
      headers[row] = headers[row - 1] + HEADER_BYTES + stored.readUInt32LE(headers[row - 1] + 8);
    const layoutAt = (index: number): Layout => this.layouts[stored.readUInt32LE(headers[order[index]] + 12)];
    const bytes = Buffer.allocUnsafe(stored.length);
    for (let index = 0; index < order.length; ) {
      const layout = layoutAt(index);
      const start = position(first + index);
      let used = 0;
      for (spans.count = 0; index < order.length && layoutAt(index) === layout; index++) {
        const header = headers[order[index]];
        const row = header + HEADER_BYTES;
        const end = used + stored.copy(bytes, used, row, row + stored.readUInt32LE(header + 8));
        bytes[end] = LINE_FEED;
        spans.add(used, end, first + index, stored.readDoubleLE(header));
        used = end + 1;
      }
      yield { layout, bytes: bytes.subarray(0, used), spans, start, end: position(first + index) };
    }
  }

  /** Adds a copy of a new item. Rows share a batch only if their layout is one object, so no other rows will join these. */
  private indexOf<Item extends object>(items: Item[], item: Item): number {
    const text = JSON.stringify(item);
    const index = items.findLastIndex((other) => JSON.stringify(other) === text);
    return index >= 0 ? index : items.push({ ...item }) - 1;
  }
}
