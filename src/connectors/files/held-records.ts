import { copyBytes, grown } from '../../base/bytes.js';
import { usageError } from '../../base/errors.js';
import { Spans } from '../../records/formats/framing.js';
import type { Layout } from '../../records/spec.js';
import { locationOf, type Piece, type Provenance, type RecordLocation } from '../../records/stream/source.js';

/** What a record takes besides its bytes, with the slack of arrays that double. */
const INDEX_BYTES = 48;
const LINE_FEED = 10;

interface Chunk {
  bytes: Uint8Array;
  provenance: Provenance;
  /** The index of its layout among the distinct ones. */
  kind: number;
}

/** Every record of some files, in memory and by number, so that they can be read in any order. */
export class HeldRecords {
  private readonly spans = new Spans();
  private readonly chunks: Chunk[] = [];
  private chunkOf = new Int32Array(1024);
  private readonly layouts: Layout[] = [];

  /** `extraBytes` is what the caller needs for each record. */
  static async load(pieces: AsyncIterable<Piece>, maxBytes: number, extraBytes: number): Promise<HeldRecords> {
    const held = new HeldRecords();
    let bytes = 0;
    for await (const piece of pieces) {
      if (piece.spans.count > 0) bytes += held.add(piece) + (INDEX_BYTES + extraBytes) * piece.spans.count;
      if (bytes <= maxBytes) continue;
      throw usageError(
        `training.partition holds the rows in memory, and the first ${held.count} take more than ${maxBytes} bytes. Raise training.maxPartitionBytes, or use the partition "stream", which takes files of any size.`,
      );
    }
    return held;
  }

  get count(): number {
    return this.spans.count;
  }

  whereIs(record: number): RecordLocation {
    const { offsets, places } = this.spans;
    return locationOf(this.chunks[this.chunkOf[record]].provenance, offsets[record], places[record]);
  }

  /** A batch has one layout, so a shuffle of files that differ in theirs would cut batches of a row or two. */
  groupByLayout(records: Uint32Array): Uint32Array {
    if (this.layouts.length === 1) return records;
    return Uint32Array.from([...records].sort((a, b) => this.kindOf(a) - this.kindOf(b)));
  }

  /**
   * Copies records from the start of a list, as many as have one layout and fit in `room`, and at least one. Their offsets
   * count from `firstOffset`, and their places are their numbers.
   */
  copy(records: Uint32Array, firstOffset: number, room: Uint8Array, spans: Spans): Pick<Piece, 'layout' | 'bytes'> {
    const { starts, ends } = this.spans;
    const kind = this.kindOf(records[0]);
    const needed = ends[records[0]] - starts[records[0]] + 1;
    const bytes = needed > room.length ? new Uint8Array(needed) : room;
    let used = 0;
    spans.count = 0;
    for (const record of records) {
      const end = used + ends[record] - starts[record];
      if (end >= bytes.length || this.kindOf(record) !== kind) break;
      copyBytes(this.chunks[this.chunkOf[record]].bytes.subarray(starts[record], ends[record]), bytes, used);
      bytes[end] = LINE_FEED;
      spans.add(used, end, firstOffset + spans.count, record);
      used = end + 1;
    }
    return { layout: this.layouts[kind], bytes };
  }

  private kindOf(record: number): number {
    return this.chunks[this.chunkOf[record]].kind;
  }

  private add({ layout, provenance, bytes, spans: { starts, ends, offsets, places, count } }: Piece): number {
    const text = JSON.stringify(layout);
    const known = this.layouts.findIndex((other) => JSON.stringify(other) === text);
    const kind = known >= 0 ? known : this.layouts.push(layout) - 1;
    const copy = new Uint8Array(bytes.subarray(starts[0], ends[count - 1]));
    if (this.chunkOf.length < this.count + count) this.chunkOf = grown(this.chunkOf, this.count + count);
    this.chunkOf.fill(this.chunks.length, this.count, this.count + count);
    this.chunks.push({ bytes: copy, provenance, kind });
    for (let at = 0; at < count; at++)
      this.spans.add(starts[at] - starts[0], ends[at] - starts[0], offsets[at], places[at]);
    return copy.length;
  }
}
