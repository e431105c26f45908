import { grown } from '../../base/bytes.js';
import { PINNED_SCALE, SEGMENTS } from '../../learning/key-layout.js';
import { BIAS_KEY } from '../../records/features/hash.js';
import type { TableSegment } from './segment.js';
import { CountMinSketch } from './sketch.js';
import { COUNT, SCALE, SEEN, STATE } from './slot.js';
import { KeyTable } from './table.js';

const MIN_CAPACITY = 16;
const SHARE_KEPT_AT_CAP = 0.875;
/** A longer gap between examples counts as a pause, and ages the keys by no more than this. */
const LONGEST_GAP = { seconds: 60, shareOfLifetime: 0.1 };

export interface MemoryPolicy {
  admitAfter: number;
  sketchBytes: number;
  /** 0 turns expiry off. */
  expireAfterSeconds: number;
  /** 0 leaves only the default cap. */
  maxBytes: number;
}

/** Decides which keys a table keeps, by admission, eviction at the memory cap, and expiry. */
export class Retention {
  sketch: CountMinSketch | undefined;
  /** The seconds during which examples have arrived. Time without examples does not make a key idle. */
  clock = 0;
  expired = 0;
  evicted = 0;
  notAdmitted = 0;
  private policy: MemoryPolicy = { admitAfter: 1, sketchBytes: 0, expireAfterSeconds: 0, maxBytes: 0 };
  private maxCapacity = Infinity;
  private defaultCapacity = Infinity;
  private nextToSweep = 0;
  /** Evictions share this array. One for each would often outlive two minor collections, and then wait for a full one. */
  private ranks = new Float32Array(0);

  constructor(
    private readonly table: KeyTable,
    private readonly weightOf: (state: Float32Array, at: number) => number,
  ) {}

  setPolicy(policy: MemoryPolicy): void {
    this.policy = policy;
    if (policy.admitAfter <= 1) this.sketch = undefined;
    else if (this.sketch?.cells.length !== policy.sketchBytes)
      this.sketch = new CountMinSketch(new Uint8Array(policy.sketchBytes));
    this.maxCapacity = policy.maxBytes > 0 ? this.capacityWithin(policy.maxBytes) : Infinity;
    for (const segment of this.table.segments) this.trim(segment);
  }

  /**
   * Sets the cap that applies when the policy has none. It only stops growth, so a larger restored or seeded model
   * stays whole.
   */
  setDefaultCap(bytes: number): void {
    this.defaultCapacity = Math.max(MIN_CAPACITY, this.capacityWithin(bytes));
  }

  private capacityWithin(bytes: number): number {
    return Math.floor(bytes / (SEGMENTS * 4 * this.table.width));
  }

  admits(high: number, low: number, count: number, scale: number): boolean {
    if (!this.sketch || scale === PINNED_SCALE || this.sketch.add(high, low, count) >= this.policy.admitAfter)
      return true;
    this.notAdmitted++;
    return false;
  }

  /** Makes space for one more key, by growing the segment or by evicting keys at the cap. */
  ensureCapacity(segment: TableSegment): void {
    const cap = this.policy.maxBytes > 0 ? this.maxCapacity : Math.max(this.defaultCapacity, segment.capacity);
    this.table.reserve(segment, segment.size + 1, cap);
    if (segment.size >= segment.limit) this.evict(segment, cap);
  }

  trim(segment: TableSegment): void {
    if (segment.capacity > this.maxCapacity) this.evict(segment, this.maxCapacity);
  }

  /** Drops a segment's least useful keys: those that add least to predictions, and were needed longest ago. */
  private evict(segment: TableSegment, capacity: number): void {
    const { words, floats, width } = segment;
    const usefulness = (at: number): number => {
      if (floats[at + SCALE] === PINNED_SCALE) return Infinity;
      const idleHours = Math.max(0, this.clock - words[at + SEEN]) / 3600;
      return Math.fround(
        ((Math.abs(this.weightOf(floats, at + STATE)) + 1e-4) * (words[at + COUNT] >>> 0)) / (1 + idleHours),
      );
    };
    if (this.ranks.length < segment.size) this.ranks = grown(this.ranks, segment.size);
    const ranked = this.ranks.subarray(0, segment.size);
    for (let at = 0, rank = 0; at < words.length; at += width) if (words[at + 1] !== 0) ranked[rank++] = usefulness(at);
    const excess = Math.max(0, segment.size - Math.floor(SHARE_KEPT_AT_CAP * KeyTable.keysWithin(capacity)));
    const threshold = excess > 0 ? ranked.sort()[excess - 1] : -1;
    const firstTie = ranked.indexOf(threshold);
    const ties = ranked.lastIndexOf(threshold) - firstTie + 1;
    // Ties are dropped evenly along the segment. Dropping the first would crowd the rest together, and slow every probe.
    let dropDebt = 0;
    const keep = (at: number): boolean => {
      const value = usefulness(at);
      if (value !== threshold) return value > threshold;
      dropDebt += excess - firstTie;
      if (dropDebt < ties) return true;
      dropDebt -= ties;
      return false;
    };
    this.evicted += this.table.retain(segment, keep, capacity);
  }

  /** Call this after learning new examples, with the seconds since the previous ones. */
  advanceAfterGap(seconds: number): void {
    const lifetime = this.policy.expireAfterSeconds || Infinity;
    this.advance(Math.min(seconds, LONGEST_GAP.seconds, LONGEST_GAP.shareOfLifetime * lifetime));
  }

  /**
   * Advances the clock and expires idle keys. It sweeps enough segments to cover all of them within a tenth of a key's
   * lifetime.
   */
  advance(seconds: number): void {
    this.clock += seconds;
    const { expireAfterSeconds } = this.policy;
    if (expireAfterSeconds === 0) return;
    const oldest = Math.floor(this.clock - expireAfterSeconds);
    const due = Math.min(SEGMENTS, Math.ceil((10 * SEGMENTS * seconds) / expireAfterSeconds));
    for (let swept = 0; swept < due; swept++) {
      const segment = this.table.segments[this.nextToSweep % SEGMENTS];
      this.nextToSweep++;
      const { words, floats } = segment;
      const neverExpires = (at: number): boolean =>
        (words[at] === BIAS_KEY.high && words[at + 1] === BIAS_KEY.low) || floats[at + SCALE] === PINNED_SCALE;
      this.expired += this.table.retain(segment, (at) => words[at + SEEN] >= oldest || neverExpires(at));
    }
  }
}
