import type { ColumnReader } from './column-reader.js';
import type { Field } from './fields.js';
import { CELL_BYTES, type Kernel, Region, WORD_BYTES } from './kernel.js';

/** The layout of a node, which assembly/rows.ts describes. */
const NODE_BYTES = 80;
const PREFIX = 0;
const SUFFIX = 16;
const KIND = 32;
const NEXT_CELL = 52;
const END_OF_CELLS = 56;
const KINDS = ['column', 'struct', 'list', 'map'];

/** Rows are written in parts of about this size, so that they are still in the CPU's cache when they are batched. */
const ENOUGH_BYTES = 1 << 18;

/** Lines of JSON. The arrays lie in the kernel's memory, and are valid until the kernel is next used. */
export interface Lines {
  bytes: Uint8Array;
  /** The offset of each line's line feed. */
  ends: Int32Array;
}

const countNodes = (field: Field): number =>
  field.kind === 'column' ? 1 : field.children.reduce((sum, child) => sum + countNodes(child), 1);

const disagreement = (): Error => new Error('its columns disagree about the rows');

/** Assembles the entries of some columns into lines of JSON. */
export class RowWriter {
  private readonly root: number;
  private readonly columnNodes: number[] = [];
  private nextNode: number;
  private readonly text: number;
  private readonly ends: Region;

  /**
   * `constants` are members that every row ends with, as JSON. A row is cut off just past `maxRowBytes`, so that the
   * parser rejects it.
   */
  constructor(
    private readonly kernel: Kernel,
    fields: Field[],
    constants: string[],
    private readonly maxRowBytes: number,
  ) {
    const record: Field = { kind: 'struct', name: '', children: fields, definition: 0, repetition: 0 };
    const nodeBytes = NODE_BYTES * countNodes(record);
    this.root = kernel.allocate(nodeBytes);
    this.nextNode = this.root;
    const suffix = fields.length > 0 ? `${['', ...constants].join(',')}}` : `{${constants.join(',')}}`;
    this.addNode(record, '', suffix);
    this.text = kernel.allocate(ENOUGH_BYTES + maxRowBytes + nodeBytes);
    this.ends = new Region(kernel);
  }

  /** Yields the rows whose entries the readers hold. There is a reader for each column, in the order of the schema. */
  *write(readers: ColumnReader[], rows: number): Iterable<Lines> {
    const { kernel, columnNodes, text } = this;
    for (const [index, { cells, definitions, repetitions, count }] of readers.entries()) {
      const start = cells.address;
      const end = start + CELL_BYTES * count;
      kernel.setWords(columnNodes[index] + NEXT_CELL, [start, end, start, definitions.address, repetitions.address]);
    }
    const hasEntriesLeft = (node: number): boolean =>
      kernel.wordAt(node + NEXT_CELL) < kernel.wordAt(node + END_OF_CELLS);
    const endsAddress = this.ends.reserve(WORD_BYTES * rows);
    for (let rowsLeft = rows; rowsLeft > 0; ) {
      const written = kernel.call.writeRows(this.root, rowsLeft, text, endsAddress, ENOUGH_BYTES, this.maxRowBytes + 1);
      if (written < 0) throw disagreement();
      rowsLeft -= written;
      if (rowsLeft === 0 && columnNodes.some(hasEntriesLeft)) throw disagreement();
      const ends = new Int32Array(kernel.bytes.buffer, endsAddress, written);
      yield { bytes: kernel.bytes.subarray(text, text + ends[written - 1] + 1), ends };
    }
  }

  private addNode(field: Field, prefix: string, suffix: string): void {
    const node = this.nextNode;
    const firstColumn = this.columnNodes.length;
    this.nextNode += NODE_BYTES;
    if (field.kind === 'column') this.columnNodes.push(node);
    else {
      for (const [index, child] of field.children.entries()) {
        const key = `${index === 0 ? '{' : ','}${JSON.stringify(child.name)}:`;
        this.addNode(child, field.kind === 'struct' ? key : '', child.kind === 'struct' ? '}' : '');
      }
    }
    const { kernel } = this;
    kernel.setCell(node + PREFIX, prefix);
    kernel.setCell(node + SUFFIX, suffix);
    const { kind, definition, repetition } = field;
    const firstColumnNode = this.columnNodes[firstColumn] ?? 0;
    kernel.setWords(node + KIND, [KINDS.indexOf(kind), this.nextNode, definition, repetition, firstColumnNode]);
  }
}
