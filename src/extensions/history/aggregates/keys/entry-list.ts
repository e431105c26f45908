import { segmentOf } from '../state/segments.js';
import { type KeyTables, shapeOf, sizeIn, widthIn } from './key-tables.js';
import { Header, type RecordTable } from './record-table.js';

/** The words of an entry's time. The operation defines the words that follow. */
export const TIME_WORDS = 2;

/** Below this many words, a loop is quicker than a call of `copyWithin`. */
const SHORT_COPY = 32;

/** Rounds up to the next of 3, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, and so on. */
export function capacityFor(size: number): number {
  if (size <= 6) return size <= 3 ? 3 : 6;
  const step = Math.max(2, 1 << (29 - Math.clz32(size)));
  return (size + step - 1) & -step;
}

/** A cursor on the entries of one key, which are in order of time. It is valid until it is opened on another key. */
export class EntryList {
  words: Int32Array = new Int32Array(0);
  view: DataView = new DataView(this.words.buffer);
  /** -1 while the key has no record. */
  record = -1;
  size = 0;
  /** The words in each entry. */
  width: number;
  private start = 0;
  private high = 0;
  private low = 0;

  constructor(
    readonly tables: KeyTables,
    private readonly initialWidth: number,
  ) {
    this.width = initialWidth;
  }

  open(high: number, low: number): void {
    const table = this.tables.tableOf(segmentOf(high));
    const record = table === undefined ? -1 : table.find(high, low);
    this.high = high;
    this.low = low;
    if (record < 0) {
      this.record = -1;
      this.size = 0;
      this.width = this.initialWidth;
      return;
    }
    this.moveTo(table as RecordTable, record);
    this.size = sizeIn(this.words[record + Header.shape]);
    this.width = widthIn(this.words[record + Header.shape]);
  }

  /** Opens the key that another list is open on. */
  openAs(other: EntryList): void {
    this.open(other.high, other.low);
  }

  /** Whether another entry would need a larger record. */
  get isFull(): boolean {
    const { record } = this;
    return record < 0 || this.wordOf(this.size + 1) > record + this.words[record + Header.length];
  }

  /** Returns the index in `words` at which an entry starts. */
  wordOf(entry: number): number {
    return this.start + Math.imul(entry, this.width);
  }

  timeOf(entry: number): number {
    return this.view.getFloat64(this.wordOf(entry) << 2, true);
  }

  /** Counts the entries whose time is at most this one. */
  countUpTo(time: number): number {
    let end = this.size;
    if (end === 0 || this.timeOf(end - 1) <= time) return end;
    const { view, start, width } = this;
    // The far edge is usually before the first entry.
    if (view.getFloat64(start << 2, true) > time) return 0;
    let first = 0;
    while (first < end) {
      const middle = (first + end) >> 1;
      if (view.getFloat64((start + middle * width) << 2, true) <= time) first = middle + 1;
      else end = middle;
    }
    return first;
  }

  /** Adds an entry after those of the same time, and returns its first word. The caller writes all but the time. */
  insert(time: number): number {
    if (this.isFull) this.resize(capacityFor(this.size + 1), this.width);
    const entry = this.countUpTo(time);
    const word = this.wordOf(entry);
    if (entry < this.size) this.words.copyWithin(word + this.width, word, this.wordOf(this.size));
    this.view.setFloat64(word << 2, time, true);
    this.setSize(this.size + 1);
    this.markUpdated();
    return word;
  }

  /** Overwrites an entry with a later one. */
  copy(from: number, to: number): void {
    this.copyWords(this.wordOf(from), this.wordOf(to), this.width);
  }

  remove(first: number, end: number): void {
    if (end <= first) return;
    this.copyWords(this.wordOf(end), this.wordOf(first), (this.size - end) * this.width);
    this.setSize(this.size - (end - first));
  }

  /** Makes every entry at least this wide. */
  widen(width: number): void {
    if (width > this.width) this.resize(capacityFor(this.size + 1), width);
  }

  /** Moves the entries to a smaller record if they fill little of theirs. */
  shrink(): void {
    const { record, words } = this;
    const capacity = capacityFor(this.size + 1);
    if (record >= 0 && this.wordOf(2 * capacity) < record + words[record + Header.length])
      this.resize(capacity, this.width);
  }

  markUpdated(): void {
    if (this.record >= 0) this.words[this.record + Header.updated] = this.tables.context.clock.blocks;
  }

  private setSize(size: number): void {
    this.size = size;
    this.words[this.record + Header.shape] = shapeOf(size, this.width);
  }

  private moveTo(table: RecordTable, record: number): void {
    this.words = table.words;
    this.view = table.view;
    this.record = record;
    this.start = record + this.tables.headWords;
  }

  /** The two ranges may overlap only if `to` is before `from`. */
  private copyWords(from: number, to: number, count: number): void {
    const { words } = this;
    if (count > SHORT_COPY) words.copyWithin(to, from, from + count);
    else for (let word = 0; word < count; word++) words[to + word] = words[from + word];
  }

  /** The operation's own words become zeros. */
  private resize(capacity: number, width: number): void {
    const { tables, high, low, size, width: oldWidth } = this;
    const table = tables.requireTable(segmentOf(high));
    const length = tables.headWords + capacity * width;
    if (!table.hasRoomFor(length)) {
      // The compaction must not drop this very key.
      this.markUpdated();
      table.compact(tables.liveFilter(), length);
      this.moveTo(table, table.find(high, low));
    }
    const oldStart = this.start;
    this.moveTo(table, table.allocate(high, low, length));
    this.width = width;
    for (let word = this.record + Header.words; word < this.start; word++) this.words[word] = 0;
    if (width === oldWidth) this.copyWords(oldStart, this.start, size * width);
    else
      for (let entry = 0; entry < size; entry++)
        this.copyWords(oldStart + entry * oldWidth, this.wordOf(entry), oldWidth);
    this.setSize(size);
    this.markUpdated();
  }
}
