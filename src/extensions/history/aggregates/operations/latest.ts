import { EntryList, TIME_WORDS } from '../keys/entry-list.js';
import type { KeyRecord } from '../keys/key-record.js';
import { mergeNeighbours, Retention } from '../keys/retention.js';
import { Timing } from '../keys/timing.js';
import { type Aggregate, MAX_TEXT_BYTES } from '../store.js';
import { Action, type AggregateBatch, type Aggregator, countVisible } from './aggregator.js';

/** Events in order need only one entry. The others serve a delay, late events and replays. */
const EXACT_ENTRIES = 6;

/** A text is stored as one byte of length and its UTF-8. */
const textBytes = Buffer.alloc(1 + MAX_TEXT_BYTES);

/** `last` and `sinceLast`. After its time, an entry has a double, a text, or for `sinceLast` nothing. */
export class Latest implements Aggregator {
  readonly lists: EntryList[];
  private readonly timing: Timing;
  private readonly list: EntryList;
  private readonly retention: Retention;
  private readonly hasNumbers: boolean;

  constructor(aggregate: Aggregate, holdsText: boolean, key: KeyRecord) {
    this.hasNumbers = aggregate.op === 'last' && !holdsText;
    this.timing = new Timing(aggregate);
    this.list = new EntryList(key, this.timing, TIME_WORDS + (this.hasNumbers ? 2 : 0));
    this.lists = [this.list];
    const keepLater = (): boolean => true;
    this.retention = new Retention(this.list, {
      exactEntries: EXACT_ENTRIES,
      maxEntries: this.timing.maxMerged,
      merge: (first, end) => mergeNeighbours(this.list, first, end, keepLater),
    });
  }

  process({ times, amounts, texts, values }: AggregateBatch, event: number, action: number): void {
    const { list } = this;
    const time = times[event];
    list.open();
    const entry = countVisible(list, time, action) - 1;
    if (entry >= 0 && list.timeOf(entry) > time - this.timing.reach) {
      if (values.texts) values.texts[event] = this.textOf(entry);
      else values.numbers[event] = this.numberOf(entry, time);
    }
    if (action !== Action.add) return;
    if (values.texts) this.addText(time, texts?.[event]);
    else this.addNumber(time, amounts[event]);
  }

  private numberOf(entry: number, time: number): number {
    const { list } = this;
    if (this.hasNumbers) return list.view.getFloat64((list.wordOf(entry) + TIME_WORDS) << 2, true);
    return (time - list.timeOf(entry)) / 1000;
  }

  private addNumber(time: number, amount: number): void {
    if (!Number.isFinite(amount)) return;
    const { list } = this;
    this.retention.makeRoom(time);
    const word = list.insert(time);
    if (this.hasNumbers) list.view.setFloat64((word + TIME_WORDS) << 2, amount, true);
  }

  private textOf(entry: number): string {
    const { view } = this.list;
    const at = (this.list.wordOf(entry) + TIME_WORDS) << 2;
    const length = view.getUint8(at);
    for (let byte = 1; byte <= length; byte++) textBytes[byte] = view.getUint8(at + byte);
    return textBytes.toString('utf8', 1, 1 + length);
  }

  /** A key's entries are as wide as its longest text, so that short texts take little room. */
  private addText(time: number, text: string | undefined): void {
    if (text === undefined) return;
    const { list } = this;
    const length = textBytes.write(text, 1);
    textBytes[0] = length;
    this.retention.makeRoom(time);
    list.widen(TIME_WORDS + Math.ceil((1 + length) / 4));
    const at = (list.insert(time) + TIME_WORDS) << 2;
    for (let byte = 0; byte <= length; byte++) list.view.setUint8(at + byte, textBytes[byte]);
  }
}
