import { grown } from '../../../base/bytes.js';
import type { SharedHeap } from './heap.js';
import { Entry } from './layout.js';

// The fields of an item's record in `columns`: the start of its block, its first entry, their end, and the block's
// end.
const BASE = 0;
const FIRST = 1;
const END = 2;
const LIMIT = 3;
const WIDTH = 4;

/** One worker's ratings as sparse columns: each item's entries are contiguous, and oldest first until they are sorted. */
export class RatingColumns {
  private columns = new Int32Array(0);
  /** Free blocks, indexed by the base-2 logarithm of their size in words. */
  private readonly freeBlocks: number[][] = Array.from({ length: 32 }, () => []);

  constructor(private readonly heap: SharedHeap) {}

  first(item: number): number {
    return WIDTH * item < this.columns.length ? this.columns[WIDTH * item + FIRST] : 0;
  }

  end(item: number): number {
    return WIDTH * item < this.columns.length ? this.columns[WIDTH * item + END] : 0;
  }

  /** Allocates room for exactly this many entries of an item. */
  reserve(item: number, entries: number): void {
    if (entries > 0) this.move(item, this.heap.allocate(entries * Entry.words), entries * Entry.words);
  }

  /** Copies an entry to the end of an item's column, and returns its address. */
  append(item: number, source: Int32Array, from: number): number {
    const at = WIDTH * item;
    if (at >= this.columns.length || this.columns[at + END] === this.columns[at + LIMIT]) {
      const power = Math.ceil(Math.log2(1.25 * (this.end(item) - this.first(item)) + Entry.words));
      this.move(item, this.freeBlocks[power].pop() ?? this.heap.allocate(2 ** power), 2 ** power);
    }
    const { words } = this.heap;
    const entry = this.columns[at + END];
    for (let word = 0; word < Entry.words; word++) words[entry + word] = source[from + word];
    this.columns[at + END] += Entry.words;
    return entry;
  }

  /** Returns the address of a user's entry, or 0 if there is none. */
  find(item: number, user: number): number {
    const { words } = this.heap;
    const end = this.end(item);
    for (let entry = this.first(item); entry < end; entry += Entry.words)
      if (words[entry + Entry.user] === user) return entry;
    return 0;
  }

  remove(item: number, entry: number): void {
    const { words } = this.heap;
    const first = this.first(item);
    for (let word = entry - 1; word >= first; word--) words[word + Entry.words] = words[word];
    this.columns[WIDTH * item + FIRST] += Entry.words;
    if (first + Entry.words === this.end(item)) this.clear(item);
  }

  /** Sorts an item's entries by the addresses of their users' rows. */
  sort(item: number): void {
    const { words } = this.heap;
    const first = this.first(item);
    const end = this.end(item);
    let entry = first + Entry.words;
    while (entry < end && words[entry - Entry.words + Entry.user] < words[entry + Entry.user]) entry += Entry.words;
    if (entry >= end) return;
    const count = (end - first) / Entry.words;
    const before = new Int32Array(end - first);
    for (let word = 0; word < before.length; word++) before[word] = words[first + word];
    // Packing each user and position into one 64-bit key lets the native sort run without a comparison callback.
    const keys = new Int32Array(2 * count);
    for (let at = 0; at < count; at++) {
      keys[2 * at] = at * Entry.words;
      keys[2 * at + 1] = before[at * Entry.words + Entry.user];
    }
    new BigInt64Array(keys.buffer).sort();
    for (let at = 0, to = first; at < count; at++)
      for (let word = 0; word < Entry.words; word++) words[to++] = before[keys[2 * at] + word];
  }

  clear(item: number): void {
    this.release(item);
    this.columns.fill(0, WIDTH * item, WIDTH * (item + 1));
  }

  private move(item: number, block: number, length: number): void {
    const at = WIDTH * item;
    if (at >= this.columns.length) this.columns = grown(this.columns, at + WIDTH);
    const first = this.first(item);
    const end = this.end(item);
    this.heap.words.copyWithin(block, first, end);
    this.release(item);
    this.columns.set([block, block, block + end - first, block + length], at);
  }

  private release(item: number): void {
    const base = this.columns[WIDTH * item + BASE];
    if (base) this.freeBlocks[31 - Math.clz32(this.columns[WIDTH * item + LIMIT] - base)].push(base);
  }
}
