import { floatsOf } from '../../base/vectors.js';
import type { Slab } from './slab.js';

/** Small segments stay sparse, for speed. Large ones fill further, for memory. */
export const SMALL_CAPACITY = 8192;
export const loadLimit = (capacity: number): number => Math.floor(capacity * (capacity < SMALL_CAPACITY ? 0.6 : 0.87));

const NO_WORDS = new Int32Array(0);
const NO_FLOATS = new Float32Array(0);

/** One open-addressed array of slots. A slot starts with its key's high and low halves; a low half of 0 marks it empty. */
export class Segment {
  words: Int32Array = NO_WORDS;
  floats: Float32Array = NO_FLOATS;
  size = 0;
  capacity = 0;
  /** The size at which it must grow or shed keys. */
  limit = 0;
  /** While a snapshot has yet to read this segment: the former words and the place of each slot written since. */
  private undo: Int32Array | undefined = undefined;
  private undoLength = 0;
  /** Or else the whole segment as it was, once `undo` is full. */
  private frozen: Int32Array | undefined = undefined;
  private slotsPerHash = 0;

  constructor(
    readonly index: number,
    readonly width: number,
    public slab: Slab,
  ) {
    this.allocate(2);
  }

  /** The word at which the search for a key starts. With 27 bits of the key, the product is exact. */
  home(low: number): number {
    return Math.imul(((low >>> 5) * this.slotsPerHash) | 0, this.width);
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

  /** From now on it keeps what is needed to give its present words to `readSnapshot`. */
  openSnapshot(): void {
    this.undo = NO_WORDS;
    this.undoLength = 0;
  }

  /** The words as they were when the snapshot was opened, which may be put in `room`. It closes the snapshot. */
  readSnapshot(room: Int32Array): Int32Array {
    this.freeze(room);
    const frozen = this.frozen as Int32Array;
    this.closeSnapshot();
    return frozen;
  }

  closeSnapshot(): void {
    this.undo = this.frozen = undefined;
  }

  /** Call before writing to a slot. */
  preserve(at: number): void {
    if (!this.undo) return;
    const { words, width } = this;
    // Segments are written evenly. If their logs were of one size, all would be copied in the same push.
    if (this.undo === NO_WORDS) this.undo = new Int32Array(Math.floor((words.length * (128 + this.index)) / 1024));
    const { undo, undoLength } = this;
    if (undoLength + width < undo.length) {
      for (let word = 0; word < width; word++) undo[undoLength + word] = words[at + word];
      undo[undoLength + width] = at;
      this.undoLength += width + 1;
    } else this.freeze();
  }

  /** Puts what the snapshot is to see into `frozen`, so that the segment is free to change. */
  freeze(room?: Int32Array): void {
    const { undo, width } = this;
    if (!undo) return;
    const frozen = room?.subarray(0, this.words.length) ?? new Int32Array(this.words.length);
    frozen.set(this.words);
    for (let end = this.undoLength - 1; end > 0; end -= width + 1) {
      for (let word = 0; word < width; word++) frozen[undo[end] + word] = undo[end - width + word];
    }
    this.frozen = frozen;
    this.undo = undefined;
  }

  /** Empties it, and gives it this capacity, for which its slab must have room. */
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
    this.words = this.slab.allot(this.index, capacity, this.width);
    this.floats = floatsOf(this.words);
    this.capacity = capacity;
    this.limit = loadLimit(capacity);
    this.slotsPerHash = capacity * 2 ** -27;
  }
}
