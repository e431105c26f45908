import type { ColumnField } from './fields.js';
import type { Chunk } from './footer.js';
import { CELL_BYTES, type Kernel, Region, WORD_BYTES } from './kernel.js';
import { PageValues } from './page-values.js';
import { type Page, PageReader } from './pages.js';
import type { ColumnBytes } from './read-plan.js';
import { RunDecoder } from './runs.js';

const bitsFor = (maxLevel: number): number => 32 - Math.clz32(maxLevel);

/**
 * Decodes one column, some rows at a time. The result is a list of entries, each with a cell and two levels. A row has
 * one entry, or in a list one for each item. Only one page is held at a time.
 */
export class ColumnReader {
  readonly cells: Region;
  readonly definitions: Region;
  readonly repetitions: Region;
  count = 0;

  private readonly values: PageValues;
  private readonly encodedLevels: Region;
  private readonly runs: RunDecoder;
  /** A page's repetition levels are decoded whole, since they tell where its rows end. */
  private readonly pageLevels: Region;
  private readonly nullCell: number;
  private pages: PageReader | undefined;
  private pageEntries = 0;
  private leftInPage = 0;
  private leftInChunk = 0;

  constructor(
    private readonly kernel: Kernel,
    private readonly column: ColumnField,
    private readonly bytes: ColumnBytes,
    private readonly maxPageBytes: number,
  ) {
    this.cells = new Region(kernel);
    this.definitions = new Region(kernel);
    this.repetitions = new Region(kernel);
    this.values = new PageValues(kernel, column);
    this.encodedLevels = new Region(kernel);
    this.runs = new RunDecoder(kernel);
    this.pageLevels = new Region(kernel);
    this.nullCell = kernel.allocate(CELL_BYTES);
    // To features an empty string is as missing as a null, and it is quicker to parse.
    kernel.setCell(this.nullCell, column.kindOfFeatures ? '""' : 'null');
  }

  /** Starts on the next row group, and fetches the first of its bytes. */
  async startChunk(chunk: Chunk): Promise<void> {
    await this.pages?.finish();
    this.pages = new PageReader(this.bytes, chunk, this.column, this.maxPageBytes);
    this.leftInChunk = chunk.entries;
    this.values.startChunk();
    await this.pages.start();
  }

  get isAtEndOfChunk(): boolean {
    return this.leftInChunk === 0;
  }

  /** Replaces the entries with those of the next rows. */
  async readRows(rows: number): Promise<void> {
    this.count = 0;
    this.values.clear();
    let rowsLeft = rows;
    const isRepeated = this.column.repetition > 0;
    // A list may continue on the next page, so its row is complete only when the next row is seen.
    while (this.leftInChunk > 0 && (rowsLeft > 0 || isRepeated)) {
      while (this.leftInPage === 0) this.openPage(await (this.pages as PageReader).next());
      const flatRows = Math.min(rowsLeft, this.leftInPage);
      const taken = isRepeated ? this.measureRows(rowsLeft) : { entries: flatRows, rows: flatRows };
      this.append(taken.entries);
      rowsLeft -= taken.rows;
      if (this.leftInPage > 0) break;
    }
  }

  private get nextPageLevel(): number {
    return this.pageLevels.address + WORD_BYTES * (this.pageEntries - this.leftInPage);
  }

  /** Counts the page's next entries, up to the one that would start more than `maxRows` rows. */
  private measureRows(maxRows: number): { entries: number; rows: number } {
    const { words } = this.kernel;
    const first = this.nextPageLevel / WORD_BYTES;
    let rows = 0;
    let entries = 0;
    for (; entries < this.leftInPage; entries++) {
      if (words[first + entries] !== 0) continue;
      if (rows === maxRows) break;
      rows++;
    }
    return { entries, rows };
  }

  private openLevels(encoded: Buffer, maxLevel: number): void {
    const start = this.encodedLevels.hold(encoded);
    this.runs.open(start, start + encoded.length, bitsFor(maxLevel));
  }

  private decodeLevels(encoded: Buffer, maxLevel: number): number {
    const levels = this.pageLevels.reserve(WORD_BYTES * this.pageEntries);
    this.openLevels(encoded, maxLevel);
    this.runs.read(levels, this.pageEntries);
    return levels;
  }

  private openPage(page: Page): void {
    if (page.isDictionary) {
      this.values.loadDictionary(page);
      return;
    }
    const { entries } = page;
    if (!(entries >= 0 && entries <= this.leftInChunk)) throw new Error('a page has more values than its column');
    this.pageEntries = entries;
    this.leftInPage = entries;
    const { definition, repetition } = this.column;
    const countPresent = (): number =>
      definition === 0
        ? entries
        : this.kernel.call.countEqual(this.decodeLevels(page.definitions, definition), entries, definition);
    this.values.open(page, countPresent);
    if (repetition > 0) this.decodeLevels(page.repetitions, repetition);
    if (definition > 0) this.openLevels(page.definitions, definition);
  }

  /** Returns the address for some more items at the end of one of the arrays of entries. */
  private extend(array: Region, itemBytes: number, items: number): number {
    const usedBytes = itemBytes * this.count;
    return array.reserve(usedBytes + itemBytes * items, usedBytes) + usedBytes;
  }

  private append(entries: number): void {
    const { kernel } = this;
    const { definition, repetition } = this.column;
    if (repetition > 0) {
      const levels = this.extend(this.repetitions, WORD_BYTES, entries);
      kernel.bytes.copyWithin(levels, this.nextPageLevel, this.nextPageLevel + WORD_BYTES * entries);
    }
    const cells = this.extend(this.cells, CELL_BYTES, entries);
    if (definition > 0) {
      const levels = this.extend(this.definitions, WORD_BYTES, entries);
      this.runs.read(levels, entries);
      const present = kernel.call.countEqual(levels, entries, definition);
      this.values.write(present, cells);
      kernel.call.spreadOverNulls(cells, present, levels, entries, definition, this.nullCell);
    } else this.values.write(entries, cells);
    this.count += entries;
    this.leftInPage -= entries;
    this.leftInChunk -= entries;
  }
}
