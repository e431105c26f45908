import { floatsOf } from '../../base/vectors.js';
import type { Slab } from './slab.js';

/**
 * Empty slots make searches short, and rebuilds rare. A segment may spend about this many on speed, which leaves a small
 * one sparse and a large one full.
 */
const SPARE_SLOTS = 1024;

const clamp = (value: number, min: number, max: number): number => Math.max(min, Math.min(max, value));

/** Returns the most keys that a segment of this capacity holds: from 60% to 87% of its slots. */
export function loadLimit(capacity: number): number {
  return Math.floor(clamp(capacity - SPARE_SLOTS, 0.6 * capacity, 0.87 * capacity));
}

export const MIN_GROWTH = 1.1;

/** Small segments double, and large ones grow by a tenth. */
export function nextCapacity(capacity: number): number {
  return clamp(capacity + 2 * SPARE_SLOTS, MIN_GROWTH * capacity, 2 * capacity);
}

const NO_WORDS = new Int32Array(0);
const NO_FLOATS = new Float32Array(0);

/** One open-addressed array of slots. A slot starts with its key's high and low halves; a low half of 0 marks it empty. */
export class TableSegment {
  words: Int32Array = NO_WORDS;
  floats: Float32Array = NO_FLOATS;
  size = 0;
  capacity = 0;
  /** The size at which the segment must grow or evict keys. */
  limit = 0;
  /**
   * Until an open snapshot has read this segment, this logs the old words and the index of each slot that is written.
   */
  private undoLog: Int32Array | undefined = undefined;
  private undoLength = 0;
  /** A full copy of the segment as the snapshot must see it. It replaces `undoLog` when that is full. */
  private frozen: Int32Array | undefined = undefined;
  private slotsPerHash = 0;

  constructor(
    readonly index: number,
    readonly width: number,
    public slab: Slab,
  ) {
    this.allocate(2);
  }

  /**
   * Returns the index of the word at which the search for a key starts. With 27 bits of the key, the product is exact.
   */
  home(low: number): number {
    return Math.imul(((low >>> 5) * this.slotsPerHash) | 0, this.width);
  }

  /** Returns the index of the word at which a key's slot starts, or of the empty slot that the key would take. */
  probe(high: number, low: number): number {
    const { words, width } = this;
    let at = this.home(low);
    for (let found = words[at + 1]; found !== 0 && (found !== low || words[at] !== high); found = words[at + 1]) {
      at += width;
      if (at === words.length) at = 0;
    }
    return at;
  }

  /** Starts logging writes, so that `readSnapshot` can return the words as they are at this moment. */
  openSnapshot(): void {
    this.undoLog = NO_WORDS;
    this.undoLength = 0;
  }

  /**
   * Returns the words as they were when the snapshot was opened, in `buffer` if they need copying. Closes the snapshot.
   */
  readSnapshot(buffer: Int32Array): Int32Array {
    this.freeze(buffer);
    const frozen = this.frozen as Int32Array;
    this.closeSnapshot();
    return frozen;
  }

  closeSnapshot(): void {
    this.undoLog = undefined;
    this.frozen = undefined;
  }

  /** Call this before writing to a slot, so that an open snapshot keeps the old contents. */
  preserve(at: number): void {
    if (!this.undoLog) return;
    const { words, width } = this;
    // Segments are written evenly. Logs of equal size would all fill up, and force their copies, in the same push.
    if (this.undoLog === NO_WORDS)
      this.undoLog = new Int32Array(Math.floor((words.length * (128 + this.index)) / 1024));
    const { undoLog, undoLength } = this;
    if (undoLength + width < undoLog.length) {
      for (let word = 0; word < width; word++) undoLog[undoLength + word] = words[at + word];
      undoLog[undoLength + width] = at;
      this.undoLength += width + 1;
    } else this.freeze();
  }

  /** Copies what the snapshot must see into `frozen`, so that the segment is free to change. */
  freeze(buffer?: Int32Array): void {
    const { undoLog, width } = this;
    if (!undoLog) return;
    const frozen = buffer?.subarray(0, this.words.length) ?? new Int32Array(this.words.length);
    frozen.set(this.words);
    for (let end = this.undoLength - 1; end > 0; end -= width + 1) {
      for (let word = 0; word < width; word++) frozen[undoLog[end] + word] = undoLog[end - width + word];
    }
    this.frozen = frozen;
    this.undoLog = undefined;
  }

  /** Empties the segment and sets its capacity, which must fit in its slab. */
  reset(capacity: number): void {
    this.freeze();
    if (capacity < this.capacity) this.words.fill(0);
    if (capacity !== this.capacity) this.allocate(capacity);
    // New pages are written before they are read, or the system would have to map each of them twice.
    this.words.fill(0);
    this.size = 0;
  }

  moveTo(slab: Slab): void {
    const { words } = this;
    this.slab = slab;
    this.allocate(this.capacity);
    if (this.size > 0) this.words.set(words);
  }

  /** Adds or overwrites slots. The caller must have reserved the capacity. */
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
    this.words = this.slab.allocate(this.index, capacity, this.width);
    this.floats = floatsOf(this.words);
    this.capacity = capacity;
    this.limit = loadLimit(capacity);
    this.slotsPerHash = capacity * 2 ** -27;
  }
}
