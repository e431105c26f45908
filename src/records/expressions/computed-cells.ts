import { Bytes, Scratch } from '../../base/bytes.js';
import { DECODED, NUMBER } from '../assembly/protocol.js';
import type { Column } from '../features/columns.js';
import type { LeftValue, Scanner } from '../features/scanner.js';
import type { RecordSink } from '../features/sink.js';
import { cellText, writeAscii, writeCell, writeDigits } from './cells.js';
import type { Slot } from './program.js';
import type { Present, Value } from './value.js';

/** A computed column that the sink has a use for. */
export class Output {
  /** It is 0 if the scanner does not take the column. */
  node = 0;
  /** Which numbers the kernel may take as they are. Others are spelled, since they may be codes or mean "no value". */
  takesFractions = false;
  takesIntegers = false;

  constructor(
    readonly column: Column,
    readonly slot: Slot,
    /** Where the user defined the column, for messages. */
    readonly setting: string,
  ) {}
}

/** The words of a `Cell` of assembly/cells.ts. */
const CELL_WORDS = 4;
const NODE = 0;
const START = 1;
const LENGTH = 2;
const ORIGIN = 3;

/** Each listed cell has this many bytes for its value. A longer text goes to the sink. */
const VALUE_BYTES = 64;
const MAX_LISTED_CELLS = 1024;

/**
 * Gives a sink the values of computed columns as cells. If the sink has a scanner, the usual values are listed in the
 * kernel's memory and encoded there, in one call for a record.
 */
export class ComputedCells {
  private readonly scratch = new Scratch();
  private readonly cells: Int32Array;
  private readonly values: Bytes;
  private count = 0;
  private scannerGeneration = -1;

  constructor(
    private readonly sink: RecordSink,
    private readonly outputs: Output[],
    private readonly hasOwnMissingTokens: boolean,
  ) {
    const kernel = sink.scanner?.rows.kernel;
    this.cells = kernel?.view(Int32Array, 'cells') ?? new Int32Array(0);
    this.values = new Bytes(kernel?.view(Uint8Array, 'rewritten') ?? new Uint8Array(0));
  }

  /** Call it after the record's own cells, whose place in the kernel's memory it takes. */
  write(): void {
    const { scanner } = this.sink;
    if (scanner && scanner.generation !== this.scannerGeneration) this.addNodes(scanner);
    this.count = 0;
    for (const output of this.outputs) this.add(output, output.slot.read());
    this.encodeListed();
  }

  private addNodes(scanner: Scanner): void {
    this.scannerGeneration = scanner.generation;
    for (const output of this.outputs) {
      const { column } = output;
      output.node = scanner.addComputed(column, (value) => this.readLeftValue(output, value));
      output.takesFractions = scanner.roleOf(column) === NUMBER && !this.hasOwnMissingTokens;
      output.takesIntegers = output.takesFractions && !column.reading.hasCodes;
    }
  }

  private add(output: Output, value: Value): void {
    if (value === null) return;
    if (Array.isArray(value)) {
      for (const item of value) this.add(output, item);
      return;
    }
    if (output.node !== 0 && this.list(output, value)) return;
    // The row's features keep the order of the columns.
    this.encodeListed();
    this.passToSink(output, value);
  }

  /** Returns false if the kernel cannot take the value. */
  private list(output: Output, value: Present): boolean {
    if (this.count === MAX_LISTED_CELLS) this.encodeListed();
    const { cells, values } = this;
    const start = VALUE_BYTES * this.count;
    const length = this.store(output, value, start);
    if (length === undefined) return false;
    // The kernel's searches stop at a zero byte.
    if (length !== DECODED) values.data[start + length] = 0;
    const cell = CELL_WORDS * this.count++;
    cells[cell + NODE] = output.node;
    cells[cell + START] = values.data.byteOffset + start;
    cells[cell + LENGTH] = length;
    cells[cell + ORIGIN] = start;
    return true;
  }

  /** Writes a value for the kernel, and returns the length or the mark of its cell. */
  private store(output: Output, value: Present, start: number): number | undefined {
    const { data, view } = this.values;
    if (typeof value === 'number') {
      if (Number.isInteger(value) ? output.takesIntegers : output.takesFractions) {
        // Adding 0 turns -0 into 0, as spelling it does.
        view.setFloat64(start, value + 0, true);
        return DECODED;
      }
      if (value >>> 0 === value) return writeDigits(data, start, value);
    }
    const text = cellText(value, output.setting);
    return text.length < VALUE_BYTES && writeAscii(data, start, text) ? text.length : undefined;
  }

  private encodeListed(): void {
    const { count } = this;
    this.count = 0;
    if (count > 0) this.sink.scanner?.encodeListed(count);
  }

  private readLeftValue(output: Output, { start, mark }: LeftValue): void {
    const { values } = this;
    if (mark === DECODED) this.passToSink(output, values.view.getFloat64(start, true));
    else this.sink.cell(output.column, values, start, start + mark);
  }

  private passToSink({ column, setting }: Output, value: Present): void {
    const end = writeCell(this.scratch, cellText(value, setting));
    this.sink.cell(column, this.scratch.bytes, 0, end);
  }
}
