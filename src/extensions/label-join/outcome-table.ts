const MIN_CAPACITY = 256;
const NONE = -1;
/** The integers of an entry: the halves of its key, the entry before it in its bucket, and its partition. */
const Field = { high: 0, low: 1, previous: 2, partition: 3, count: 4 } as const;

/** The memory charged for one outcome: its 37 bytes, 16 more for a value and an id, and the arrays' spare capacity. */
export const outcomeBytes = (hasValues: boolean): number => (hasValues ? 96 : 64);

/**
 * How an outcome has been counted. `open` is not counted yet, `claimed` is counted against a positive example, and
 * `late` is counted as late. `reread` was read again after a restart, so an earlier process may have counted it.
 */
export const OutcomeStatus = { open: 0, claimed: 1, reread: 2, late: 3 } as const;

export interface Outcome {
  /** The halves of the key's 64-bit hash. */
  high: number;
  low: number;
  time: number;
  /** Its place in the topic. Both are 0 in files. */
  partition: number;
  offset: number;
  /** Its `outcomes.value`, and the hash of its `outcomes.id`. Each is NaN if it has none. */
  value: number;
  id: number;
}

/** A hash table of outcomes in typed arrays. Entries stay in arrival order, and each bucket is a linked list. */
export class OutcomeTable {
  size = 0;
  times = new Float64Array(0);
  offsets = new Float64Array(0);
  statuses = new Uint8Array(0);
  /** These two stay empty in a table without values. */
  values = new Float64Array(0);
  ids = new Float64Array(0);
  /** The offset of each partition's oldest entry. */
  firstOffsets: (number | undefined)[] = [];
  private entries = new Int32Array(0);
  private buckets = new Int32Array(0);

  constructor(readonly hasValues: boolean) {
    this.resize();
  }

  add({ high, low, time, partition, offset, value, id }: Outcome, status: number): void {
    if (this.size === this.times.length) this.resize();
    const at = this.size++;
    this.times[at] = time;
    this.offsets[at] = offset;
    this.statuses[at] = status;
    this.entries[Field.count * at + Field.high] = high;
    this.entries[Field.count * at + Field.low] = low;
    this.entries[Field.count * at + Field.partition] = partition;
    if (this.hasValues) {
      this.values[at] = value;
      this.ids[at] = id;
    }
    this.insert(at);
  }

  /** Returns the index of the newest outcome with a key, or of the next older than `after`, or -1. */
  find(high: number, low: number, after = NONE): number {
    const { entries, buckets } = this;
    let at = after === NONE ? buckets[high & (buckets.length - 1)] : entries[Field.count * after + Field.previous];
    while (at !== NONE && (entries[Field.count * at + Field.high] !== high || this.lowAt(at) !== low))
      at = entries[Field.count * at + Field.previous];
    return at;
  }

  /** Returns the low half of an outcome's key. */
  lowAt(at: number): number {
    return this.entries[Field.count * at + Field.low];
  }

  partitionAt(at: number): number {
    return this.entries[Field.count * at + Field.partition];
  }

  /** Evicts the outcomes up to a time, and returns how many of them were open. */
  evictUntil(time: number): number {
    const { times, statuses, size } = this;
    let kept = 0;
    let open = 0;
    for (let at = 0; at < size; at++) {
      if (times[at] > time) this.move(at, kept++);
      else if (statuses[at] === OutcomeStatus.open) open++;
    }
    this.size = kept;
    if (kept < size) this.resize();
    return open;
  }

  private move(from: number, to: number): void {
    const { entries } = this;
    this.times[to] = this.times[from];
    this.offsets[to] = this.offsets[from];
    this.statuses[to] = this.statuses[from];
    for (let field = 0; field < Field.count; field++)
      entries[Field.count * to + field] = entries[Field.count * from + field];
    if (!this.hasValues) return;
    this.values[to] = this.values[from];
    this.ids[to] = this.ids[from];
  }

  private insert(at: number): void {
    const { entries, buckets } = this;
    const bucket = entries[Field.count * at + Field.high] & (buckets.length - 1);
    entries[Field.count * at + Field.previous] = buckets[bucket];
    buckets[bucket] = at;
    this.firstOffsets[this.partitionAt(at)] ??= this.offsets[at];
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
      this.values = moved(this.values, Number(this.hasValues));
      this.ids = moved(this.ids, Number(this.hasValues));
      this.entries = moved(this.entries, Field.count);
      this.buckets = new Int32Array(2 ** Math.floor(Math.log2(capacity)));
    }
    this.buckets.fill(NONE);
    this.firstOffsets = [];
    for (let at = 0; at < size; at++) this.insert(at);
  }
}
