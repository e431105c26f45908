import { SEGMENTS } from '../../../../learning/key-layout.js';
import type { Origin } from '../store.js';
import type { SegmentRange } from './segments.js';

/** Each takes 4 kB. Beyond this, the partition that was read longest ago is forgotten. */
export const MAX_WATERMARKS = 8192;

export interface SavedWatermark {
  reader: string;
  partition: string;
  identity: string;
  offset: number;
  row: number;
}

/**
 * For each segment, the first position of one partition that one reader has not added yet. The segments differ only
 * after a restart or a reshard, since they were saved at different moments.
 */
export class Watermark {
  readonly offsets = new Float64Array(SEGMENTS);
  readonly rows = new Float64Array(SEGMENTS);

  constructor(
    readonly reader: string,
    readonly partition: string,
    readonly identity: string,
  ) {}

  hasPassed(segment: number, offset: number, row: number): boolean {
    return offset < this.offsets[segment] || (offset === this.offsets[segment] && row < this.rows[segment]);
  }

  /** Moves the watermark past a position, in the segments where it has not passed it yet. */
  pass({ first, end }: SegmentRange, offset: number, row: number): void {
    for (let segment = first; segment < end; segment++) {
      if (this.hasPassed(segment, offset, row)) continue;
      this.offsets[segment] = offset;
      this.rows[segment] = row + 1;
    }
  }

  set({ first, end }: SegmentRange, offset: number, row: number): void {
    this.offsets.fill(offset, first, end);
    this.rows.fill(row, first, end);
  }
}

/** The watermarks of every reader and partition. */
export class Watermarks {
  /** In the order of their last use. */
  private readonly all = new Map<string, Watermark>();

  get bytes(): number {
    return this.all.size * SEGMENTS * 2 * Float64Array.BYTES_PER_ELEMENT;
  }

  /** Returns the watermark of each of the origin's partitions. Other data under a known name starts afresh. */
  of({ reader, partitions }: Pick<Origin, 'reader' | 'partitions'>): Watermark[] {
    return partitions.map(({ name, identity }) => {
      const key = JSON.stringify([reader, name]);
      const known = this.all.get(key);
      const watermark = known?.identity === identity ? known : new Watermark(reader, name, identity);
      this.all.delete(key);
      this.all.set(key, watermark);
      if (this.all.size > MAX_WATERMARKS) this.all.delete(this.all.keys().next().value as string);
      return watermark;
    });
  }

  hasReader(name: string): boolean {
    return [...this.all.values()].some(({ reader }) => reader === name);
  }

  /** After an unclean election, the offsets from this one on hold other records. */
  cut(partition: string, offset: number): void {
    for (const watermark of this.all.values()) {
      if (watermark.partition !== partition) continue;
      for (let segment = 0; segment < SEGMENTS; segment++)
        if (watermark.hasPassed(segment, offset, 0)) watermark.set({ first: segment, end: segment + 1 }, offset, 0);
    }
  }

  reset(segments: SegmentRange): void {
    for (const watermark of this.all.values()) watermark.set(segments, 0, 0);
  }

  /** Returns a function to call for each segment in turn. It lists the watermarks that differ from its last call. */
  saver(): (segment: number) => SavedWatermark[] {
    const lastSaved = new Map<Watermark, SavedWatermark>();
    return (segment) => {
      const changed: SavedWatermark[] = [];
      for (const watermark of this.all.values()) {
        const { reader, partition, identity, offsets, rows } = watermark;
        const before = lastSaved.get(watermark);
        if (before?.offset === offsets[segment] && before.row === rows[segment]) continue;
        const saved = { reader, partition, identity, offset: offsets[segment], row: rows[segment] };
        lastSaved.set(watermark, saved);
        changed.push(saved);
      }
      return changed;
    };
  }

  restore(segments: SegmentRange, saved: SavedWatermark[]): void {
    for (const { reader, partition, identity, offset, row } of saved) {
      const [watermark] = this.of({ reader, partitions: [{ name: partition, identity }] });
      watermark.set(segments, offset, row);
    }
  }
}
