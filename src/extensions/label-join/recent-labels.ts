const WAYS = 4;

/**
 * A set-associative cache of the latest labels by key, which tells a late or duplicate outcome from an unmatched one.
 * Only counts depend on the cache, so each bucket may forget all but its newest entries.
 */
export class RecentLabels {
  /** The low half of a key, with the label in place of its last bit. */
  private readonly slots: Int32Array;
  /** For each partition, the offset after the last example that was added. */
  readonly ends = new Map<string, number>();

  /** `size` is a power of two. */
  constructor(size = 1 << 22) {
    this.slots = new Int32Array(size);
  }

  /**
   * After a rollback, examples from this offset on are joined again, and their outcomes must not count as duplicates.
   */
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
