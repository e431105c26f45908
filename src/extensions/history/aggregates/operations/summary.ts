import { EntryList, TIME_WORDS } from '../keys/entry-list.js';
import type { KeyRecord } from '../keys/key-record.js';
import { mergeNeighbours, Retention } from '../keys/retention.js';
import { Timing } from '../keys/timing.js';
import type { Aggregate } from '../store.js';
import { Action, type AggregateBatch, type Aggregator, countVisible } from './aggregator.js';

/** After its time, an entry has its number of events, and then their sum, minimum or maximum as a double. */
const COUNT = TIME_WORDS;
const VALUE = COUNT + 1;
const MAX_COUNT = 2 ** 31 - 1;
const EXACT_ENTRIES = 8;

/** `count`, `sum`, `mean`, `labelRate`, `min` and `max`. Nothing is ever subtracted, so sums do not drift. */
export class Summary implements Aggregator {
  readonly lists: EntryList[];
  private readonly timing: Timing;
  private readonly list: EntryList;
  private readonly retention: Retention;
  private readonly op: Aggregate['op'];
  private readonly hasValues: boolean;

  constructor(aggregate: Aggregate, key: KeyRecord) {
    this.op = aggregate.op;
    this.hasValues = aggregate.op !== 'count';
    this.timing = new Timing(aggregate);
    this.list = new EntryList(key, this.timing, this.hasValues ? VALUE + 2 : VALUE);
    this.lists = [this.list];
    const combine = (earlier: number, later: number): boolean => this.mergeEntries(earlier, later);
    this.retention = new Retention(this.list, {
      exactEntries: EXACT_ENTRIES,
      maxEntries: this.timing.maxMerged,
      merge: (first, end) => mergeNeighbours(this.list, first, end, combine),
    });
  }

  process({ times, amounts, values }: AggregateBatch, event: number, action: number): void {
    this.list.open();
    values.numbers[event] = this.read(times[event], action);
    if (action === Action.add && Number.isFinite(amounts[event])) this.add(times[event], amounts[event]);
  }

  private read(time: number, action: number): number {
    const { list, op } = this;
    const end = countVisible(list, time, action);
    const first = this.firstInWindow(time, end);
    const from = list.wordOf(first);
    const to = list.wordOf(end);
    if (op === 'count') return this.countIn(from, to);
    let result: number;
    if (op === 'min' || op === 'max') result = this.extremeIn(from, to);
    else result = op === 'sum' ? this.sumIn(from, to) : this.sumIn(from, to) / this.countIn(from, to);
    return Number.isFinite(result) ? result : NaN;
  }

  /** The window starts after the last merged entry that lies within the margin of the far edge. */
  private firstInWindow(time: number, end: number): number {
    const { list, timing } = this;
    const farEdge = time - timing.reach;
    if (end === 0 || list.timeOf(0) > farEdge + timing.margin) return 0;
    let first = Math.min(end, list.countUpTo(farEdge + timing.margin));
    for (; first > 0 && list.timeOf(first - 1) > farEdge; first--) {
      // The edge never divides the events of one time.
      const isTied = first < end && list.timeOf(first - 1) === list.timeOf(first);
      if (list.words[list.wordOf(first - 1) + COUNT] > 1 && !isTied) break;
    }
    return first;
  }

  /** This and the next two take the indices of words. */
  private countIn(from: number, to: number): number {
    const { words, width } = this.list;
    let count = 0;
    for (let word = from + COUNT; word < to; word += width) count += words[word];
    return count;
  }

  private sumIn(from: number, to: number): number {
    const { view, width } = this.list;
    let sum = 0;
    for (let word = from + VALUE; word < to; word += width) sum += view.getFloat64(word << 2, true);
    return sum;
  }

  private extremeIn(from: number, to: number): number {
    const { view, width } = this.list;
    const sign = this.op === 'max' ? 1 : -1;
    let greatest = -Infinity;
    for (let word = from + VALUE; word < to; word += width)
      greatest = Math.max(greatest, sign * view.getFloat64(word << 2, true));
    return sign * greatest;
  }

  private add(time: number, amount: number): void {
    const { list } = this;
    this.retention.makeRoom(time);
    const word = list.insert(time);
    list.words[word + COUNT] = 1;
    if (this.hasValues) list.view.setFloat64((word + VALUE) << 2, amount, true);
  }

  private combine(a: number, b: number): number {
    if (this.op === 'min') return Math.min(a, b);
    return this.op === 'max' ? Math.max(a, b) : a + b;
  }

  private mergeEntries(earlier: number, later: number): boolean {
    const { words, view } = this.list;
    const from = this.list.wordOf(earlier);
    const to = this.list.wordOf(later);
    const count = words[from + COUNT] + words[to + COUNT];
    if (count > MAX_COUNT) return false;
    words[to + COUNT] = count;
    if (!this.hasValues) return true;
    const value = this.combine(view.getFloat64((from + VALUE) << 2, true), view.getFloat64((to + VALUE) << 2, true));
    view.setFloat64((to + VALUE) << 2, value, true);
    return true;
  }
}
