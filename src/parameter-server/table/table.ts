import { failure } from '../../base/errors.js';
import { SEGMENTS } from '../../learning/key-layout.js';
import { loadLimit, Segment, SMALL_CAPACITY } from './segment.js';
import { Slab } from './slab.js';

/** The room for a segment goes up a ladder from here. */
const LEAST_ROOM = 4096;
const ROOM_GROWTH = 8;
const MOST_ROOM = 1 << 30;
/** A slab takes address space, and a move copies all its segments. So the larger they are, the fewer share one. */
const segmentsInSlab = (room: number): number => (room <= 32 << 10 ? SEGMENTS : room <= 2 << 20 ? 16 : 1);
/** Resident bytes that a slab may have to spare before it is worth a smaller one. */
const SPARE_BYTES = 1 << 20;

/** Small segments double, and large ones grow by a tenth. */
const LARGE_GROWTH = 1.1;

const NO_SLOTS = new Int32Array(0);

/** Copies the slots that are in use and pass a test to the start of `target`, which may be `source`. */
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

function roomFor(bytes: number): number {
  if (bytes > MOST_ROOM) throw failure('A shard’s table has outgrown 256 GB. Use more shards, or set memory.max.');
  let room = LEAST_ROOM;
  while (room < bytes) room *= ROOM_GROWTH;
  return room;
}

function slabsFor(first: number, end: number, room: number): Slab[] {
  const each = Math.min(end - first, segmentsInSlab(room));
  return Array.from(
    { length: (end - first) / each },
    (_, at) => new Slab(first + at * each, first + (at + 1) * each, room),
  );
}

/** The table as it was at one moment, read a segment at a time while writing goes on. */
export interface TableSnapshot {
  /** Each block is valid until the next is asked for. */
  blocks(): Iterable<Int32Array>;
  release(): void;
}

/** A hash table of 64-bit keys in segments, so that growth, deletion and snapshots each touch a small part at a time. */
export class Table {
  readonly segments: Segment[];
  hasSnapshot = false;
  private scratch = new Int32Array(0);

  /** `width` is the words in a slot, the key's two included. */
  constructor(readonly width: number) {
    const room = roomFor(2 * 4 * width);
    const slabs = slabsFor(0, SEGMENTS, room);
    this.segments = Array.from(
      { length: SEGMENTS },
      (_, index) => new Segment(index, width, slabs[Math.floor(index / segmentsInSlab(room))]),
    );
  }

  segmentOf(high: number): Segment {
    return this.segments[high & (SEGMENTS - 1)];
  }

  get size(): number {
    return this.segments.reduce((sum, segment) => sum + segment.size, 0);
  }

  get bytes(): number {
    return this.segments.reduce((sum, segment) => sum + segment.words.byteLength, 0);
  }

  /** Each segment has its own ladder of capacities, so that they do not all grow at the same moment. */
  private capacityFor(segment: Segment, keys: number): number {
    let capacity = 8 * LARGE_GROWTH ** (segment.index / SEGMENTS);
    while (loadLimit(Math.floor(capacity)) < keys) capacity *= capacity < SMALL_CAPACITY ? 2 : LARGE_GROWTH;
    return Math.floor(capacity);
  }

  /** Grows a segment to hold this many keys, or as near to that as `maxCapacity` allows. */
  reserve(segment: Segment, keys: number, maxCapacity = Infinity): void {
    const capacity = Math.min(maxCapacity, this.capacityFor(segment, keys));
    if (capacity > segment.capacity) this.refill(segment, this.copyOf(segment), capacity);
  }

  /** It is valid until the next. */
  private copyOf({ words }: Segment): Int32Array {
    if (this.scratch.length < words.length) this.scratch = new Int32Array(2 * words.length);
    this.scratch.set(words);
    return this.scratch.subarray(0, words.length);
  }

  private refill(segment: Segment, slots: Int32Array, capacity: number): void {
    const bytes = 4 * this.width * capacity;
    if (bytes > segment.slab.room) this.rehouse(segment.slab, roomFor(bytes));
    segment.reset(capacity);
    segment.addAll(slots);
    const { slab } = segment;
    let used = 0;
    let largest = 0;
    for (let index = slab.first; index < slab.end; index++) {
      used += this.segments[index].words.byteLength;
      largest = Math.max(largest, this.segments[index].words.byteLength);
    }
    slab.peak = Math.max(slab.peak, used);
    if (slab.peak > 2 * used + SPARE_BYTES) this.rehouse(slab, roomFor(largest));
  }

  /** Moves a slab's segments to new ones with this much room for each, which is the only way to give memory back. */
  private rehouse({ first, end }: Slab, room: number): void {
    for (const slab of slabsFor(first, end, room))
      for (let index = slab.first; index < slab.end; index++) this.segments[index].moveTo(slab);
  }

  /** Adds slots that all belong to one segment. Room is made first: filling a growing table in hash order is quadratic. */
  addBlock(slots: Int32Array): void {
    if (slots.length === 0) return;
    const segment = this.segmentOf(slots[0]);
    this.reserve(segment, segment.size + slots.length / this.width);
    segment.addAll(slots);
  }

  /** Drops the keys of a segment that fail a test, and returns how many. It shrinks to `maxCapacity` or when mostly empty. */
  retain(segment: Segment, keep: (at: number) => boolean, maxCapacity = Infinity): number {
    const copy = this.copyOf(segment);
    const kept = compact(copy, copy, this.width, keep);
    const keys = kept.length / this.width;
    const dropped = segment.size - keys;
    const capacity = Math.min(maxCapacity, segment.capacity, this.capacityFor(segment, 2 * keys));
    if (dropped > 0 || segment.capacity > maxCapacity) this.refill(segment, kept, capacity);
    return dropped;
  }

  /** Drops all keys, and keeps room for as many again. That is far cheaper than a new table, which needs new slabs. */
  clear(): void {
    for (const segment of this.segments) {
      if (segment.size === 0) continue;
      this.refill(segment, NO_SLOTS, Math.min(segment.capacity, this.capacityFor(segment, 2 * segment.size)));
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
        let room = new Int32Array(0);
        for (const segment of segments) {
          if (room.length < segment.words.length) room = new Int32Array(Math.ceil(1.3 * segment.words.length));
          const frozen = segment.readSnapshot(room);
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
