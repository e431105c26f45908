import { failure } from '../../../../base/errors.js';

/**
 * The index of each word in a record's header. `length` counts the record's words. A gap has only a negated length.
 * The bundler replaces an enum's members with their numbers, which measured a tenth faster than an object here.
 */
export enum Header {
  length = 0,
  high = 1,
  low = 2,
  updated = 3,
  words = 4,
}

const MIN_SLOTS = 4;
const MIN_FREE_WORDS = 32;
const LOAD_AFTER_COMPACTION = 0.4;
const MAX_LOAD = 0.8;
/** An arena is kept if its free space is between these multiples of what a new one would have. */
const FREE_SPACE_KEPT = { min: 0.6, max: 1.25 };
const NO_WORDS = new Int32Array(0);
/** Up to this many words, a loop is quicker than a call of `copyWithin`. */
const SHORT_COPY = 48;

/** Sums the bytes of many tables. */
export interface MemoryAccount {
  bytes: number;
}

export const damagedAggregates = (): Error =>
  failure('The stored aggregates of the history features are damaged. Use a backup of them.');

/** The two ranges may overlap. */
export function moveWords(words: Int32Array, from: number, to: number, count: number): void {
  if (count > SHORT_COPY) words.copyWithin(to, from, from + count);
  else if (to < from) for (let word = 0; word < count; word++) words[to + word] = words[from + word];
  else for (let word = count - 1; word >= 0; word--) words[to + word] = words[from + word];
}

/**
 * A hash table from 64-bit keys to records of any length. Records lie one after another in an arena, and are known by
 * the index of their first word. A record that grows moves to the arena's end, and compaction closes the gaps.
 */
export class RecordTable {
  words: Int32Array = NO_WORDS;
  view = new DataView(NO_WORDS.buffer);
  keys = 0;
  /** The words that records have given up since the last compaction. */
  releasedWords = 0;
  /** Open addressing. A slot holds a key's low half and its record plus one, so that 0 marks it empty. */
  slots: Int32Array = NO_WORDS;
  private end = 0;

  constructor(
    private readonly account: MemoryAccount,
    /** The free space after a compaction, as a share of the space in use. */
    private readonly freeShare: number,
  ) {
    this.resizeIndex(MIN_SLOTS);
  }

  /** Returns -1 if the key is absent. */
  find(high: number, low: number): number {
    return this.slots[this.probe(high, low) + 1] - 1;
  }

  /** Returns the index of the slot at which the search for a key starts. */
  home(high: number, low: number): number {
    return ((Math.imul(high ^ low, 0x9e3779b1) >>> 8) * this.slots.length * 2 ** -25) << 1;
  }

  /** Returns where a key's record probably is or will be, without reading any record. */
  likelyPlace(high: number, low: number): number {
    const { slots } = this;
    let slot = this.home(high, low);
    while (slots[slot + 1] !== 0 && slots[slot] !== low) slot = slot + 2 === slots.length ? 0 : slot + 2;
    return slots[slot + 1] === 0 ? this.end : slots[slot + 1] - 1;
  }

  hasRoomFor(length: number): boolean {
    return this.end + length <= this.words.length && this.keys < (MAX_LOAD * this.slots.length) / 2 - 1;
  }

  /** Adds words to a record without moving it. That works only for the last record, and only while there is room. */
  tryToExtend(record: number, extra: number): boolean {
    const { words, end } = this;
    if (record + words[record + Header.length] !== end || end + extra > words.length) return false;
    words[record + Header.length] += extra;
    this.end += extra;
    return true;
  }

  /** Gives a key a longer record that starts as its old one did, and returns it. The caller must check for room. */
  allocate(high: number, low: number, length: number): number {
    const { words, slots, end: record } = this;
    const slot = this.probe(high, low);
    const old = slots[slot + 1] - 1;
    if (old < 0) this.keys++;
    else {
      moveWords(words, old, record, words[old + Header.length]);
      words[old + Header.length] *= -1;
    }
    this.end += length;
    words[record + Header.length] = length;
    words[record + Header.high] = high;
    words[record + Header.low] = low;
    slots[slot] = low;
    slots[slot + 1] = record + 1;
    return record;
  }

  /** Removes one or more words from a record's end. A record with only its header goes at the next compaction. */
  shorten(record: number, removed: number): void {
    const { words } = this;
    words[record + Header.length] -= removed;
    words[record + words[record + Header.length]] = -removed;
    this.releasedWords += removed;
  }

  forEach(visit: (record: number) => void): void {
    const { words, end } = this;
    for (let record = 0; record < end; record += Math.abs(words[record + Header.length]))
      if (words[record + Header.length] > 0) visit(record);
  }

  /** Closes the gaps, and makes room for a record of `extra` words. Every record may move. */
  compact(extra = 0): void {
    const { words, end } = this;
    let kept = 0;
    let keys = 0;
    let runStart = 0;
    for (let record = 0; record < end; ) {
      const length = words[record + Header.length];
      const next = record + Math.abs(length);
      if (length > Header.words) keys++;
      else {
        if (kept < runStart) moveWords(words, runStart, kept, record - runStart);
        kept += record - runStart;
        runStart = next;
      }
      record = next;
    }
    if (kept < runStart) moveWords(words, runStart, kept, end - runStart);
    this.adopt(words.subarray(0, kept + end - runStart), keys, extra);
  }

  /** Replaces the contents with a copy of records that lie one after another. */
  load(records: Int32Array): void {
    let keys = 0;
    for (let record = 0; record < records.length; keys++) {
      const length = records[record + Header.length];
      record += length;
      if (!(length >= Header.words && record <= records.length)) throw damagedAggregates();
    }
    this.adopt(records, keys, 0);
  }

  /** Takes the table's memory off the account. The table must not be used again. */
  release(): void {
    this.account.bytes -= this.words.byteLength + this.slots.byteLength;
  }

  private adopt(records: Int32Array, keys: number, extra: number): void {
    const needed = records.length + extra;
    const wantedFree = Math.max(MIN_FREE_WORDS, this.freeShare * needed);
    const free = this.words.length - needed;
    const fits = free >= FREE_SPACE_KEPT.min * wantedFree && free <= FREE_SPACE_KEPT.max * wantedFree;
    if (!fits || records.buffer !== this.words.buffer) {
      const words = new Int32Array(needed + Math.ceil(wantedFree));
      words.set(records);
      this.account.bytes += words.byteLength - this.words.byteLength;
      this.words = words;
      this.view = new DataView(words.buffer);
    }
    this.end = records.length;
    this.keys = keys;
    this.releasedWords = 0;
    this.rebuildIndex();
  }

  private rebuildIndex(): void {
    const wanted = MIN_SLOTS + Math.ceil(this.keys / LOAD_AFTER_COMPACTION);
    if (Math.abs(this.slots.length / 2 - wanted) > wanted / 8) this.resizeIndex(wanted);
    else this.slots.fill(0);
    const { words, slots, end } = this;
    for (let record = 0; record < end; record += words[record + Header.length]) {
      const low = words[record + Header.low];
      const slot = this.probe(words[record + Header.high], low);
      slots[slot] = low;
      slots[slot + 1] = record + 1;
    }
  }

  private resizeIndex(slotCount: number): void {
    const slots = new Int32Array(2 * slotCount);
    this.account.bytes += slots.byteLength - this.slots.byteLength;
    this.slots = slots;
  }

  /** Returns the index of the key's slot, or of the empty slot that it would take. */
  private probe(high: number, low: number): number {
    const { slots, words } = this;
    let slot = this.home(high, low);
    while (slots[slot + 1] !== 0 && (slots[slot] !== low || words[slots[slot + 1] - 1 + Header.high] !== high)) {
      slot += 2;
      if (slot === slots.length) slot = 0;
    }
    return slot;
  }
}
