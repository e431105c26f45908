import { SEGMENTS } from '../../../../learning/key-layout.js';
import { BLOCKS_TO_AGREE, type EventClock } from './clock.js';
import { damagedAggregates, Header, type MemoryAccount, moveWords, RecordTable } from './record-table.js';
import type { Timing } from './timing.js';

/*
 * A key has one record, so that one lookup serves all of its features. After its header, the record holds a list for
 * each aggregate that the key has events in. A list has a header, a fixed number of words for the operation's own use,
 * and then its entries in order of time. An entry starts with the time of its last event, as a double.
 */

/** The index of each word in a list's header. `shape` holds the number of entries and the words in each. */
export enum ListHeader {
  length = 0,
  tag = 1,
  shape = 2,
  words = 3,
}

export const shapeOf = (size: number, width: number): number => size | (width << 16);
export const sizeIn = (shape: number): number => shape & 0xffff;
export const widthIn = (shape: number): number => shape >>> 16;

/** What the lists with one tag have in common. */
export interface ListType {
  /** It is -1 until the type is registered, and no key has such a list. */
  tag: number;
  readonly timing: Timing;
  /** The words before a list's first entry. */
  readonly headWords: number;
  /** The number of keys that have such a list. */
  keys: number;
}

export type ListFilter = (table: RecordTable, record: number, list: number) => boolean;

/** Segments fill evenly. With equal free space, they would all be compacted during the same batch. */
const freeShareOf = (segment: number): number => 0.4 + (0.3 * segment) / SEGMENTS;

/** Visiting a segment takes about as long as looking at this many keys. */
const SEGMENT_COST_IN_KEYS = 8;
/** Requests wait for a sweep, which for this many keys takes about 10 ms. */
const KEYS_SWEPT_AT_ONCE = 50_000;
/** A table that is in use is also compacted whenever it is full, so a smaller share of gaps can wait for that. */
const RELEASED_SHARE_TO_COMPACT = 1 / 24;

/** The records of all keys, in a table for each segment. */
export class KeyTables implements MemoryAccount {
  bytes = 0;
  private readonly tables = new Array<RecordTable | undefined>(SEGMENTS).fill(undefined);
  /** By their tags. No tag is used again, since lists may outlast their type. */
  private readonly types: (ListType | undefined)[] = [];
  private nextToSweep = 0;
  private keysToSweep = 0;

  constructor(readonly clock: EventClock) {}

  register(type: ListType): void {
    type.tag = this.types.length;
    this.types.push(type);
  }

  /** The lists of these types are no longer live. In a large store, most of them wait for later sweeps. */
  unregister(types: ListType[]): void {
    for (const { tag } of types) this.types[tag] = undefined;
    if (this.types.some(Boolean)) this.sweep(KEYS_SWEPT_AT_ONCE);
    else for (let segment = 0; segment < SEGMENTS; segment++) this.release(segment);
  }

  tableOf(segment: number): RecordTable | undefined {
    return this.tables[segment];
  }

  requireTable(segment: number): RecordTable {
    this.tables[segment] ??= new RecordTable(this, freeShareOf(segment));
    return this.tables[segment];
  }

  /** Drops the lists that are no longer live, except in one record. Their space is free after the next compaction. */
  expire(table: RecordTable, keptRecord = -1): void {
    this.dropLists(table, this.liveFilter(keptRecord));
  }

  /** Looks at about this many more keys, a segment at a time, and drops the lists that are no longer live. */
  sweep(keys: number): void {
    this.keysToSweep += keys;
    while (this.keysToSweep > 0) {
      const segment = this.nextToSweep;
      const table = this.tables[segment];
      this.nextToSweep = (segment + 1) % SEGMENTS;
      this.keysToSweep -= SEGMENT_COST_IN_KEYS + (table?.keys ?? 0);
      if (!table) continue;
      this.expire(table);
      if (table.releasedWords > RELEASED_SHARE_TO_COMPACT * table.words.length) this.compact(segment, table);
    }
  }

  /** Drops a segment's lists that fail the filter, and frees their space. */
  filter(segment: number, keep: ListFilter): void {
    const table = this.tables[segment];
    if (!table) return;
    this.dropLists(table, keep);
    this.compact(segment, table);
  }

  /**
   * Returns a segment's live lists as records without free space, whose `updated` counts back from now. `copies` gives
   * for some tags a second one, under which those lists are written again.
   */
  save(segment: number, copies: number[] = []): Int32Array {
    const table = this.tables[segment];
    if (!table) return new Int32Array(0);
    const { words } = table;
    const isLive = this.liveFilter();
    const saved = new Int32Array(copies.length > 0 ? 2 * words.length : words.length);
    let end = 0;
    const appendList = (list: number, tag: number): void => {
      const shape = words[list + ListHeader.shape];
      const { headWords } = this.typeOf(words, list) as ListType;
      const length = headWords + sizeIn(shape) * widthIn(shape);
      for (let word = 0; word < length; word++) saved[end + word] = words[list + word];
      saved[end + ListHeader.length] = length;
      saved[end + ListHeader.tag] = tag;
      end += length;
    };
    table.forEach((record) => {
      const start = end;
      const recordEnd = record + words[record + Header.length];
      end += Header.words;
      for (let list = record + Header.words; list < recordEnd; list += words[list + ListHeader.length]) {
        if (!isLive(table, record, list)) continue;
        const tag = words[list + ListHeader.tag];
        appendList(list, tag);
        if (copies[tag] !== undefined) appendList(list, copies[tag]);
      }
      saved[start + Header.length] = end - start;
      saved[start + Header.high] = words[record + Header.high];
      saved[start + Header.low] = words[record + Header.low];
      saved[start + Header.updated] = words[record + Header.updated] - this.clock.blocks;
      if (end === start + Header.words) end = start;
    });
    return saved.subarray(0, end);
  }

  /** Replaces a segment's records with what `save` returned. `types` is indexed by the tags in those records. */
  load(segment: number, records: Int32Array, types = this.types): void {
    this.filter(segment, () => false);
    if (records.length === 0) return;
    const table = this.requireTable(segment);
    table.load(records);
    const { words } = table;
    table.forEach((record) => {
      const end = record + words[record + Header.length];
      words[record + Header.updated] += this.clock.blocks;
      for (let list = record + Header.words; list < end; list += words[list + ListHeader.length]) {
        const type = types[words[list + ListHeader.tag]];
        const length = words[list + ListHeader.length];
        if (!(type && length >= type.headWords && list + length <= end)) throw damagedAggregates();
        words[list + ListHeader.tag] = type.tag;
        type.keys++;
      }
    });
  }

  private typeOf(words: Int32Array, list: number): ListType | undefined {
    return this.types[words[list + ListHeader.tag]];
  }

  /**
   * Returns a filter that passes a list unless its entries are all past their lifetime or dated in the future. A key
   * that was updated lately stays regardless, since its own events may be in order although they lag behind the others.
   */
  private liveFilter(keptRecord = -1): ListFilter {
    const { settled, blocks } = this.clock;
    const future = this.clock.future();
    return ({ words, view }, record, list) => {
      if (record === keptRecord) return true;
      const type = this.typeOf(words, list);
      if (!type) return false;
      if (words[record + Header.updated] >= blocks - BLOCKS_TO_AGREE) return true;
      const { headWords, timing } = type;
      const shape = words[list + ListHeader.shape];
      for (let entry = sizeIn(shape) - 1; entry >= 0; entry--) {
        const time = view.getFloat64(4 * (list + headWords + entry * widthIn(shape)), true);
        if (time <= future) return timing.reach === Infinity || time > settled - timing.lifetime;
      }
      return false;
    };
  }

  private dropLists(table: RecordTable, keep: ListFilter): void {
    const { words } = table;
    table.forEach((record) => {
      const end = record + words[record + Header.length];
      let kept = record + Header.words;
      for (let list = kept; list < end; ) {
        const length = words[list + ListHeader.length];
        if (keep(table, record, list)) {
          if (kept < list) moveWords(words, list, kept, length);
          kept += length;
        } else {
          const type = this.typeOf(words, list);
          if (type) type.keys--;
        }
        list += length;
      }
      if (kept < end) table.shorten(record, end - kept);
    });
  }

  private compact(segment: number, table: RecordTable): void {
    table.compact();
    if (table.keys === 0) this.release(segment);
  }

  private release(segment: number): void {
    this.tables[segment]?.release();
    this.tables[segment] = undefined;
  }
}
