import { bytesOf } from '../../../../base/vectors.js';
import { EntryList, TIME_WORDS } from '../keys/entry-list.js';
import { KeyTables, type TableContext } from '../keys/key-tables.js';
import { Header } from '../keys/record-table.js';
import { mergeNeighbours, Retention } from '../keys/retention.js';
import type { Timing } from '../keys/timing.js';
import { Action, countVisible } from './aggregator.js';
import { addRegisters, estimate, RANK_WEIGHTS, REGISTER_WORDS, REGISTERS, rankOf, registerOf } from './hyperloglog.js';

/**
 * The index of each word in the union of a range of entries. A record caches the last union that was needed. The range
 * is known by its first and last times. These and `weights` are doubles.
 */
const Union = { firstTime: 0, lastTime: 2, weights: 4, empty: 6, isValid: 7, registers: 8 } as const;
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
    context: TableContext,
  ) {
    this.list = new EntryList(new KeyTables(timing, context, UNION_WORDS), TIME_WORDS + REGISTER_WORDS);
    this.retention = new Retention(this.list, {
      exactEntries: 1,
      maxEntries: timing.maxMerged,
      merge: (first, end) => this.merge(first, end),
    });
  }

  /** Counts the values in an event's window together with `count` further hashes. It is exact if the window is empty. */
  count(time: number, action: number, hashes: Int32Array, count: number): number {
    const { list, timing } = this;
    const first = list.countUpTo(time - timing.reach + timing.margin);
    const end = countVisible(list, time, action);
    if (action === Action.add) list.markUpdated();
    if (first >= end) return count;
    this.loadUnion(first, end, action !== Action.read);
    let weights = unionView.getFloat64(4 * Union.weights, true);
    let empty = union[Union.empty];
    for (let at = 0; at < count; at++) {
      const register = registerOf(hashes[at]);
      const rank = rankOf(hashes[at]);
      const before = unionRegisters[register];
      if (rank <= before) continue;
      if (before === 0) empty--;
      weights += RANK_WEIGHTS[rank] - RANK_WEIGHTS[before];
      unionRegisters[register] = rank;
    }
    return Math.round(estimate(empty, weights));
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
    list.words[list.record + Header.words + Union.isValid] = 0;
  }

  private merge(first: number, end: number): void {
    const { list } = this;
    mergeNeighbours(list, first, end, (earlier, later) => {
      addRegisters(list.words, list.wordOf(earlier) + TIME_WORDS, list.words, list.wordOf(later) + TIME_WORDS);
      return true;
    });
  }

  /** Fills `union` from the record's cache, or else from its entries. */
  private loadUnion(first: number, end: number, mayWrite: boolean): void {
    const { list } = this;
    const { words, view } = list;
    const cache = list.record + Header.words;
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
