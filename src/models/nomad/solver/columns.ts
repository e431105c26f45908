import { grown } from '../../../base/bytes.js';
import type { Heap } from './heap.js';
import { Entry } from './layout.js';

const BASE = 0;
const FIRST = 1;
const END = 2;
const LIMIT = 3;
const WIDTH = 4;

/** One worker's ratings by item, each item's together and oldest first until sorted. Only ratings that exist take room. */
export class Columns {
  private places = new Int32Array(0);
  /** Blocks that are free again, by the power of two of their words. */
  private readonly spare: number[][] = Array.from({ length: 32 }, () => []);

  constructor(private readonly heap: Heap) {}

  first(item: number): number {
    return WIDTH * item < this.places.length ? this.places[WIDTH * item + FIRST] : 0;
  }

  end(item: number): number {
    return WIDTH * item < this.places.length ? this.places[WIDTH * item + END] : 0;
  }

  /** Gives an item room for exactly so many entries. */
  reserve(item: number, entries: number): void {
    if (entries > 0) this.move(item, this.heap.allocate(entries * Entry.words), entries * Entry.words);
  }

  /** Copies an entry to the end of an item's, and gives its place there. */
  append(item: number, source: Int32Array, from: number): number {
    const at = WIDTH * item;
    if (at >= this.places.length || this.places[at + END] === this.places[at + LIMIT]) {
      const power = Math.ceil(Math.log2(1.25 * (this.end(item) - this.first(item)) + Entry.words));
      this.move(item, this.spare[power].pop() ?? this.heap.allocate(2 ** power), 2 ** power);
    }
    const { words } = this.heap;
    const entry = this.places[at + END];
    for (let word = 0; word < Entry.words; word++) words[entry + word] = source[from + word];
    this.places[at + END] += Entry.words;
    return entry;
  }

  /** The place of a user's entry, or 0. */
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
    this.places[WIDTH * item + FIRST] += Entry.words;
    if (first + Entry.words === this.end(item)) this.clear(item);
  }

  /** Puts an item's entries in the order of their users' rows. */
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
    // As the halves of 64-bit keys, a place and its user are sorted with no call for each comparison.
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
    this.places.fill(0, WIDTH * item, WIDTH * (item + 1));
  }

  private move(item: number, block: number, length: number): void {
    const at = WIDTH * item;
    if (at >= this.places.length) this.places = grown(this.places, at + WIDTH);
    const first = this.first(item);
    const end = this.end(item);
    this.heap.words.copyWithin(block, first, end);
    this.release(item);
    this.places.set([block, block, block + end - first, block + length], at);
  }

  private release(item: number): void {
    const base = this.places[WIDTH * item + BASE];
    if (base) this.spare[31 - Math.clz32(this.places[WIDTH * item + LIMIT] - base)].push(base);
  }
}
