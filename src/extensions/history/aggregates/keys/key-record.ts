import { segmentOf } from '../state/segments.js';
import { type KeyTables, ListHeader } from './key-tables.js';
import { Header, moveWords, type RecordTable } from './record-table.js';

/** A cursor on the record of one key, which all aggregates share. It is valid until the tables are next swept. */
export class KeyRecord {
  words: Int32Array = new Int32Array(0);
  view: DataView = new DataView(this.words.buffer);
  private table: RecordTable | undefined = undefined;
  /** -1 while the key has no record. */
  private record = -1;
  private high = 0;
  private low = 0;

  constructor(readonly tables: KeyTables) {}

  open(high: number, low: number): void {
    const table = this.tables.tableOf(segmentOf(high));
    this.high = high;
    this.low = low;
    if (table === undefined) this.record = -1;
    else this.moveTo(table, table.find(high, low));
  }

  /** Returns the first word of the key's list with this tag, or -1. */
  findList(tag: number): number {
    const { words, record } = this;
    if (record < 0) return -1;
    const end = record + words[record + Header.length];
    for (let list = record + Header.words; list < end; list += words[list + ListHeader.length])
      if (words[list + ListHeader.tag] === tag) return list;
    return -1;
  }

  /** Returns the first word of a new list, of which only the length and the tag are written. Other lists may move. */
  addList(tag: number, length: number): number {
    this.extend(length);
    const { words, record } = this;
    const list = record + words[record + Header.length] - length;
    words[list + ListHeader.length] = length;
    words[list + ListHeader.tag] = tag;
    return list;
  }

  /** Adds or removes words at the end of a list, and returns where the list now starts. Other lists may move. */
  resizeList(list: number, length: number): number {
    const oldLength = this.words[list + ListHeader.length];
    const offset = list - this.record;
    const wordsAfter = this.words[this.record + Header.length] - offset - oldLength;
    if (length > oldLength) this.extend(length - oldLength);
    const { words, record } = this;
    const moved = record + offset;
    moveWords(words, moved + oldLength, moved + length, wordsAfter);
    words[moved + ListHeader.length] = length;
    if (length < oldLength) this.table?.shorten(record, oldLength - length);
    return moved;
  }

  /** The key must have a record. */
  markUpdated(): void {
    this.words[this.record + Header.updated] = this.tables.clock.blocks;
  }

  /** A record that has just moved is the last of its table, so its other lists then grow without another move. */
  private extend(extra: number): void {
    if (this.record < 0) this.reallocate(Header.words + extra);
    else if (!this.table?.tryToExtend(this.record, extra))
      this.reallocate(this.words[this.record + Header.length] + extra);
  }

  private reallocate(length: number): void {
    const table = this.tables.requireTable(segmentOf(this.high));
    if (!table.hasRoomFor(length)) {
      // This key's lists must keep their places within its record.
      this.tables.expire(table, this.record);
      table.compact(length);
    }
    this.moveTo(table, table.allocate(this.high, this.low, length));
    this.markUpdated();
  }

  private moveTo(table: RecordTable, record: number): void {
    this.table = table;
    this.words = table.words;
    this.view = table.view;
    this.record = record;
  }
}
