import { toPlain, unsupportedEncoding } from './encodings.js';
import type { ColumnField } from './fields.js';
import { CELL_BYTES, type Kernel, Region, WORD_BYTES } from './kernel.js';
import type { Page } from './pages.js';
import { RunDecoder } from './runs.js';
import { type ValueType, valueTypeOf } from './value-types.js';
import { ValueWriter } from './value-writer.js';

const BOOLEANS = ['false', 'true'];

/**
 * Turns the values of a column's pages into cells. A dictionary is written as JSON once, so a value that is an index
 * costs only a look-up. Booleans are indices into a dictionary of two.
 */
export class PageValues {
  private readonly type: ValueType;
  private readonly page: Region;
  private readonly plain: ValueWriter;
  private readonly indices: RunDecoder;
  private readonly decodedIndices: Region;
  private readonly dictionaryWriter: ValueWriter;
  private readonly dictionary: Region;
  private dictionarySize = 0;
  private hasIndices = false;

  constructor(
    private readonly kernel: Kernel,
    private readonly column: ColumnField,
  ) {
    this.type = valueTypeOf(column);
    this.page = new Region(kernel);
    this.plain = new ValueWriter(kernel, this.type);
    this.indices = new RunDecoder(kernel);
    this.decodedIndices = new Region(kernel);
    this.dictionaryWriter = new ValueWriter(kernel, this.type);
    this.dictionary = new Region(kernel);
    if (this.type.form !== 'boolean') return;
    const cells = this.dictionary.reserve(BOOLEANS.length * CELL_BYTES);
    for (const [index, text] of BOOLEANS.entries()) kernel.setCell(cells + index * CELL_BYTES, text);
  }

  /** A dictionary holds for one chunk. */
  startChunk(): void {
    this.dictionarySize = this.type.form === 'boolean' ? BOOLEANS.length : 0;
    this.dictionaryWriter.clear();
  }

  /** Lets later values overwrite the text of the cells so far. */
  clear(): void {
    this.plain.clear();
  }

  loadDictionary({ values, entries }: Page): void {
    if (!(entries >= 0 && entries <= values.length)) throw new Error('a dictionary has too few values');
    const start = this.page.hold(values);
    this.dictionaryWriter.open(start, start + values.length);
    this.dictionaryWriter.write(entries, this.dictionary.reserve(CELL_BYTES * entries));
    this.dictionarySize = entries;
  }

  /** `countPresent` returns the number of the page's entries that are not null. Only some encodings need it. */
  open(page: Page, countPresent: () => number): void {
    const { encoding, values } = page;
    const isBoolean = this.type.form === 'boolean';
    this.hasIndices = isBoolean || encoding === 'RLE_DICTIONARY' || encoding === 'PLAIN_DICTIONARY';
    if (this.hasIndices) {
      const start = this.page.hold(values);
      if (isBoolean) this.openBooleans(page, start);
      else this.indices.open(start + 1, start + values.length, values[0] ?? 0);
      return;
    }
    const { width } = this.type;
    const { type } = this.column.element;
    const plain =
      encoding === 'PLAIN' ? values : toPlain({ encoding, bytes: values, count: countPresent(), type, width });
    const start = this.page.hold(plain);
    this.plain.open(start, start + plain.length);
  }

  /** Writes the cells of the page's next `count` values at an address. */
  write(count: number, cells: number): void {
    if (!this.hasIndices) {
      this.plain.write(count, cells);
      return;
    }
    const indices = this.decodedIndices.reserve(WORD_BYTES * count);
    this.indices.read(indices, count);
    if (!this.kernel.call.lookUp(indices, count, this.dictionary.address, this.dictionarySize, cells))
      throw new Error('a page refers to a value that its dictionary lacks');
  }

  private openBooleans({ encoding, values, entries }: Page, start: number): void {
    const end = start + values.length;
    if (encoding === 'PLAIN') this.indices.openBits(start, end, entries);
    // The runs follow their length.
    else if (encoding === 'RLE') this.indices.open(start + WORD_BYTES, end, 1);
    else throw unsupportedEncoding(encoding);
  }
}
