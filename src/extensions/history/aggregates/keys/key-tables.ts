import { SEGMENTS } from '../../../../learning/key-layout.js';
import { BLOCKS_TO_AGREE, type EventClock } from './clock.js';
import { Header, type MemoryAccount, type RecordFilter, RecordTable } from './record-table.js';
import type { Timing } from './timing.js';

/*
 * After its header, a record holds a fixed number of words for the operation's own use, and then the key's entries in
 * order of time. An entry starts with the time of its last event, as a double. The header's `shape` holds the number of
 * entries and the words in each.
 */

export const shapeOf = (size: number, width: number): number => size | (width << 16);
export const sizeIn = (shape: number): number => shape & 0xffff;
export const widthIn = (shape: number): number => shape >>> 16;

/** Segments fill evenly. With equal free space, they would all be compacted during the same batch. */
const freeShareOf = (segment: number): number => 0.4 + (0.3 * segment) / SEGMENTS;

/** Visiting a segment takes about as long as looking at this many keys. */
const SEGMENT_COST_IN_KEYS = 32;

/** What all the tables of one store share. */
export interface TableContext {
  clock: EventClock;
  account: MemoryAccount;
}

/** One aggregate's records, in a table for each segment. */
export class KeyTables {
  /** The words before a record's first entry. */
  readonly headWords: number;
  private readonly tables = new Array<RecordTable | undefined>(SEGMENTS).fill(undefined);
  private nextToSweep = 0;
  private keysToSweep = 0;

  constructor(
    readonly timing: Timing,
    readonly context: TableContext,
    ownWords = 0,
  ) {
    this.headWords = Header.words + ownWords;
  }

  get keys(): number {
    return this.tables.reduce((sum, table) => sum + (table?.keys ?? 0), 0);
  }

  tableOf(segment: number): RecordTable | undefined {
    return this.tables[segment];
  }

  requireTable(segment: number): RecordTable {
    this.tables[segment] ??= new RecordTable(this.context.account, freeShareOf(segment));
    return this.tables[segment];
  }

  /**
   * Returns a filter that passes a key unless its entries are all past their lifetime or dated in the future. A key
   * that was updated lately stays regardless, since its own events may be in order although they lag behind the others.
   */
  liveFilter(): RecordFilter {
    const { headWords, timing } = this;
    const { clock } = this.context;
    const past = timing.reach === Infinity ? -Infinity : clock.settled - timing.lifetime;
    const future = clock.future();
    const lately = clock.blocks - BLOCKS_TO_AGREE;
    return ({ words, view }, record) => {
      const shape = words[record + Header.shape];
      if (words[record + Header.updated] >= lately) return true;
      for (let entry = sizeIn(shape) - 1; entry >= 0; entry--) {
        const time = view.getFloat64(4 * (record + headWords + entry * widthIn(shape)), true);
        if (time <= future) return time > past;
      }
      return false;
    };
  }

  /** Looks at about this many more keys, a segment at a time, and drops those that are no longer live. */
  sweep(keys: number): void {
    this.keysToSweep += keys;
    while (this.keysToSweep > 0) {
      const segment = this.nextToSweep;
      this.nextToSweep = (segment + 1) % SEGMENTS;
      this.keysToSweep -= SEGMENT_COST_IN_KEYS + (this.tables[segment]?.keys ?? 0);
      if (this.tables[segment] && this.isWorthCompacting(this.tables[segment])) this.filter(segment, this.liveFilter());
    }
  }

  /** Drops a segment's keys that fail the filter. */
  filter(segment: number, keep: RecordFilter): void {
    const table = this.tables[segment];
    table?.compact(keep);
    if (table?.keys === 0) this.clear(segment);
  }

  clear(segment: number): void {
    this.tables[segment]?.release();
    this.tables[segment] = undefined;
  }

  /** Returns a segment's live records, without their free space. Their `updated` counts back from now. */
  save(segment: number): Int32Array {
    const table = this.tables[segment];
    if (!table) return new Int32Array(0);
    const { words } = table;
    const { blocks } = this.context.clock;
    const isLive = this.liveFilter();
    const saved = new Int32Array(words.length);
    let end = 0;
    table.forEach((record) => {
      if (!isLive(table, record)) return;
      const shape = words[record + Header.shape];
      const length = this.headWords + sizeIn(shape) * widthIn(shape);
      for (let word = 0; word < length; word++) saved[end + word] = words[record + word];
      saved[end + Header.length] = length;
      saved[end + Header.updated] -= blocks;
      end += length;
    });
    return saved.subarray(0, end);
  }

  /** Replaces a segment's records with what `save` returned. */
  load(segment: number, records: Int32Array): void {
    if (records.length === 0) return;
    const table = this.requireTable(segment);
    const { blocks } = this.context.clock;
    table.load(records);
    table.forEach((record) => {
      table.words[record + Header.updated] += blocks;
    });
  }

  /** A table that is in use is also compacted whenever it is full, so a few dead keys can wait for that. */
  private isWorthCompacting(table: RecordTable): boolean {
    const isLive = this.liveFilter();
    let dead = 0;
    table.forEach((record) => {
      if (!isLive(table, record)) dead++;
    });
    return dead > table.keys / 16;
  }
}
