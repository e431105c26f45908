import { grown } from '../../base/bytes.js';
import type { Bin } from './ranking.js';

/** A histogram's shift, and then the key and the two weights of each bin. */
export type SavedHistogram = number[];

/** A slot holds a key, the weight of the negatives and the weight of the positives. */
const SLOT = 3;
const FIRST_SLOTS = 8;
/** Joining bins leaves at most this share of them, so that it is seldom needed. */
const SHARE_LEFT = 0.75;

/** Returns how many low bits these sorted keys must drop for at most `limit` of them to differ. */
function bitsToDrop(keys: Int32Array, limit: number): number {
  for (let bits = 1; ; bits++) {
    let distinct = 1;
    for (let at = 1; at < keys.length; at++) if (keys[at] >> bits !== keys[at - 1] >> bits) distinct++;
    if (distinct <= limit) return bits;
  }
}

/**
 * The weight of each class by a 32-bit key that rises with the score. Only the bins in use take memory. When there are
 * too many, neighbours are joined, so the resolution adapts to the scores whatever their scale.
 */
export class ScoreHistogram {
  /** A hash table with linear probing. A slot without weight is free. */
  private slots = new Float64Array(SLOT * FIRST_SLOTS);
  private mask = FIRST_SLOTS - 1;
  private size = 0;
  /** The number of low bits that the keys of one bin may differ in. */
  private shift = 0;
  /**
   * Examples that are not in the table yet, each as its key and its weight. A positive's weight is negated. The table
   * leaves the processor's cache between batches, so it is filled with many examples at once.
   */
  private waitingKeys = new Int32Array(FIRST_SLOTS);
  private waitingWeights = new Float32Array(FIRST_SLOTS);
  private waitingCount = 0;

  /** `maxBins` is a power of two. */
  constructor(private readonly maxBins: number) {}

  add(key: number, label: number, weight: number): void {
    if (this.waitingCount === this.waitingKeys.length) this.makeRoomToWait();
    this.waitingKeys[this.waitingCount] = key;
    this.waitingWeights[this.waitingCount++] = (1 - 2 * label) * weight;
  }

  merge(other: ScoreHistogram): void {
    other.flush();
    this.addSlots(other.slots, other.shift);
  }

  /** Returns the bins, the highest first. `scoreAt` is the inverse of the function that made the keys. */
  bins(scoreAt: (key: number) => number): Bin[] {
    this.flush();
    const { slots, shift } = this;
    return Array.from(this.sortedKeys().reverse(), (key) => {
      const at = this.slotOf(key);
      const low = scoreAt(key << shift);
      const high = scoreAt((key << shift) + 2 ** shift - 1);
      return { low, high, negatives: slots[at + 1], positives: slots[at + 2] };
    });
  }

  save(): SavedHistogram {
    this.flush();
    const { slots } = this;
    const saved = [this.shift];
    for (let at = 0; at < slots.length; at += SLOT)
      if (slots[at + 1] + slots[at + 2] > 0) saved.push(slots[at], slots[at + 1], slots[at + 2]);
    return saved;
  }

  addSaved([shift, ...slots]: SavedHistogram): void {
    this.addSlots(Float64Array.from(slots), shift);
  }

  private makeRoomToWait(): void {
    const { waitingCount } = this;
    if (waitingCount >= 4 * this.maxBins) {
      this.flush();
      return;
    }
    this.waitingKeys = grown(this.waitingKeys, 2 * waitingCount);
    this.waitingWeights = grown(this.waitingWeights, 2 * waitingCount);
  }

  private flush(): void {
    const { waitingKeys, waitingWeights, waitingCount } = this;
    for (let example = 0; example < waitingCount; example++) {
      const weight = waitingWeights[example];
      if (weight === 0) continue;
      const at = this.slotOf(waitingKeys[example] >> this.shift);
      this.slots[at + 1 + +(weight < 0)] += Math.abs(weight);
      if (2 * this.size > this.mask) this.makeRoom();
    }
    this.waitingCount = 0;
  }

  private sortedKeys(): Int32Array {
    const { slots } = this;
    const keys = new Int32Array(this.size);
    for (let at = 0, count = 0; at < slots.length; at += SLOT)
      if (slots[at + 1] + slots[at + 2] > 0) keys[count++] = slots[at];
    return keys.sort();
  }

  /** Finds a bin's slot, or takes a free one, to which the caller must add weight. */
  private slotOf(key: number): number {
    const { slots, mask } = this;
    for (let index = Math.imul(key, 0x9e3779b1) >>> Math.clz32(mask); ; index = (index + 1) & mask) {
      const at = SLOT * index;
      if (slots[at + 1] + slots[at + 2] === 0) {
        slots[at] = key;
        this.size++;
        return at;
      }
      if (slots[at] === key) return at;
    }
  }

  private addSlots(slots: Float64Array, shift: number): void {
    // The slots come in the order of their hashes, and would pile up at one end of a smaller table.
    const needed = Math.min(2 * this.maxBins, 2 ** Math.ceil(Math.log2(slots.length / SLOT)));
    if (shift > this.shift || needed > this.mask + 1)
      this.rebuild(Math.max(needed, this.mask + 1), Math.max(shift, this.shift));
    for (let from = 0; from < slots.length; from += SLOT) {
      if (slots[from + 1] + slots[from + 2] === 0) continue;
      const at = this.slotOf(slots[from] >> (this.shift - shift));
      this.slots[at + 1] += slots[from + 1];
      this.slots[at + 2] += slots[from + 2];
      if (2 * this.size > this.mask) this.makeRoom();
    }
  }

  private makeRoom(): void {
    const capacity = this.mask + 1;
    if (capacity < 2 * this.maxBins) this.rebuild(2 * capacity, this.shift);
    else this.rebuild(capacity, this.shift + bitsToDrop(this.sortedKeys(), SHARE_LEFT * this.maxBins));
  }

  private rebuild(capacity: number, shift: number): void {
    const old = this.slots;
    const droppedBits = shift - this.shift;
    this.slots = new Float64Array(SLOT * capacity);
    this.mask = capacity - 1;
    this.size = 0;
    this.shift = shift;
    for (let from = 0; from < old.length; from += SLOT) {
      if (old[from + 1] + old[from + 2] === 0) continue;
      const at = this.slotOf(old[from] >> droppedBits);
      this.slots[at + 1] += old[from + 1];
      this.slots[at + 2] += old[from + 2];
    }
  }
}
