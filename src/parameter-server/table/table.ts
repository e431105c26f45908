import { failure } from '../../base/errors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import { loadLimit, MIN_GROWTH, nextCapacity, TableSegment } from './segment.js';
import { Slab } from './slab.js';

/** The memory that is reserved for a segment starts at this size, and grows by `RESERVATION_GROWTH` at a time. */
const MIN_SEGMENT_BYTES = 4096;
const RESERVATION_GROWTH = 8;
const MAX_SEGMENT_BYTES = 1 << 30;

/** The unused resident bytes that a slab may keep before it is replaced by a smaller one. */
const SPARE_BYTES = 1 << 20;

const NO_SLOTS = new Int32Array(0);

/** Each slab takes address space, but moving a slab copies all of its segments. So larger segments share a slab less. */
function segmentsInSlab(segmentBytes: number): number {
  if (segmentBytes <= 32 << 10) return SEGMENTS;
  return segmentBytes <= 2 << 20 ? 16 : 1;
}

/** Copies the slots that are in use and pass `keep` to the start of `target`, which may be `source`. */
export function compact(
  source: Int32Array,
  target: Int32Array,
  width: number,
  keep?: (at: number) => boolean,
): Int32Array {
  let to = 0;
  for (let at = 0; at < source.length; at += width) {
    if (source[at + 1] === 0 || (keep && !keep(at))) continue;
    for (let word = 0; word < width; word++) target[to++] = source[at + word];
  }
  return target.subarray(0, to);
}

function reservationFor(bytes: number): number {
  if (bytes > MAX_SEGMENT_BYTES)
    throw failure('A shard’s table has outgrown 256 GB. Use more shards, or set memory.max.');
  let segmentBytes = MIN_SEGMENT_BYTES;
  while (segmentBytes < bytes) segmentBytes *= RESERVATION_GROWTH;
  return segmentBytes;
}

function slabsFor(first: number, end: number, segmentBytes: number): Slab[] {
  const perSlab = Math.min(end - first, segmentsInSlab(segmentBytes));
  return Array.from(
    { length: (end - first) / perSlab },
    (_, index) => new Slab(first + index * perSlab, first + (index + 1) * perSlab, segmentBytes),
  );
}

/** The table as it was at one moment. It is read one segment at a time while writing continues. */
export interface TableSnapshot {
  /** Each block is valid until the next one is requested. */
  blocks(): Iterable<Int32Array>;
  release(): void;
}

/** A hash table of 64-bit keys in segments, so that growth, deletion and snapshots each touch a small part at a time. */
export class KeyTable {
  readonly segments: TableSegment[];
  hasSnapshot = false;
  private scratch = new Int32Array(0);

  /** `width` is the number of words in a slot, including the key's two. */
  constructor(readonly width: number) {
    const segmentBytes = reservationFor(2 * 4 * width);
    const slabs = slabsFor(0, SEGMENTS, segmentBytes);
    this.segments = Array.from(
      { length: SEGMENTS },
      (_, index) => new TableSegment(index, width, slabs[Math.floor(index / segmentsInSlab(segmentBytes))]),
    );
  }

  segmentOf(high: number): TableSegment {
    return this.segments[high & (SEGMENTS - 1)];
  }

  get size(): number {
    return this.segments.reduce((sum, segment) => sum + segment.size, 0);
  }

  get bytes(): number {
    return this.segments.reduce((sum, segment) => sum + segment.words.byteLength, 0);
  }

  /** Each segment has its own sequence of capacities, so that they do not all grow at the same moment. */
  private capacityFor(segment: TableSegment, keys: number): number {
    let capacity = 8 * MIN_GROWTH ** (segment.index / SEGMENTS);
    while (loadLimit(Math.floor(capacity)) < keys) capacity = nextCapacity(capacity);
    return Math.floor(capacity);
  }

  /** Grows a segment to hold this many keys, or as near to that as `maxCapacity` allows. */
  reserve(segment: TableSegment, keys: number, maxCapacity = Infinity): void {
    const capacity = Math.min(maxCapacity, this.capacityFor(segment, keys));
    if (capacity > segment.capacity) this.rebuild(segment, this.copyOf(segment), capacity);
  }

  /** The copy is valid until the next call. */
  private copyOf({ words }: TableSegment): Int32Array {
    if (this.scratch.length < words.length) this.scratch = new Int32Array(2 * words.length);
    this.scratch.set(words);
    return this.scratch.subarray(0, words.length);
  }

  private rebuild(segment: TableSegment, slots: Int32Array, capacity: number): void {
    const bytes = 4 * this.width * capacity;
    if (bytes > segment.slab.segmentBytes) this.moveToNewSlabs(segment.slab, reservationFor(bytes));
    const freed = segment.words.byteLength - bytes;
    segment.reset(capacity);
    segment.addAll(slots);
    if (freed > 0) this.releaseIfSparse(segment.slab, freed);
  }

  /** Replaces a slab that is mostly unused, now that one of its segments has shrunk by `freed` bytes. */
  private releaseIfSparse(slab: Slab, freed: number): void {
    const sizes = this.segments.slice(slab.first, slab.end).map(({ words }) => words.byteLength);
    const used = sizes.reduce((sum, bytes) => sum + bytes);
    slab.peakBytes = Math.max(slab.peakBytes, used + freed);
    if (slab.peakBytes > 2 * used + SPARE_BYTES) this.moveToNewSlabs(slab, reservationFor(Math.max(...sizes)));
  }

  /** Moves a slab's segments to new slabs. WebAssembly memory cannot shrink, so this is also how memory is released. */
  private moveToNewSlabs({ first, end }: Slab, segmentBytes: number): void {
    for (const slab of slabsFor(first, end, segmentBytes))
      for (let index = slab.first; index < slab.end; index++) this.segments[index].moveTo(slab);
  }

  /**
   * Adds slots that all belong to one segment. It reserves first, since filling a growing table in hash order is
   * quadratic.
   */
  addBlock(slots: Int32Array): void {
    if (slots.length === 0) return;
    const segment = this.segmentOf(slots[0]);
    this.reserve(segment, segment.size + slots.length / this.width);
    segment.addAll(slots);
  }

  /**
   * Drops a segment's keys that fail `keep`, and returns how many. The segment shrinks to `maxCapacity`, or further if
   * mostly empty.
   */
  retain(segment: TableSegment, keep: (at: number) => boolean, maxCapacity = Infinity): number {
    const copy = this.copyOf(segment);
    const kept = compact(copy, copy, this.width, keep);
    const keys = kept.length / this.width;
    const dropped = segment.size - keys;
    const capacity = Math.min(maxCapacity, segment.capacity, this.capacityFor(segment, 2 * keys));
    if (dropped > 0 || segment.capacity > maxCapacity) this.rebuild(segment, kept, capacity);
    return dropped;
  }

  /**
   * Drops all keys, and keeps capacity for as many again. This is far cheaper than a new table, which needs new slabs.
   */
  clear(): void {
    for (const segment of this.segments) {
      if (segment.size === 0) continue;
      this.rebuild(segment, NO_SLOTS, Math.min(segment.capacity, this.capacityFor(segment, 2 * segment.size)));
    }
  }

  static keysWithin(capacity: number): number {
    return loadLimit(capacity);
  }

  /** Only one snapshot may be open at a time. */
  snapshot(): TableSnapshot {
    const { segments, width } = this;
    for (const segment of segments) segment.openSnapshot();
    this.hasSnapshot = true;
    return {
      *blocks() {
        let buffer = new Int32Array(0);
        for (const segment of segments) {
          if (buffer.length < segment.words.length) buffer = new Int32Array(Math.ceil(1.3 * segment.words.length));
          const frozen = segment.readSnapshot(buffer);
          yield compact(frozen, frozen, width);
        }
      },
      release: () => {
        this.hasSnapshot = false;
        for (const segment of segments) segment.closeSnapshot();
      },
    };
  }
}
