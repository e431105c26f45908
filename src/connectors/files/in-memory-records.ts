import { copyBytes, grown } from '../../base/bytes.js';
import { usageError } from '../../base/errors.js';
import { Spans } from '../../records/formats/framing.js';
import type { Layout } from '../../records/spec.js';
import { locationOf, type Piece, type Provenance, type RecordLocation } from '../../records/stream/source.js';

/** The memory that a record needs besides its bytes, including the spare capacity of growing arrays. */
const INDEX_BYTES = 48;
const LINE_FEED = 10;

interface RecordChunk {
  bytes: Uint8Array;
  provenance: Provenance;
  /** An index into `layouts`. */
  layoutIndex: number;
}

/** Holds every record of some files in memory, so that they can be read by number in any order. */
export class InMemoryRecords {
  private readonly spans = new Spans();
  private readonly chunks: RecordChunk[] = [];
  private chunkOf = new Int32Array(1024);
  private readonly layouts: Layout[] = [];

  /** `extraBytes` is what the caller needs for each record. */
  static async load(pieces: AsyncIterable<Piece>, maxBytes: number, extraBytes: number): Promise<InMemoryRecords> {
    const records = new InMemoryRecords();
    let bytes = 0;
    for await (const piece of pieces) {
      if (piece.spans.count > 0) bytes += records.add(piece) + (INDEX_BYTES + extraBytes) * piece.spans.count;
      if (bytes <= maxBytes) continue;
      throw usageError(
        `training.partition holds the rows in memory, and the first ${records.count} take more than ${maxBytes} bytes. Raise training.maxPartitionBytes, or use the partition "stream", which takes files of any size.`,
      );
    }
    return records;
  }

  get count(): number {
    return this.spans.count;
  }

  locationOf(record: number): RecordLocation {
    const { offsets, places } = this.spans;
    return locationOf(this.chunks[this.chunkOf[record]].provenance, offsets[record], places[record]);
  }

  /**
   * A batch has one layout, so shuffling files with different layouts would otherwise produce batches of a row or two.
   */
  groupByLayout(records: Uint32Array): Uint32Array {
    if (this.layouts.length === 1) return records;
    return Uint32Array.from([...records].sort((a, b) => this.layoutIndexOf(a) - this.layoutIndexOf(b)));
  }

  /**
   * Copies records from the front of a list while they share a layout and fit in `buffer`, but always at least one. In
   * `spans`, offsets count from `firstOffset`, and each place is the record's number.
   */
  copy(records: Uint32Array, firstOffset: number, buffer: Uint8Array, spans: Spans): Pick<Piece, 'layout' | 'bytes'> {
    const { starts, ends } = this.spans;
    const layoutIndex = this.layoutIndexOf(records[0]);
    const needed = ends[records[0]] - starts[records[0]] + 1;
    const bytes = needed > buffer.length ? new Uint8Array(needed) : buffer;
    let used = 0;
    spans.count = 0;
    for (const record of records) {
      const end = used + ends[record] - starts[record];
      if (end >= bytes.length || this.layoutIndexOf(record) !== layoutIndex) break;
      copyBytes(this.chunks[this.chunkOf[record]].bytes.subarray(starts[record], ends[record]), bytes, used);
      bytes[end] = LINE_FEED;
      spans.add(used, end, firstOffset + spans.count, record);
      used = end + 1;
    }
    return { layout: this.layouts[layoutIndex], bytes };
  }

  private layoutIndexOf(record: number): number {
    return this.chunks[this.chunkOf[record]].layoutIndex;
  }

  private add({ layout, provenance, bytes, spans: { starts, ends, offsets, places, count } }: Piece): number {
    const text = JSON.stringify(layout);
    let layoutIndex = this.layouts.findIndex((other) => JSON.stringify(other) === text);
    if (layoutIndex < 0) {
      layoutIndex = this.layouts.length;
      this.layouts.push(layout);
    }
    const copy = new Uint8Array(bytes.subarray(starts[0], ends[count - 1]));
    if (this.chunkOf.length < this.count + count) this.chunkOf = grown(this.chunkOf, this.count + count);
    this.chunkOf.fill(this.chunks.length, this.count, this.count + count);
    this.chunks.push({ bytes: copy, provenance, layoutIndex });
    for (let row = 0; row < count; row++)
      this.spans.add(starts[row] - starts[0], ends[row] - starts[0], offsets[row], places[row]);
    return copy.length;
  }
}
