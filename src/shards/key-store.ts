import { BIAS_KEY } from '../features/hash.js';
import { WIRE_WIDTH } from '../models/linear.js';
import type { Optimizer, OptimizerSettings } from '../optimizers/optimizer.js';
import { createOptimizer } from '../optimizers/registry.js';
import { floatsOf } from '../rpc/link.js';
import { Entry } from '../storage/model-file.js';
import { CountMinSketch } from './sketch.js';
import { compact, SEGMENTS, type Segment, Table } from './table.js';

/** The words of a slot after its key. The optimiser's state comes last. */
const COUNT = 2;
const SEEN = 3;
const SCALE = 4;
const STATE = 5;

const MAX_COUNT = 0xffffffff;
const MAX_ACCUMULATOR = 1e36;
const SHARE_KEPT_AT_CAP = 0.875;

export interface MemoryPolicy {
  admitAfter: number;
  sketchBytes: number;
  /** 0 turns each of these two off. */
  expireAfterSeconds: number;
  maxBytes: number;
}

/** The weights of one shard, or of a loaded model: what is kept for each key, and which keys are kept. */
export class KeyStore {
  readonly table: Table;
  sketch: CountMinSketch | undefined;
  /** Seconds for which this state has been in service. Time spent stopped does not make a key idle. */
  clock = 0;
  expired = 0;
  evicted = 0;
  notAdmitted = 0;
  private optimizer: Optimizer;
  private policy: MemoryPolicy = { admitAfter: 1, sketchBytes: 0, expireAfterSeconds: 0, maxBytes: 0 };
  private maxCapacity = Infinity;
  private nextToSweep = 0;

  constructor(private settings: OptimizerSettings) {
    this.optimizer = createOptimizer(settings);
    this.table = new Table(STATE + this.optimizer.width);
  }

  /** A store that gives back exactly the weights that are loaded into it. */
  static forScoring(): KeyStore {
    return new KeyStore({ type: 'sgd', learningRate: 0, beta: 1, l1: 0, l2: 0, halfLife: 0 });
  }

  /** Restates every key for the new settings, so that no weight changes until it is next pushed. */
  setOptimizer(settings: OptimizerSettings): void {
    const isSame = (['type', 'learningRate', 'beta', 'l1', 'l2'] as const).every(
      (name) => settings[name] === this.settings[name],
    );
    const [before, after] = [this.optimizer, createOptimizer(settings)];
    this.settings = settings;
    this.optimizer = after;
    if (isSame) return;
    for (const segment of this.table.segments) {
      segment.freeze();
      const { words, floats, width } = segment;
      for (let at = 0; at < words.length; at += width) {
        if (words[at + 1] !== 0)
          after.seed(floats, at + STATE, before.weight(floats, at + STATE), floats[at + STATE + 1]);
      }
    }
  }

  setPolicy(policy: MemoryPolicy): void {
    this.policy = policy;
    if (policy.admitAfter <= 1) this.sketch = undefined;
    else if (this.sketch?.cells.length !== policy.sketchBytes)
      this.sketch = new CountMinSketch(new Uint8Array(policy.sketchBytes));
    this.maxCapacity = policy.maxBytes > 0 ? Math.floor(policy.maxBytes / (SEGMENTS * 4 * this.table.width)) : Infinity;
    for (const segment of this.table.segments) if (segment.capacity > this.maxCapacity) this.evict(segment);
  }

  /** Keys that come grouped by segment are found fastest. */
  pull(keys: Int32Array): Float32Array {
    const pulled = new Float32Array((keys.length / 2) * WIRE_WIDTH);
    for (let first = 0, end = 0; 2 * first < keys.length; first = end) {
      end = this.table.prefetch(keys, first);
      this.pullRun(this.table.segmentOf(keys[2 * first]), keys, first, end, pulled);
    }
    return pulled;
  }

  private pullRun(segment: Segment, keys: Int32Array, first: number, end: number, pulled: Float32Array): void {
    const { optimizer } = this;
    const { words, floats } = segment;
    for (let key = first; key < end; key++) {
      const at = segment.probe(keys[2 * key], keys[2 * key + 1]);
      if (words[at + 1] === 0) continue;
      pulled[WIRE_WIDTH * key] = optimizer.weight(floats, at + STATE);
      pulled[WIRE_WIDTH * key + 1] = floats[at + STATE + 1];
      pulled[WIRE_WIDTH * key + 2] = floats[at + SCALE];
    }
  }

  push(keys: Int32Array, values: Float32Array, counts: Int32Array): void {
    for (let first = 0, end = 0; first < counts.length; first = end) {
      end = this.table.prefetch(keys, first);
      this.pushRun(this.table.segmentOf(keys[2 * first]), keys, first, end, values, counts);
    }
  }

  private pushRun(
    segment: Segment,
    keys: Int32Array,
    first: number,
    end: number,
    values: Float32Array,
    counts: Int32Array,
  ): void {
    const { optimizer } = this;
    const now = Math.floor(this.clock) | 0;
    const { halfLife } = this.settings;
    for (let key = first; key < end; key++) {
      const count = counts[key];
      if (count === 0) continue;
      const largest = values[WIRE_WIDTH * key + 2];
      let at = segment.probe(keys[2 * key], keys[2 * key + 1]);
      if (segment.words[at + 1] === 0) {
        at = this.admit(segment, at, keys[2 * key], keys[2 * key + 1], count);
        if (at < 0) continue;
        segment.floats[at + SCALE] = largest;
      } else if (segment.undo) segment.preserve(at);
      const { words, floats } = segment;
      const seen = words[at + COUNT] >>> 0;
      // The better known a key is, the less one push may stretch its scale, so that an outlier cannot silence it.
      if (largest > floats[at + SCALE])
        floats[at + SCALE] = Math.min(largest, floats[at + SCALE] * (1 + 8 / Math.sqrt(seen + 1)));
      words[at + COUNT] = seen + count < MAX_COUNT ? seen + count : MAX_COUNT;
      words[at + SEEN] = now;
      const remembered = halfLife > 0 ? floats[at + STATE + 1] * 2 ** (-count / halfLife) : floats[at + STATE + 1];
      const accumulator = remembered + values[WIRE_WIDTH * key + 1];
      optimizer.update(
        floats,
        at + STATE,
        values[WIRE_WIDTH * key],
        accumulator < MAX_ACCUMULATOR ? accumulator : MAX_ACCUMULATOR,
        count,
      );
    }
  }

  /** Gives a new key a slot, or returns -1 while it is too rare to have one. */
  private admit(segment: Segment, empty: number, high: number, low: number, count: number): number {
    if (this.sketch && this.sketch.add(high, low, count) < this.policy.admitAfter) {
      this.notAdmitted++;
      return -1;
    }
    let at = empty;
    if (segment.size >= segment.limit) {
      this.table.reserve(segment, segment.size + 1, this.maxCapacity);
      if (segment.size >= segment.limit) this.evict(segment);
      at = segment.probe(high, low);
    }
    segment.preserve(at);
    segment.words[at] = high;
    segment.words[at + 1] = low;
    segment.size++;
    return at;
  }

  /** Drops a segment's least useful keys: those that add least to predictions, and were needed longest ago. */
  private evict(segment: Segment): void {
    const { words, floats, width } = segment;
    const usefulness = (at: number): number => {
      const idleHours = Math.max(0, this.clock - words[at + SEEN]) / 3600;
      return Math.fround(
        ((Math.abs(this.optimizer.weight(floats, at + STATE)) + 1e-4) * (words[at + COUNT] >>> 0)) / (1 + idleHours),
      );
    };
    const ranked = new Float32Array(segment.size);
    for (let at = 0, rank = 0; at < words.length; at += width) if (words[at + 1] !== 0) ranked[rank++] = usefulness(at);
    const excess = Math.max(0, segment.size - Math.floor(SHARE_KEPT_AT_CAP * Table.keysWithin(this.maxCapacity)));
    const threshold = excess > 0 ? ranked.sort()[excess - 1] : -1;
    const firstTie = ranked.indexOf(threshold);
    const ties = ranked.lastIndexOf(threshold) - firstTie + 1;
    // Ties are dropped evenly along the segment. Dropping the first would crowd the rest together, and slow every probe.
    let owed = 0;
    const keep = (at: number): boolean => {
      const value = usefulness(at);
      if (value !== threshold) return value > threshold;
      owed += excess - firstTie;
      if (owed < ties) return true;
      owed -= ties;
      return false;
    };
    this.evicted += this.table.retain(segment, keep, this.maxCapacity);
  }

  /** Moves the clock on, and looks for idle keys in enough segments to cover all within a tenth of their lifetime. */
  advance(seconds: number): void {
    this.clock += seconds;
    const { expireAfterSeconds } = this.policy;
    if (expireAfterSeconds === 0) return;
    const oldest = Math.floor(this.clock - expireAfterSeconds);
    const due = Math.min(SEGMENTS, Math.ceil((10 * SEGMENTS * seconds) / expireAfterSeconds));
    for (let swept = 0; swept < due; swept++) {
      const segment = this.table.segments[this.nextToSweep++ % SEGMENTS];
      const { words } = segment;
      const isBias = (at: number): boolean => words[at] === BIAS_KEY.high && words[at + 1] === BIAS_KEY.low;
      this.expired += this.table.retain(segment, (at) => words[at + SEEN] >= oldest || isBias(at));
    }
  }

  /** The slots of one segment, without the empty ones. */
  slotsOf(index: number): Int32Array {
    const { words, width, size } = this.table.segments[index];
    return compact(words, new Int32Array(size * width), width);
  }

  /** Takes over slots of one segment from a store whose clock read `theirClock`. */
  adopt(slots: Int32Array, theirClock: number): void {
    const shift = Math.floor(this.clock) - Math.floor(theirClock);
    for (let at = 0; at < slots.length; at += this.table.width) slots[at + SEEN] += shift;
    this.table.addBlock(slots);
  }

  /** One segment's keys as a model file holds them. */
  entriesOf(index: number): Int32Array {
    const { words, floats, width, size } = this.table.segments[index];
    const entries = new Int32Array(size * Entry.words);
    const numbers = floatsOf(entries);
    for (let at = 0, to = 0; at < words.length; at += width) {
      if (words[at + 1] === 0) continue;
      entries[to + Entry.high] = words[at];
      entries[to + Entry.low] = words[at + 1];
      entries[to + Entry.count] = words[at + COUNT];
      numbers[to + Entry.scale] = floats[at + SCALE];
      numbers[to + Entry.weight] = this.optimizer.weight(floats, at + STATE);
      numbers[to + Entry.accumulator] = floats[at + STATE + 1];
      to += Entry.words;
    }
    return entries;
  }

  /** Sets keys of one segment from a model file's entries. */
  load(entries: Int32Array): void {
    const { width } = this.table;
    const numbers = floatsOf(entries);
    const slots = new Int32Array((entries.length / Entry.words) * width);
    const floats = floatsOf(slots);
    for (let from = 0, at = 0; from < entries.length; from += Entry.words, at += width) {
      slots[at] = entries[from + Entry.high];
      slots[at + 1] = entries[from + Entry.low];
      slots[at + COUNT] = entries[from + Entry.count];
      slots[at + SEEN] = this.clock;
      floats[at + SCALE] = numbers[from + Entry.scale];
      this.optimizer.seed(floats, at + STATE, numbers[from + Entry.weight], numbers[from + Entry.accumulator]);
    }
    this.table.addBlock(slots);
    if (slots.length > 0 && this.table.segmentOf(slots[0]).capacity > this.maxCapacity)
      this.evict(this.table.segmentOf(slots[0]));
  }
}
