export const SEGMENTS = 256;

/** A probe mostly ends within the next slot. */
const WORDS_AHEAD = 9;

/**
 * Keys are worked on in runs that share a segment, by short loops that call nothing. V8 then keeps its checks of the arrays
 * out of the loop, and the processor has many cache misses in flight.
 */
export const RUN_KEYS = 256;
const RUN_MASK = RUN_KEYS - 1;
const WANTED = new Int32Array(RUN_KEYS + 4);

/** Loads the first `count` words of WANTED, and those `ahead` of them. The fewer instructions, the more loads overlap. */
function prefetch(words: Int32Array, count: number, ahead: number): void {
  WANTED[count] = WANTED[count + 1] = WANTED[count + 2] = 0;
  let sum = 0;
  for (let item = 0; item < count; item += 4) {
    const a = WANTED[item & RUN_MASK];
    const b = WANTED[(item & RUN_MASK) + 1];
    const c = WANTED[(item & RUN_MASK) + 2];
    const d = WANTED[(item & RUN_MASK) + 3];
    sum ^= words[a] ^ words[b] ^ words[c] ^ words[d];
    sum ^= words[(a + ahead) | 0] ^ words[(b + ahead) | 0] ^ words[(c + ahead) | 0] ^ words[(d + ahead) | 0];
  }
  // Keeps the compiler from dropping the loads.
  WANTED[RUN_KEYS + 3] = sum;
}

/**
 * Small tables double and stay sparse, for speed. Large ones grow by a tenth and fill further, for memory: the holes that
 * outgrown arrays leave in the C allocator's heap stay resident, and add about a quarter to what the table holds.
 */
const SMALL_CAPACITY = 8192;
const LARGE_GROWTH = 1.1;
const loadLimit = (capacity: number): number => Math.floor(capacity * (capacity < SMALL_CAPACITY ? 0.6 : 0.87));

/** One open-addressed array of slots. A slot starts with its key's high and low halves; a low half of 0 marks it empty. */
export class Segment {
  words: Int32Array;
  floats: Float32Array;
  size = 0;
  capacity = 0;
  /** The size at which it must grow or shed keys. */
  limit = 0;
  /** While a snapshot has yet to read this segment: the place and former words of each slot written since. */
  undo: number[] | undefined = undefined;
  /** Or else the whole segment as it was, once that is cheaper. */
  frozen: Int32Array | undefined = undefined;
  private slotsPerHash = 0;

  constructor(readonly width: number) {
    this.words = new Int32Array(0);
    this.floats = new Float32Array(0);
    this.allocate(2);
  }

  /** The word at which the search for a key starts. */
  home(low: number): number {
    return Math.imul(((low >>> 0) * this.slotsPerHash) | 0, this.width);
  }

  /** The word at which a key's slot starts, or at which its empty slot would. */
  probe(high: number, low: number): number {
    const { words, width } = this;
    let at = this.home(low);
    for (let found = words[at + 1]; found !== 0 && (found !== low || words[at] !== high); found = words[at + 1]) {
      at += width;
      if (at === words.length) at = 0;
    }
    return at;
  }

  /** Puts in `places` what `probe` gives for each key of a run, or in rare cases the slot of another key before that. */
  probeAll(keys: Int32Array, first: number, end: number, places: Int32Array): void {
    const { words, width } = this;
    const { length } = words;
    const last = length - 1 - WORDS_AHEAD;
    for (let key = first; key < end; key++) {
      const home = this.home(keys[(key << 1) | 1]);
      places[key] = home;
      WANTED[(key - first) & RUN_MASK] = home < last ? home : last;
    }
    prefetch(words, end - first, WORDS_AHEAD);
    for (let key = first; key < end; key++) {
      const low = keys[(key << 1) | 1];
      let at = places[key];
      // One product is 0 for an empty slot and for the key's own alike, which saves a branch that nothing can predict.
      while (Math.imul(words[(at + 1) | 0], words[(at + 1) | 0] ^ low) !== 0) {
        at = (at + width) | 0;
        if (at === length) at = 0;
      }
      places[key] = at;
    }
  }

  /** Lists the keys of a run whose place, which may be any slot's or none's, does not hold them. Returns how many. */
  misplaced(keys: Int32Array, first: number, end: number, places: Int32Array, list: Int32Array): number {
    const { words, width } = this;
    const last = words.length - width;
    for (let key = first; key < end; key++) {
      const at = places[key];
      WANTED[(key - first) & RUN_MASK] = places[key] = at >= 0 && at < last ? at : last;
    }
    prefetch(words, end - first, width - 1);
    let count = 0;
    for (let key = first; key < end; key++) {
      const at = places[key];
      const difference = (words[at] ^ keys[key << 1]) | (words[(at + 1) | 0] ^ keys[(key << 1) | 1]);
      list[count] = key;
      count = (count + ((difference | (0 - difference)) >>> 31)) | 0;
    }
    return count;
  }

  /** Call before writing to a slot. */
  preserve(at: number): void {
    const { undo } = this;
    if (!undo) return;
    for (let word = 0; word < this.width; word++) undo.push(this.words[at + word]);
    undo.push(at);
    if (undo.length > this.words.length / 4) this.freeze();
  }

  /** Puts what the snapshot is to see into `frozen`, so that the segment is free to change. */
  freeze(room?: Int32Array): void {
    const { undo, width } = this;
    if (!undo) return;
    const frozen = room?.subarray(0, this.words.length) ?? new Int32Array(this.words.length);
    frozen.set(this.words);
    for (let end = undo.length - 1; end > 0; end -= width + 1) {
      for (let word = 0; word < width; word++) frozen[undo[end] + word] = undo[end - width + word];
    }
    this.frozen = frozen;
    this.undo = undefined;
  }

  /** Replaces the contents by these slots, of which empty ones are passed over. They must not be its own words. */
  refill(slots: Int32Array, capacity: number): void {
    this.freeze();
    if (capacity === this.capacity) this.words.fill(0);
    else this.allocate(capacity);
    this.size = 0;
    this.addAll(slots);
  }

  /** Adds or overwrites slots, for which there must be room. */
  addAll(slots: Int32Array): void {
    this.freeze();
    const { words, width } = this;
    for (let from = 0; from < slots.length; from += width) {
      if (slots[from + 1] === 0) continue;
      const at = this.probe(slots[from], slots[from + 1]);
      if (words[at + 1] === 0) this.size++;
      for (let word = 0; word < width; word++) words[at + word] = slots[from + word];
    }
  }

  private allocate(capacity: number): void {
    this.words = new Int32Array(capacity * this.width);
    this.floats = new Float32Array(this.words.buffer);
    this.capacity = capacity;
    this.limit = loadLimit(capacity);
    this.slotsPerHash = capacity * 2 ** -32;
  }
}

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

/** The table as it was at one moment, read a segment at a time while writing goes on. */
export interface TableSnapshot {
  /** Each block is valid until the next is asked for. */
  blocks(): Iterable<Int32Array>;
  release(): void;
}

/** A hash table of 64-bit keys in segments, so that growth, deletion and snapshots each touch a small part at a time. */
export class Table {
  readonly segments: Segment[];
  private scratch = new Int32Array(0);

  /** `width` is the words in a slot, the key's two included. */
  constructor(readonly width: number) {
    this.segments = Array.from({ length: SEGMENTS }, () => new Segment(width));
  }

  segmentOf(high: number): Segment {
    return this.segments[high & (SEGMENTS - 1)];
  }

  /** Where the keys from number `first` on that share its segment end. */
  endOfRun(keys: Int32Array, first: number): number {
    const high = keys[2 * first];
    const most = Math.min(keys.length, 2 * (first + RUN_KEYS));
    let at = 2 * first + 2;
    while (at < most && ((keys[at] ^ high) & (SEGMENTS - 1)) === 0) at += 2;
    return at >> 1;
  }

  get size(): number {
    return this.segments.reduce((sum, segment) => sum + segment.size, 0);
  }

  get bytes(): number {
    return this.segments.reduce((sum, segment) => sum + segment.words.byteLength, 0);
  }

  /** Each segment has its own ladder of capacities, so that they do not all grow at the same moment. */
  private capacityFor(segment: Segment, keys: number): number {
    let capacity = 8 * LARGE_GROWTH ** (this.segments.indexOf(segment) / SEGMENTS);
    while (loadLimit(Math.floor(capacity)) < keys) capacity *= capacity < SMALL_CAPACITY ? 2 : LARGE_GROWTH;
    return Math.floor(capacity);
  }

  /** Grows a segment to hold this many keys, or as near to that as `maxCapacity` allows. */
  reserve(segment: Segment, keys: number, maxCapacity = Infinity): void {
    const capacity = Math.min(maxCapacity, this.capacityFor(segment, keys));
    if (capacity > segment.capacity) segment.refill(segment.words, capacity);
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
    if (this.scratch.length < segment.size * this.width) this.scratch = new Int32Array(segment.words.length);
    const kept = compact(segment.words, this.scratch, this.width, keep);
    const keys = kept.length / this.width;
    const dropped = segment.size - keys;
    const capacity = Math.min(maxCapacity, segment.capacity, this.capacityFor(segment, 2 * keys));
    if (dropped > 0 || segment.capacity > maxCapacity) segment.refill(kept, capacity);
    return dropped;
  }

  static keysWithin(capacity: number): number {
    return loadLimit(capacity);
  }

  /** Only one snapshot may be open at a time. */
  snapshot(): TableSnapshot {
    const { segments, width } = this;
    for (const segment of segments) segment.undo = [];
    return {
      *blocks() {
        let room = new Int32Array(0);
        for (const segment of segments) {
          if (room.length < segment.words.length) room = new Int32Array(Math.ceil(1.3 * segment.words.length));
          segment.freeze(room);
          const frozen = segment.frozen as Int32Array;
          segment.frozen = undefined;
          yield compact(frozen, frozen, width);
        }
      },
      release() {
        for (const segment of segments) segment.undo = segment.frozen = undefined;
      },
    };
  }
}
