/** The memory charged for one outcome: its 33 bytes, and the spare capacity of growing arrays. */
export const OUTCOME_BYTES = 64;
const MIN_CAPACITY = 256;
const NONE = -1;

/**
 * How an outcome has been counted. `open` is not counted yet, `claimed` is counted against a positive example, and
 * `late` is counted as late. `reread` was read again after a restart, so an earlier process may have counted it.
 */
export const OutcomeStatus = { open: 0, claimed: 1, reread: 2, late: 3 } as const;

/** A hash table of outcomes in typed arrays. Entries stay in arrival order, and each bucket is a linked list. */
export class OutcomeTable {
  size = 0;
  times = new Float64Array(0);
  offsets = new Float64Array(0);
  statuses = new Uint8Array(0);
  /** For each outcome: the halves of its key, and the outcome before it in its bucket. */
  private entries = new Int32Array(0);
  private buckets = new Int32Array(0);

  constructor() {
    this.resize();
  }

  add(high: number, low: number, time: number, offset: number, status: number): void {
    if (this.size === this.times.length) this.resize();
    const at = this.size++;
    this.times[at] = time;
    this.offsets[at] = offset;
    this.statuses[at] = status;
    this.entries[3 * at] = high;
    this.entries[3 * at + 1] = low;
    this.insert(at);
  }

  /** Returns the index of the newest outcome with a key, or of the next older than `after`, or -1. */
  find(high: number, low: number, after = NONE): number {
    const { entries, buckets } = this;
    let at = after === NONE ? buckets[high & (buckets.length - 1)] : entries[3 * after + 2];
    while (at !== NONE && (entries[3 * at] !== high || entries[3 * at + 1] !== low)) at = entries[3 * at + 2];
    return at;
  }

  /** Returns the low half of an outcome's key. */
  lowAt(at: number): number {
    return this.entries[3 * at + 1];
  }

  /** Evicts the outcomes up to a time, and returns how many of them were open. */
  evictUntil(time: number): number {
    const { times, offsets, statuses, entries, size } = this;
    let kept = 0;
    let open = 0;
    for (let at = 0; at < size; at++) {
      if (times[at] <= time) {
        if (statuses[at] === OutcomeStatus.open) open++;
        continue;
      }
      times[kept] = times[at];
      offsets[kept] = offsets[at];
      statuses[kept] = statuses[at];
      entries[3 * kept] = entries[3 * at];
      entries[3 * kept + 1] = entries[3 * at + 1];
      kept++;
    }
    this.size = kept;
    if (kept < size) this.resize();
    return open;
  }

  private insert(at: number): void {
    const { entries, buckets } = this;
    const bucket = entries[3 * at] & (buckets.length - 1);
    entries[3 * at + 2] = buckets[bucket];
    buckets[bucket] = at;
  }

  /** Sets the capacity to about 1.5 times the size, and rebuilds the buckets. */
  private resize(): void {
    const { size } = this;
    const capacity = Math.max(MIN_CAPACITY, Math.ceil(1.5 * size));
    if (size === this.times.length || this.times.length > 1.25 * capacity) {
      const moved = <Items extends Float64Array | Int32Array | Uint8Array>(old: Items, width: number): Items => {
        const items = new (old.constructor as new (length: number) => Items)(width * capacity);
        items.set(old.subarray(0, width * size));
        return items;
      };
      this.times = moved(this.times, 1);
      this.offsets = moved(this.offsets, 1);
      this.statuses = moved(this.statuses, 1);
      this.entries = moved(this.entries, 3);
      this.buckets = new Int32Array(2 ** Math.floor(Math.log2(capacity)));
    }
    this.buckets.fill(NONE);
    for (let at = 0; at < size; at++) this.insert(at);
  }
}
