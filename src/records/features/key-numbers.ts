import { grown } from '../../base/bytes.js';

/** A hash table that numbers 64-bit keys from 0, in the order in which they are first added. */
export class KeyNumbers {
  size = 0;
  /** The key of each number, as two halves. Only the first `size` keys are valid. */
  keys: Int32Array = new Int32Array(64);
  /** Each slot holds a key's number plus one, or 0 if it is empty. At most half of the slots are in use. */
  private slots = new Int32Array(64);

  /** Returns the key's number, or -1 if it has none. */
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
    for (let entry = slots[slot]; entry !== 0; entry = slots[slot]) {
      if (keys[2 * entry - 1] === low && keys[2 * entry - 2] === high) break;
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
