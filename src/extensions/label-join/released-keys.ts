const WAYS = 4;

/**
 * The labels of the latest examples, by key, to tell a late outcome from one for no example. Only counts depend on it, so
 * it forgets: each bucket keeps its newest few.
 */
export class ReleasedKeys {
  /** The low half of a key, with the label in place of its last bit. */
  private readonly slots: Int32Array;
  /** By partition, the offset after the examples that were added. */
  readonly ends = new Map<string, number>();

  /** `size` is a power of two. */
  constructor(size = 1 << 22) {
    this.slots = new Int32Array(size);
  }

  /** After a rollback, examples from this offset on are joined anew, and their outcomes must not pass for repeats. */
  rewind(partition: string, offset: number): void {
    if (offset >= (this.ends.get(partition) ?? 0)) return;
    this.slots.fill(0);
    this.ends.clear();
  }

  add(high: number, low: number, label: number): void {
    const { slots } = this;
    const first = (high * WAYS) & (slots.length - 1);
    for (let at = first + WAYS - 1; at > first; at--) slots[at] = slots[at - 1];
    slots[first] = (low & ~1) | label;
  }

  labelOf(high: number, low: number): number | undefined {
    const { slots } = this;
    const first = (high * WAYS) & (slots.length - 1);
    for (let at = first; at < first + WAYS; at++) if (slots[at] >> 1 === low >> 1) return slots[at] & 1;
    return undefined;
  }
}
