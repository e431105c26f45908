import { bytesOf } from '../../../../base/vectors.js';
import { EntryList, TIME_WORDS } from '../keys/entry-list.js';
import type { KeyRecord } from '../keys/key-record.js';
import { mergeNeighbours, Retention } from '../keys/retention.js';
import type { Timing } from '../keys/timing.js';
import { Action, countVisible } from './aggregator.js';
import { addRegisters, estimate, RANK_WEIGHTS, REGISTER_WORDS, REGISTERS, rankOf, registerOf } from './hyperloglog.js';

/**
 * The index of each word in the union of a range of entries. A list caches the last union that was needed. The range
 * is known by its first and last times. These and `weights` are doubles.
 */
enum Union {
  firstTime = 0,
  lastTime = 2,
  weights = 4,
  empty = 6,
  isValid = 7,
  registers = 8,
}
const UNION_WORDS = Union.registers + REGISTER_WORDS;

const union = new Int32Array(UNION_WORDS);
const unionView = new DataView(union.buffer);
const unionRegisters = bytesOf(union.subarray(Union.registers));

export interface TimedHash {
  time: number;
  hash: number;
}

/** Estimates the distinct values of busy keys. Each entry is a HyperLogLog sketch of the values of a short period. */
export class SlidingSketch {
  readonly list: EntryList;
  private readonly retention: Retention;

  constructor(
    private readonly timing: Timing,
    key: KeyRecord,
  ) {
    this.list = new EntryList(key, timing, TIME_WORDS + REGISTER_WORDS, UNION_WORDS);
    this.retention = new Retention(this.list, {
      exactEntries: 1,
      maxEntries: timing.maxMerged,
      merge: (first, end) => this.merge(first, end),
    });
  }

  /** Starts to count the values in an event's window. It returns false if the sketch has none there. */
  beginCount(time: number, action: number): boolean {
    const { list, timing } = this;
    const first = list.countUpTo(time - timing.reach + timing.margin);
    const end = countVisible(list, time, action);
    if (first < end) this.loadUnion(first, end, action !== Action.read);
    return first < end;
  }

  /** Includes further hashes in the count, and does not store them. They lie `step` words apart. */
  include(words: Int32Array, start: number, step: number, count: number): void {
    const registers = unionRegisters;
    const rankWeights = RANK_WEIGHTS;
    let weights = unionView.getFloat64(4 * Union.weights, true);
    let empty = union[Union.empty];
    // The processor could not predict a branch on the ranks, so sign bits do the comparisons.
    for (let word = start; word < start + count * step; word += step) {
      const register = registerOf(words[word]);
      const before = registers[register];
      const rise = rankOf(words[word]) - before;
      const after = before + (rise & ~(rise >> 31));
      empty -= (before - 1) >>> 31;
      weights += rankWeights[after] - rankWeights[before];
      registers[register] = after;
    }
    unionView.setFloat64(4 * Union.weights, weights, true);
    union[Union.empty] = empty;
  }

  finishCount(): number {
    return Math.round(estimate(union[Union.empty], unionView.getFloat64(4 * Union.weights, true)));
  }

  /** Adds values from the lifetime that ends at `time`. */
  add(values: TimedHash[], time: number): void {
    const { list, timing } = this;
    this.retention.makeRoom(time);
    // With the newest first, most values find an entry just after them that they may join.
    values.sort((a, b) => b.time - a.time);
    const present = values[0].time;
    let entry = -1;
    for (const value of values) {
      if (entry < 0 || !timing.canMerge(value.time, list.timeOf(entry), present)) {
        const word = list.insert(value.time);
        list.words.fill(0, word + TIME_WORDS, word + list.width);
        entry = list.countUpTo(value.time) - 1;
      }
      const at = 4 * (list.wordOf(entry) + TIME_WORDS) + registerOf(value.hash);
      list.view.setUint8(at, Math.max(list.view.getUint8(at), rankOf(value.hash)));
    }
    this.merge(list.countUpTo(time - timing.lifetime), list.countUpTo(time));
    list.words[list.ownStart + Union.isValid] = 0;
  }

  private merge(first: number, end: number): void {
    const { list } = this;
    mergeNeighbours(list, first, end, (earlier, later) => {
      addRegisters(list.words, list.wordOf(earlier) + TIME_WORDS, list.words, list.wordOf(later) + TIME_WORDS);
      return true;
    });
  }

  /** Fills `union` from the list's cache, or else from its entries. */
  private loadUnion(first: number, end: number, mayWrite: boolean): void {
    const { list } = this;
    const { words, view } = list;
    const cache = list.ownStart;
    const isCached =
      words[cache + Union.isValid] === 1 &&
      view.getFloat64(4 * (cache + Union.firstTime), true) === list.timeOf(first) &&
      view.getFloat64(4 * (cache + Union.lastTime), true) === list.timeOf(end - 1);
    if (isCached) {
      union.set(words.subarray(cache, cache + UNION_WORDS));
      return;
    }
    union.fill(0);
    for (let entry = first; entry < end; entry++)
      addRegisters(words, list.wordOf(entry) + TIME_WORDS, union, Union.registers);
    let weights = 0;
    for (let register = 0; register < REGISTERS; register++) {
      weights += RANK_WEIGHTS[unionRegisters[register]];
      if (unionRegisters[register] === 0) union[Union.empty]++;
    }
    unionView.setFloat64(4 * Union.firstTime, list.timeOf(first), true);
    unionView.setFloat64(4 * Union.lastTime, list.timeOf(end - 1), true);
    unionView.setFloat64(4 * Union.weights, weights, true);
    union[Union.isValid] = 1;
    if (mayWrite) words.set(union, cache);
  }
}
