import { grown } from '../../base/bytes.js';

/** Numbers 64-bit keys from 0, in the order in which they first come. */
export class KeyNumbers {
  size = 0;
  /** Two halves for each number. It is longer than what it holds. */
  keys: Int32Array = new Int32Array(64);
  /** Each holds a number plus one. At most half are taken. */
  private slots = new Int32Array(64);

  /** Gives -1 for a key that has no number. */
  find(high: number, low: number): number {
    return this.slots[this.slotOf(high, low)] - 1;
  }

  add(high: number, low: number): number {
    const slot = this.slotOf(high, low);
    if (this.slots[slot] !== 0) return this.slots[slot] - 1;
    const number = this.size++;
    if (2 * this.size > this.keys.length) this.keys = grown(this.keys, 2 * this.size);
    this.keys[2 * number] = high;
    this.keys[2 * number + 1] = low;
    this.slots[slot] = this.size;
    if (2 * this.size > this.slots.length) this.grow();
    return number;
  }

  private slotOf(high: number, low: number): number {
    const { slots, keys } = this;
    const mask = slots.length - 1;
    let slot = low & mask;
    for (let held = slots[slot]; held !== 0; held = slots[slot]) {
      if (keys[2 * held - 1] === low && keys[2 * held - 2] === high) break;
      slot = (slot + 1) & mask;
    }
    return slot;
  }

  private grow(): void {
    const { keys, size } = this;
    this.slots = new Int32Array(2 * this.slots.length);
    for (let number = 0; number < size; number++)
      this.slots[this.slotOf(keys[2 * number], keys[2 * number + 1])] = number + 1;
  }
}
