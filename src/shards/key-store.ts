import { HEAD_WIDTH, SCALE_PLACE, type Shape, widthOf } from '../models/wire.js';
import { type Change, type Groups, MAX_ACCUMULATOR } from '../optimizers/groups.js';
import type { Optimizer, OptimizerSettings } from '../optimizers/optimizer.js';
import { createGroups, createOptimizer, plainVector } from '../optimizers/registry.js';
import { Entry } from '../storage/model-file.js';
import { floatsOf } from '../vectors.js';
import { Retention } from './retention.js';
import { COUNT, SCALE, SEEN, STATE } from './slot.js';
import { compact, RUN_KEYS, type Segment, Table } from './table.js';

const MISPLACED = new Int32Array(RUN_KEYS + 1);

/** Counts are unsigned. */
const MAX_COUNT = -1;

/** The weights of one shard, or of a loaded model: what is kept for each key, and how pulls and pushes reach it. */
export class KeyStore {
  readonly table: Table;
  /** Floats for each key in a pull and in a push. */
  readonly width: number;
  readonly retention: Retention;
  readonly shape: Shape | undefined;
  private optimizer: Optimizer;
  private groups: Groups | undefined;

  constructor(private settings: OptimizerSettings) {
    this.optimizer = createOptimizer(settings);
    this.width = widthOf(settings.vector);
    this.shape = settings.vector;
    this.groups = createGroups(settings, this.optimizer);
    this.table = new Table(STATE + this.optimizer.width + (this.groups?.width ?? 0));
    this.retention = new Retention(this.table, (state, at) => this.optimizer.weight(state, at));
  }

  get entryWords(): number {
    return Entry.words + this.width - HEAD_WIDTH;
  }

  /** A store that gives back exactly the weights that are loaded into it. */
  static forScoring(shape?: Shape): KeyStore {
    const vector = shape && plainVector(shape);
    return new KeyStore({ type: 'sgd', learningRate: 0, beta: 1, l1: 0, l2: 0, halfLife: 0, vector });
  }

  /** Restates every key for the new settings, so that no weight changes until it is next pushed. */
  setOptimizer(settings: OptimizerSettings): void {
    const isSame = (['type', 'learningRate', 'beta', 'l1', 'l2'] as const).every(
      (name) => settings[name] === this.settings[name],
    );
    const [before, after] = [this.optimizer, createOptimizer(settings)];
    this.settings = settings;
    this.optimizer = after;
    const [groups, floatsOfKey] = [this.groups, new Float32Array(this.width)];
    this.groups = createGroups(settings, after);
    if (isSame) return;
    for (const segment of this.table.segments) {
      segment.freeze();
      const { words, floats, width } = segment;
      for (let at = 0; at < words.length; at += width) {
        if (words[at + 1] === 0) continue;
        after.seed(floats, at + STATE, before.weight(floats, at + STATE), floats[at + STATE + 1]);
        groups?.read(floats, at + STATE, floatsOfKey, 0);
        this.groups?.write(floats, at + STATE, floatsOfKey, 0);
      }
    }
  }

  /** Keys that come grouped by segment are found fastest. It leaves in `places` a guess at where each one's slot is. */
  pull(
    keys: Int32Array,
    pulled: Float32Array = new Float32Array((keys.length / 2) * this.width),
    places: Int32Array = new Int32Array(keys.length / 2),
  ): Float32Array {
    for (let first = 0, end = 0; 2 * first < keys.length; first = end) {
      const segment = this.table.segmentOf(keys[2 * first]);
      end = this.table.endOfRun(keys, first);
      segment.probeAll(keys, first, end, places);
      for (let key = this.read(segment, keys, first, end, places, pulled); key < end; ) {
        places[key] = segment.probe(keys[2 * key], keys[2 * key + 1]);
        key = this.read(segment, keys, key, end, places, pulled);
      }
      for (let key = first; this.groups && key < end; key++)
        this.groups.read(segment.floats, places[key] + STATE, pulled, key * this.width + HEAD_WIDTH);
    }
    return pulled;
  }

  /** Stops at a key whose place holds another. An empty slot is all zeros, and reads as a key that has learned nothing. */
  private read(
    segment: Segment,
    keys: Int32Array,
    first: number,
    end: number,
    places: Int32Array,
    pulled: Float32Array,
  ): number {
    const { optimizer, width } = this;
    const { words, floats } = segment;
    for (let key = first; key < end; key++) {
      const at = places[key];
      const low = words[(at + 1) | 0];
      if (((words[at] ^ keys[key << 1]) | (low ^ keys[(key << 1) | 1])) & ((low | (0 - low)) >> 31)) return key;
      const to = Math.imul(width, key);
      const weight = optimizer.weight(floats, (at + STATE) | 0);
      const accumulator = floats[(at + STATE + 1) | 0];
      pulled[(to + 2) | 0] = floats[(at + SCALE) | 0];
      pulled[(to + 1) | 0] = accumulator;
      pulled[to] = weight;
    }
    return end;
  }

  /** `places` may come from any pull, and saves the search if that was for the same keys. It is overwritten. */
  push(
    keys: Int32Array,
    values: Float32Array,
    counts: Int32Array,
    places: Int32Array = new Int32Array(counts.length),
  ): void {
    if (this.groups?.prepare) this.prepare(this.groups, keys, values, counts);
    for (let first = 0, settled = 0; first < counts.length; first = settled) {
      const segment = this.table.segmentOf(keys[2 * first]);
      const end = this.table.endOfRun(keys, first);
      settled = this.settle(segment, keys, first, end, values, counts, places);
      for (let key = first; key < settled && segment.undo; key++) if (places[key] >= 0) segment.preserve(places[key]);
      this.update(segment, first, settled, values, counts, places);
      if (this.groups) this.updateGroups(this.groups, segment, first, settled, values, counts, places);
      if (settled < end) this.retention.makeRoom(segment);
    }
  }

  /** Makes keys give these floats when pulled. Those with a scale of 0 are passed over; `counts` adds to the keys' own. */
  set(keys: Int32Array, pulled: Float32Array, counts?: Int32Array): void {
    for (let key = 0, from = 0; 2 * key < keys.length; key++, from += this.width) {
      if (!(pulled[from + SCALE_PLACE] > 0)) continue;
      const [high, low] = [keys[2 * key], keys[2 * key + 1]];
      const segment = this.table.segmentOf(high);
      if (segment.words[segment.probe(high, low) + 1] === 0) {
        if (counts && !this.retention.admits(high, low, counts[key], pulled[from + SCALE_PLACE])) continue;
        if (segment.size >= segment.limit) this.retention.makeRoom(segment);
        segment.size++;
      }
      const { words, floats } = segment;
      const at = segment.probe(high, low);
      segment.preserve(at);
      words[at] = high;
      words[at + 1] = low;
      words[at + COUNT] = Math.min(MAX_COUNT >>> 0, (words[at + COUNT] >>> 0) + (counts?.[key] ?? 0));
      words[at + SEEN] = this.retention.clock;
      floats[at + SCALE] = pulled[from + SCALE_PLACE];
      this.optimizer.seed(floats, at + STATE, pulled[from], pulled[from + 1]);
      this.groups?.write(floats, at + STATE, pulled, from + HEAD_WIDTH);
    }
  }

  /**
   * Corrects the places of a run, and gives new keys a slot; one that is too rare for that gets the place -1. It returns
   * where it had to stop for lack of room.
   */
  private settle(
    segment: Segment,
    keys: Int32Array,
    first: number,
    end: number,
    values: Float32Array,
    counts: Int32Array,
    places: Int32Array,
  ): number {
    const { words, floats } = segment;
    const misplaced = segment.misplaced(keys, first, end, places, MISPLACED);
    for (let item = 0; item < misplaced; item++) {
      const key = MISPLACED[item];
      const high = keys[2 * key];
      const low = keys[2 * key + 1];
      const at = segment.probe(high, low);
      if (words[at + 1] === 0) {
        if (counts[key] > 0 && segment.size >= segment.limit) return key;
        places[key] = -1;
        if (counts[key] === 0 || !this.retention.admits(high, low, counts[key], values[this.width * key + SCALE_PLACE]))
          continue;
        segment.preserve(at);
        words[at] = high;
        words[at + 1] = low;
        floats[at + SCALE] = values[this.width * key + SCALE_PLACE];
        this.groups?.start(floats, at + STATE, high, low);
        segment.size++;
      }
      places[key] = at;
    }
    return end;
  }

  private update(
    { words, floats }: Segment,
    first: number,
    end: number,
    values: Float32Array,
    counts: Int32Array,
    places: Int32Array,
  ): void {
    const { optimizer, width } = this;
    const now = Math.floor(this.retention.clock) | 0;
    const { halfLife } = this.settings;
    for (let key = first; key < end; key++) {
      const count = counts[key];
      const at = places[key];
      if (count === 0 || at < 0) continue;
      const from = Math.imul(width, key);
      const largest = values[(from + 2) | 0];
      const gradient = values[from];
      const seen = words[(at + COUNT) | 0] >>> 0;
      const scale = floats[(at + SCALE) | 0];
      let accumulator = floats[(at + STATE + 1) | 0];
      if (halfLife > 0) accumulator *= 2 ** (-count / halfLife);
      accumulator += values[(from + 1) | 0];
      optimizer.update(
        floats,
        (at + STATE) | 0,
        gradient,
        accumulator < MAX_ACCUMULATOR ? accumulator : MAX_ACCUMULATOR,
        count,
      );
      // The better known a key is, the less one push may stretch its scale, so that an outlier cannot silence it.
      if (largest > scale) floats[at + SCALE] = Math.min(largest, scale * (1 + 8 / Math.sqrt(seen + 1)));
      words[(at + COUNT) | 0] = (seen + count) >>> 0 < seen ? MAX_COUNT : (seen + count) | 0;
      words[(at + SEEN) | 0] = now;
    }
  }

  private prepare(groups: Groups, keys: Int32Array, values: Float32Array, counts: Int32Array): void {
    for (let index = 0; index < counts.length; index++) {
      if (counts[index] === 0) continue;
      const [high, low] = [keys[2 * index], keys[2 * index + 1]];
      const segment = this.table.segmentOf(high);
      const at = segment.probe(high, low);
      const change = { high, low, index, values, from: index * this.width, count: counts[index], seen: 0 };
      groups.prepare?.(segment.words[at + 1] === 0 ? undefined : segment.floats, at + STATE, change);
    }
  }

  private updateGroups(
    groups: Groups,
    { words, floats }: Segment,
    first: number,
    end: number,
    values: Float32Array,
    counts: Int32Array,
    places: Int32Array,
  ): void {
    const change: Change = { high: 0, low: 0, index: 0, from: 0, values, count: 0, seen: 0 };
    for (let key = first; key < end; key++) {
      const at = places[key];
      if (counts[key] === 0 || at < 0) continue;
      change.high = words[at];
      change.low = words[at + 1];
      change.index = key;
      change.from = key * this.width;
      change.count = counts[key];
      change.seen = words[at + COUNT] >>> 0;
      groups.update(floats, at + STATE, change);
    }
  }

  /** The slots of one segment, without the empty ones. */
  slotsOf(index: number): Int32Array {
    const { words, width, size } = this.table.segments[index];
    return compact(words, new Int32Array(size * width), width);
  }

  /** Takes over slots of one segment from a store whose clock read `theirClock`. */
  adopt(slots: Int32Array, theirClock: number): void {
    const shift = Math.floor(this.retention.clock) - Math.floor(theirClock);
    for (let at = 0; at < slots.length; at += this.table.width) slots[at + SEEN] += shift;
    this.table.addBlock(slots);
  }

  /** One segment's keys as a model file holds them. */
  entriesOf(index: number): Int32Array {
    const { words, floats, width, size } = this.table.segments[index];
    const entries = new Int32Array(size * this.entryWords);
    const numbers = floatsOf(entries);
    for (let at = 0, to = 0; at < words.length; at += width) {
      if (words[at + 1] === 0) continue;
      entries[to + Entry.high] = words[at];
      entries[to + Entry.low] = words[at + 1];
      entries[to + Entry.count] = words[at + COUNT];
      numbers[to + Entry.scale] = floats[at + SCALE];
      numbers[to + Entry.weight] = this.optimizer.weight(floats, at + STATE);
      numbers[to + Entry.accumulator] = floats[at + STATE + 1];
      this.groups?.read(floats, at + STATE, numbers, to + Entry.words);
      to += this.entryWords;
    }
    return entries;
  }

  /** Sets keys of one segment from a model file's entries. */
  load(entries: Int32Array): void {
    const { width } = this.table;
    const numbers = floatsOf(entries);
    const slots = new Int32Array((entries.length / this.entryWords) * width);
    const floats = floatsOf(slots);
    for (let from = 0, at = 0; from < entries.length; from += this.entryWords, at += width) {
      slots[at] = entries[from + Entry.high];
      slots[at + 1] = entries[from + Entry.low];
      slots[at + COUNT] = entries[from + Entry.count];
      slots[at + SEEN] = this.retention.clock;
      floats[at + SCALE] = numbers[from + Entry.scale];
      this.optimizer.seed(floats, at + STATE, numbers[from + Entry.weight], numbers[from + Entry.accumulator]);
      this.groups?.write(floats, at + STATE, numbers, from + Entry.words);
    }
    this.table.addBlock(slots);
    if (slots.length > 0) this.retention.trim(this.table.segmentOf(slots[0]));
  }
}
