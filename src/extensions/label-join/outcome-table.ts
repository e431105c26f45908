/** What is reckoned for an outcome: its 33 bytes, and the slack of arrays that grow. */
export const OUTCOME_BYTES = 64;
const LEAST_ROOM = 256;
const NONE = -1;

/**
 * Whether an outcome is in the counts, as one that an example has claimed or as a late one. One that is read again after
 * a restart may be, in another process's.
 */
export const Standing = { open: 0, claimed: 1, reread: 2, late: 3 } as const;

/** Outcomes in the order in which they came, chained by key. */
export class OutcomeTable {
  size = 0;
  times = new Float64Array(0);
  offsets = new Float64Array(0);
  standings = new Uint8Array(0);
  /** For each outcome: the halves of its key, and the outcome before it in its bucket. */
  private links = new Int32Array(0);
  private buckets = new Int32Array(0);

  constructor() {
    this.resize();
  }

  add(high: number, low: number, time: number, offset: number, standing: number): void {
    if (this.size === this.times.length) this.resize();
    const at = this.size++;
    this.times[at] = time;
    this.offsets[at] = offset;
    this.standings[at] = standing;
    this.links[3 * at] = high;
    this.links[3 * at + 1] = low;
    this.link(at);
  }

  /** The newest outcome with a key, or the next older than `after`; negative if there is none. */
  find(high: number, low: number, after = NONE): number {
    const { links, buckets } = this;
    let at = after === NONE ? buckets[high & (buckets.length - 1)] : links[3 * after + 2];
    while (at !== NONE && (links[3 * at] !== high || links[3 * at + 1] !== low)) at = links[3 * at + 2];
    return at;
  }

  /** The low half of an outcome's key. */
  lowAt(at: number): number {
    return this.links[3 * at + 1];
  }

  /** Drops the outcomes up to a time, and returns how many of them were open. */
  dropUntil(time: number): number {
    const { times, offsets, standings, links, size } = this;
    let kept = 0;
    let open = 0;
    for (let at = 0; at < size; at++) {
      if (times[at] <= time) {
        if (standings[at] === Standing.open) open++;
        continue;
      }
      times[kept] = times[at];
      offsets[kept] = offsets[at];
      standings[kept] = standings[at];
      links[3 * kept] = links[3 * at];
      links[3 * kept + 1] = links[3 * at + 1];
      kept++;
    }
    this.size = kept;
    if (kept < size) this.resize();
    return open;
  }

  private link(at: number): void {
    const { links, buckets } = this;
    const bucket = links[3 * at] & (buckets.length - 1);
    links[3 * at + 2] = buckets[bucket];
    buckets[bucket] = at;
  }

  /** Makes room for half as many again, unless it has about that, and chains them anew. */
  private resize(): void {
    const { size } = this;
    const room = Math.max(LEAST_ROOM, Math.ceil(1.5 * size));
    if (size === this.times.length || this.times.length > 1.25 * room) {
      const moved = <Items extends Float64Array | Int32Array | Uint8Array>(old: Items, width: number): Items => {
        const items = new (old.constructor as new (length: number) => Items)(width * room);
        items.set(old.subarray(0, width * size));
        return items;
      };
      this.times = moved(this.times, 1);
      this.offsets = moved(this.offsets, 1);
      this.standings = moved(this.standings, 1);
      this.links = moved(this.links, 3);
      this.buckets = new Int32Array(2 ** Math.floor(Math.log2(room)));
    }
    this.buckets.fill(NONE);
    for (let at = 0; at < size; at++) this.link(at);
  }
}
