import type { KeyRecord } from './key-record.js';
import { ListHeader, type ListType, shapeOf, sizeIn, widthIn } from './key-tables.js';
import { moveWords } from './record-table.js';
import type { Timing } from './timing.js';

/** The words of an entry's time. The operation defines the words that follow. */
export const TIME_WORDS = 2;

/** Rounds up to the next of 1, 3, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, and so on. */
export function capacityFor(size: number): number {
  if (size <= 1) return 1;
  if (size <= 6) return size <= 3 ? 3 : 6;
  const step = Math.max(2, 1 << (29 - Math.clz32(size)));
  return (size + step - 1) & -step;
}

/**
 * A cursor on one aggregate's entries for a key, which are in order of time. It is valid until the key changes, or
 * another of the key's lists does.
 */
export class EntryList implements ListType {
  tag = -1;
  keys = 0;
  readonly headWords: number;
  size = 0;
  /** The words in each entry. */
  width: number;
  /** The first word of the list's header, or -1 while the key has no such list. */
  private list = -1;
  private start = 0;

  constructor(
    readonly key: KeyRecord,
    readonly timing: Timing,
    private readonly initialWidth: number,
    ownWords = 0,
  ) {
    this.headWords = ListHeader.words + ownWords;
    this.width = initialWidth;
  }

  get words(): Int32Array {
    return this.key.words;
  }

  get view(): DataView {
    return this.key.view;
  }

  /** The first of the words that are for the operation's own use. They start as zeros. */
  get ownStart(): number {
    return this.list + ListHeader.words;
  }

  /** Finds the list of the key that `key` is open on. */
  open(): void {
    const list = this.key.findList(this.tag);
    const shape = list < 0 ? shapeOf(0, this.initialWidth) : this.words[list + ListHeader.shape];
    this.moveTo(list);
    this.size = sizeIn(shape);
    this.width = widthIn(shape);
  }

  /** Whether another entry would need a longer list. */
  get isFull(): boolean {
    const { list } = this;
    return list < 0 || this.wordOf(this.size + 1) > list + this.words[list + ListHeader.length];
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
    if (this.isFull) this.resize(capacityFor(this.size + 1) * this.width);
    const entry = this.countUpTo(time);
    const word = this.wordOf(entry);
    if (entry < this.size) moveWords(this.words, word, word + this.width, this.wordOf(this.size) - word);
    this.view.setFloat64(word << 2, time, true);
    this.setSize(this.size + 1);
    this.key.markUpdated();
    return word;
  }

  /** Overwrites an entry with a later one. */
  copy(from: number, to: number): void {
    moveWords(this.words, this.wordOf(from), this.wordOf(to), this.width);
  }

  remove(first: number, end: number): void {
    if (end <= first) return;
    moveWords(this.words, this.wordOf(end), this.wordOf(first), (this.size - end) * this.width);
    this.setSize(this.size - (end - first));
  }

  /** Makes every entry at least this wide. */
  widen(width: number): void {
    const { size, width: oldWidth } = this;
    if (width <= oldWidth) return;
    this.resize(capacityFor(size + 1) * width);
    this.width = width;
    this.setSize(size);
    for (let entry = size - 1; entry > 0; entry--)
      moveWords(this.words, this.start + entry * oldWidth, this.wordOf(entry), oldWidth);
  }

  /** Shortens the list if the entries fill little of it. */
  shrink(): void {
    const { list } = this;
    const capacity = capacityFor(this.size + 1);
    if (list >= 0 && this.wordOf(2 * capacity) < list + this.words[list + ListHeader.length])
      this.resize(capacity * this.width);
  }

  private setSize(size: number): void {
    this.size = size;
    this.words[this.list + ListHeader.shape] = shapeOf(size, this.width);
  }

  private moveTo(list: number): void {
    this.list = list;
    this.start = list + this.headWords;
  }

  private resize(entryWords: number): void {
    const length = this.headWords + entryWords;
    if (this.list >= 0) {
      this.moveTo(this.key.resizeList(this.list, length));
      return;
    }
    this.moveTo(this.key.addList(this.tag, length));
    this.keys++;
    for (let word = this.ownStart; word < this.start; word++) this.words[word] = 0;
  }
}
