import { copyBytes } from '../../base/bytes.js';
import { bytesOf } from '../../base/vectors.js';
import { HEAD_WIDTH, SCALE_PLACE, type Shape, widthOf } from '../../learning/key-layout.js';
import { laneShapeOf, mergeBlendState, startingBlendState } from '../../learning/lanes.js';
import { type KeyCounts, KeyEntry } from '../../learning/model-file.js';
import { createGroupRule, createOptimizer, plainVector } from '../../learning/optimizers/create.js';
import { decayOf, type GroupRule, type KeyPush, MAX_ACCUMULATOR } from '../../learning/optimizers/groups.js';
import {
  type KernelRule,
  type LaneOptimizer,
  type Optimizer,
  type OptimizerSettings,
  STATE_WIDTH,
} from '../../learning/optimizers/optimizer.js';
import { hasLanes, NO_OPTIMIZER } from '../../learning/optimizers/optimizer-type.js';
import { entriesOf, nonzeroIn, type SlotFormat, slotsOf } from './model-entries.js';
import { Retention } from './retention.js';
import type { Slab } from './slab.js';
import { COUNT, SCALE, SEEN, STATE } from './slot.js';
import { compact, KeyTable } from './table.js';

/** A run of fewer keys than this is read in JavaScript, which costs less than a call to the kernel. */
const SHORT_RUN = 8;
/**
 * Fewer words than this are copied in a loop, without making views. Unsorted keys reach a slab one or two at a time.
 */
const SHORT_COPY = 64;

/** Copies `length` words or floats, starting at `from`, to the start of a slab's staging array. */
function stage(
  source: Int32Array | Float32Array,
  from: number,
  length: number,
  target: Int32Array | Float32Array,
): void {
  if (length < SHORT_COPY) for (let at = 0; at < length; at++) target[at] = source[from + at];
  else copyBytes(new Uint8Array(source.buffer, source.byteOffset + 4 * from, 4 * length), bytesOf(target), 0);
}

const MAX_COUNT = 2 ** 32 - 1;

/** The weights and optimiser state of one shard, or of a loaded model. It answers pulls and applies pushes. */
export class KeyStore {
  readonly table: KeyTable;
  /** Floats for each key in a pull. */
  readonly width: number;
  readonly retention: Retention;
  readonly shape: Shape | undefined;
  /** The shape and the floats of a key in a pull for learning and in a push. They differ only if there are lanes. */
  readonly learningShape: Shape | undefined;
  readonly learningWidth: number;
  /** The blend state, if the optimiser has lanes. */
  readonly blend: Float32Array | undefined;
  private optimizer: Optimizer;
  private groups: GroupRule | undefined;

  constructor(private settings: OptimizerSettings) {
    this.optimizer = createOptimizer(settings);
    this.width = widthOf(settings.vector);
    this.shape = settings.vector;
    this.blend = hasLanes(settings) ? startingBlendState() : undefined;
    this.learningShape = this.blend ? laneShapeOf(this.shape) : this.shape;
    this.learningWidth = widthOf(this.learningShape);
    this.serveBlend();
    this.groups = createGroupRule(settings, this.optimizer);
    this.table = new KeyTable(STATE + (this.optimizer.stateWidth ?? STATE_WIDTH) + (this.groups?.width ?? 0));
    this.retention = new Retention(this.table, (state, at) => this.optimizer.weight(state, at));
  }

  get entryWords(): number {
    return KeyEntry.words + this.width - HEAD_WIDTH;
  }

  /** Creates a store that returns exactly the weights that are loaded into it. */
  static forScoring(shape?: Shape): KeyStore {
    const vector = shape && plainVector(shape);
    return new KeyStore({ type: NO_OPTIMIZER, learningRate: 0, beta: 1, l1: 0, l2: 0, halfLife: 0, vector });
  }

  private get slotFormat(): SlotFormat {
    return { optimizer: this.optimizer, groups: this.groups, shape: this.shape, entryWords: this.entryWords };
  }

  private get lanes(): LaneOptimizer | undefined {
    return this.blend && (this.optimizer as LaneOptimizer);
  }

  /** The rule of the groups that are learned from gradients. Classes are left out if they learn in lanes. */
  private get pushedGroups(): GroupRule | undefined {
    return this.blend && this.shape?.size === 1 ? undefined : this.groups;
  }

  private serveBlend(): void {
    if (this.blend) this.lanes?.serve(this.blend);
  }

  setBlend(state: ArrayLike<number>): void {
    this.blend?.set(state);
    this.serveBlend();
  }

  pushBlend(pushed: Float32Array): void {
    if (this.blend) mergeBlendState(this.blend, pushed);
    this.serveBlend();
  }

  /**
   * Converts every key's state to the new settings, so that no weight changes until its next push. A change to or from
   * lanes needs a new store, because the slots differ in size.
   */
  setOptimizer(settings: OptimizerSettings): void {
    const isSame = (['type', 'learningRate', 'beta', 'l1', 'l2'] as const).every(
      (name) => settings[name] === this.settings[name],
    );
    const before = this.optimizer;
    const after = createOptimizer(settings);
    this.settings = settings;
    this.optimizer = after;
    this.serveBlend();
    const groups = this.groups;
    const groupFloats = new Float32Array(this.width);
    this.groups = createGroupRule(settings, after);
    if (isSame) return;
    for (const segment of this.table.segments) {
      segment.freeze();
      const { words, floats, width } = segment;
      for (let at = 0; at < words.length; at += width) {
        if (words[at + 1] === 0) continue;
        after.seed(floats, at + STATE, before.weight(floats, at + STATE), floats[at + STATE + 1]);
        groups?.read(floats, at + STATE, groupFloats, 0);
        this.groups?.write(floats, at + STATE, groupFloats, 0);
      }
    }
  }

  /**
   * Returns `width` floats for each key. Keys that are grouped by segment are found fastest. `places` receives the
   * index of each key's slot, which a later push can use as a hint.
   */
  pull(
    keys: Int32Array,
    pulled: Float32Array = new Float32Array((keys.length / 2) * this.width),
    places: Int32Array = new Int32Array(keys.length / 2),
  ): Float32Array {
    const { table, width, groups } = this;
    const { kernel } = this.optimizer;
    for (let first = 0, count = 0; 2 * first < keys.length; first += count) {
      const { slab } = table.segmentOf(keys[2 * first]);
      count = this.runLength(slab, keys, first, width);
      if (!kernel || count < SHORT_RUN) {
        for (let key = first; key < first + count; key++) this.readHead(keys, key, pulled, places);
      } else count = this.readRun(slab, kernel, width, keys, first, count, pulled, places);
      for (let key = first; groups && key < first + count; key++)
        groups.read(table.segmentOf(keys[2 * key]).floats, places[key] + STATE, pulled, key * width + HEAD_WIDTH);
    }
    return pulled;
  }

  /** Like `pull`, but returns `learningWidth` floats for each key. */
  pullForLearning(
    keys: Int32Array,
    pulled: Float32Array = new Float32Array((keys.length / 2) * this.learningWidth),
    places: Int32Array = new Int32Array(keys.length / 2),
  ): Float32Array {
    const { table, lanes, learningWidth, pushedGroups } = this;
    if (!lanes) return this.pull(keys, pulled, places);
    for (let first = 0; 2 * first < keys.length; ) {
      const { slab } = table.segmentOf(keys[2 * first]);
      const count = this.runLength(slab, keys, first, learningWidth);
      const end = first + this.readRun(slab, lanes.laneKernel, learningWidth, keys, first, count, pulled, places);
      for (let key = first; pushedGroups && key < end; key++) {
        const to = (key + 1) * learningWidth - pushedGroups.width;
        pushedGroups.read(table.segmentOf(keys[2 * key]).floats, places[key] + STATE, pulled, to);
      }
      first = end;
    }
    return pulled;
  }

  /** Reads up to `count` keys with a kernel, and returns how many of them belonged to the slab. */
  private readRun(
    slab: Slab,
    kernel: KernelRule,
    width: number,
    keys: Int32Array,
    first: number,
    count: number,
    pulled: Float32Array,
    places: Int32Array,
  ): number {
    stage(keys, 2 * first, 2 * count, slab.keys);
    const found = slab.pull(count, this.table.width, width, kernel);
    copyBytes(bytesOf(slab.values.subarray(0, found * width)), bytesOf(pulled), 4 * first * width);
    places.set(slab.places.subarray(0, found), first);
    return found;
  }

  /**
   * Estimates how many keys from `first` on belong to a slab. The kernel stops early if it meets a key of another slab.
   */
  private runLength(slab: Slab, keys: Int32Array, first: number, width: number): number {
    const maxKeys = Math.min(keys.length / 2 - first, slab.counts.length, Math.floor(slab.values.length / width));
    let count = 1;
    while (count < maxKeys && this.table.segmentOf(keys[2 * (first + count)]).slab === slab)
      count += count < SHORT_RUN ? 1 : count;
    return Math.min(count, maxKeys);
  }

  private readHead(keys: Int32Array, key: number, pulled: Float32Array, places: Int32Array): void {
    const segment = this.table.segmentOf(keys[2 * key]);
    const at = segment.probe(keys[2 * key], keys[2 * key + 1]);
    places[key] = at;
    pulled[this.width * key] = this.optimizer.weight(segment.floats, at + STATE);
    pulled[this.width * key + 1] = segment.floats[at + STATE + 1];
    pulled[this.width * key + SCALE_PLACE] = segment.floats[at + SCALE];
  }

  /**
   * Applies summed gradients. `places` is a hint that may come from any pull. If it is for the same keys, it saves the
   * search.
   */
  push(
    keys: Int32Array,
    values: Float32Array,
    counts: Int32Array,
    places: Int32Array = new Int32Array(counts.length),
  ): void {
    if (this.groups?.prepare) this.prepare(this.groups, keys, values, counts);
    for (let first = 0; first < counts.length; ) {
      const { slab } = this.table.segmentOf(keys[2 * first]);
      const count = this.runLength(slab, keys, first, this.learningWidth);
      stage(keys, 2 * first, 2 * count, slab.keys);
      stage(counts, first, count, slab.counts);
      stage(values, this.learningWidth * first, this.learningWidth * count, slab.values);
      stage(places, first, count, slab.places);
      first += this.applyStaged(slab, count, values, first);
    }
  }

  /**
   * Applies the keys that are staged in a slab, which start at `offset` in the push. Returns how many belonged to that
   * slab.
   */
  private applyStaged(slab: Slab, count: number, values: Float32Array, offset: number): number {
    const { table, learningWidth: width, pushedGroups, lanes } = this;
    const kernel = lanes?.laneKernel ?? this.optimizer.kernel;
    const now = Math.floor(this.retention.clock) | 0;
    for (let first = 0; ; ) {
      const found = slab.call.confirm(first, count, 4 * table.width);
      if (found === first) return first;
      const end = this.insertNewKeys(slab, found);
      if (table.hasSnapshot) this.preserve(slab, first, end);
      if (kernel) slab.bind(kernel).update(first, end, 4 * width, now, this.settings.halfLife);
      else this.updateHeads(slab, first, end, now);
      if (pushedGroups) this.updateGroups(pushedGroups, slab, first, end, values, offset);
      first = end;
      if (end === found) continue;
      const full = table.segmentOf(slab.keys[2 * end]);
      this.retention.ensureCapacity(full);
      // Growing may have moved the segment to a new slab, where the remaining keys must be staged again.
      if (full.slab !== slab) return end;
    }
  }

  /**
   * Sets keys so that a pull returns these floats. Keys with a scale of 0 are skipped. `counts` are added to the stored
   * counts.
   */
  set(keys: Int32Array, pulled: Float32Array, counts?: Int32Array): void {
    for (let key = 0, from = 0; 2 * key < keys.length; key++, from += this.width) {
      if (!(pulled[from + SCALE_PLACE] > 0)) continue;
      const high = keys[2 * key];
      const low = keys[2 * key + 1];
      const segment = this.table.segmentOf(high);
      if (segment.words[segment.probe(high, low) + 1] === 0) {
        if (counts && !this.retention.admits(high, low, counts[key], pulled[from + SCALE_PLACE])) continue;
        if (segment.size >= segment.limit) this.retention.ensureCapacity(segment);
        segment.size++;
      }
      const { words, floats } = segment;
      const at = segment.probe(high, low);
      segment.preserve(at);
      words[at] = high;
      words[at + 1] = low;
      words[at + COUNT] = Math.min(MAX_COUNT, (words[at + COUNT] >>> 0) + (counts?.[key] ?? 0));
      words[at + SEEN] = this.retention.clock;
      floats[at + SCALE] = pulled[from + SCALE_PLACE];
      this.optimizer.seed(floats, at + STATE, pulled[from], pulled[from + 1]);
      this.groups?.write(floats, at + STATE, pulled, from + HEAD_WIDTH);
    }
  }

  /**
   * Inserts the keys that the kernel listed as absent. A key that is too rare to admit gets a count of 0, so that the
   * update skips it. Returns `end`, or the index of the first key whose segment is full.
   */
  private insertNewKeys(slab: Slab, end: number): number {
    const { keys, counts, values, absent } = slab;
    for (let item = 0; absent[item] >= 0; item++) {
      const key = absent[item];
      if (counts[key] === 0) continue;
      const high = keys[2 * key];
      const low = keys[2 * key + 1];
      const segment = this.table.segmentOf(high);
      const { words, floats } = segment;
      // An earlier key of this step may have taken the slot that was empty.
      const at = words[slab.places[key] + 1] === 0 ? slab.places[key] : segment.probe(high, low);
      slab.setSlot(key, words, at);
      if (words[at + 1] !== 0) continue;
      if (segment.size >= segment.limit) return key;
      const scale = values[this.learningWidth * key + SCALE_PLACE];
      if (!this.retention.admits(high, low, counts[key], scale)) {
        counts[key] = 0;
        continue;
      }
      segment.preserve(at);
      words[at] = high;
      words[at + 1] = low;
      floats[at + SCALE] = scale;
      this.groups?.start(floats, at + STATE, high, low);
      segment.size++;
    }
    return end;
  }

  private preserve({ keys, counts, places }: Slab, first: number, end: number): void {
    for (let key = first; key < end; key++)
      if (counts[key] > 0) this.table.segmentOf(keys[2 * key]).preserve(places[key]);
  }

  private prepare(groups: GroupRule, keys: Int32Array, values: Float32Array, counts: Int32Array): void {
    for (let index = 0; index < counts.length; index++) {
      if (counts[index] === 0) continue;
      const high = keys[2 * index];
      const low = keys[2 * index + 1];
      const segment = this.table.segmentOf(high);
      const at = segment.probe(high, low);
      const keyPush = { high, low, index, values, from: index * this.width, count: counts[index], seen: 0 };
      groups.prepare?.(segment.words[at + 1] === 0 ? undefined : segment.floats, at + STATE, keyPush);
    }
  }

  /** Updates the first weights of the staged keys, for an optimiser that has no WebAssembly rule. */
  private updateHeads(slab: Slab, first: number, end: number, now: number): void {
    const { keys, counts, places, values } = slab;
    for (let key = first; key < end; key++) {
      if (counts[key] === 0) continue;
      const { floats } = this.table.segmentOf(keys[2 * key]);
      const state = places[key] + STATE;
      const from = key * this.width;
      const accumulator = decayOf(this.settings.halfLife, counts[key]) * floats[state + 1] + values[from + 1];
      this.optimizer.update(floats, state, values[from], Math.min(MAX_ACCUMULATOR, accumulator), counts[key]);
    }
    slab.call.updateStatistics(first, end, 4 * this.width, now);
  }

  private updateGroups(
    groups: GroupRule,
    { keys, counts, places }: Slab,
    first: number,
    end: number,
    values: Float32Array,
    offset: number,
  ): void {
    const keyPush: KeyPush = { high: 0, low: 0, index: 0, from: 0, values, count: 0, seen: 0 };
    for (let key = first; key < end; key++) {
      if (counts[key] === 0) continue;
      const { words, floats } = this.table.segmentOf(keys[2 * key]);
      const at = places[key];
      keyPush.high = words[at];
      keyPush.low = words[at + 1];
      keyPush.index = offset + key;
      keyPush.from = (offset + key) * this.learningWidth;
      keyPush.count = counts[key];
      keyPush.seen = words[at + COUNT] >>> 0;
      groups.update(floats, at + STATE, keyPush);
    }
  }

  count(): KeyCounts {
    const { table, slotFormat } = this;
    const nonzero = table.segments.reduce((sum, segment) => sum + nonzeroIn(segment, slotFormat), 0);
    return { keys: table.size, nonzero };
  }

  /** Adds slots of one segment from another store, whose retention clock read `sourceClock`. */
  addSlots(slots: Int32Array, sourceClock: number): void {
    const shift = Math.floor(this.retention.clock) - Math.floor(sourceClock);
    for (let at = 0; at < slots.length; at += this.table.width) slots[at + SEEN] += shift;
    this.table.addBlock(slots);
  }

  /** Copies the keys of a store of the same shape. Lanes are kept apart if both stores have them. */
  copy(other: KeyStore): void {
    const keepsLanes = this.blend !== undefined && other.blend !== undefined;
    if (other.blend) this.setBlend(other.blend);
    for (const { index, words, width } of other.table.segments) {
      if (!keepsLanes) this.load(other.entriesOf(index));
      else this.addSlots(compact(words, new Int32Array(words.length), width), other.retention.clock);
    }
  }

  /** Returns one segment's keys as the entries of a model file. */
  entriesOf(index: number): Int32Array {
    return entriesOf(this.table.segments[index], this.slotFormat);
  }

  /** Sets keys of one segment from a model file's entries. */
  load(entries: Int32Array): void {
    const slots = slotsOf(entries, this.table.width, this.retention.clock, this.slotFormat);
    this.table.addBlock(slots);
    if (slots.length > 0) this.retention.trim(this.table.segmentOf(slots[0]));
  }
}
