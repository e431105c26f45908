import { CELL_BYTES, type Kernel, Region, WORD_BYTES } from './kernel.js';
import { KERNEL_FORMS, type ValueType } from './value-types.js';

/** The words of the state that assembly/values.ts keeps: the unread values, and the free space for text. */
const AT = 0;
const END = 4;
const TEXT = 8;
const TEXT_END = 12;
const STATE_BYTES = 16;

const FIRST_TEXT_BYTES = 1 << 12;

const damagedValue = (): Error => new Error('a page ends inside a value');

/** Turns a column's plainly encoded values into cells of JSON text. */
export class ValueWriter {
  private readonly state: number;
  private readonly text: Region;

  constructor(
    private readonly kernel: Kernel,
    private readonly type: ValueType,
  ) {
    this.state = kernel.allocate(STATE_BYTES);
    this.text = new Region(kernel);
    this.clear();
  }

  /** Sets the addresses between which the values lie. */
  open(start: number, end: number): void {
    this.kernel.setWords(this.state + AT, [start, end]);
  }

  /** Lets the next values overwrite the text of all earlier cells. */
  clear(): void {
    const { address, capacity } = this.text;
    this.kernel.setWords(this.state + TEXT, [address, address + capacity]);
  }

  /** Writes the next `count` values, and their cells at an address. */
  write(count: number, cells: number): void {
    const { kernel, state } = this;
    const { form, width, detail = 0, isQuick = false } = this.type;
    if (typeof form === 'function') {
      for (let index = 0; index < count; index++) this.writeText(form(this.nextValue()), cells + CELL_BYTES * index);
      return;
    }
    if (form === 'boolean') throw new Error('a column of booleans has a dictionary');
    const formIndex = KERNEL_FORMS.indexOf(form);
    for (let done = 0; done < count; ) {
      const nextCell = cells + CELL_BYTES * done;
      const written = kernel.call.writeValues(state, count - done, nextCell, formIndex, width, detail, isQuick);
      if (written < 0) throw damagedValue();
      done += written;
      if (done < count) this.moveToLargerText(FIRST_TEXT_BYTES);
    }
  }

  /** The earlier cells keep pointing to the old place. */
  private moveToLargerText(neededBytes: number): void {
    this.text.reserve(this.text.capacity + neededBytes);
    this.clear();
  }

  private nextValue(): Buffer {
    const { kernel, state } = this;
    const { width } = this.type;
    const at = kernel.wordAt(state + AT);
    const start = width > 0 ? at : at + WORD_BYTES;
    const end = start + (width || kernel.bytes.readUInt32LE(at));
    if (end > kernel.wordAt(state + END)) throw damagedValue();
    kernel.setWords(state + AT, [end]);
    return kernel.bytes.subarray(start, end);
  }

  private writeText(json: string, cell: number): void {
    const { kernel, state } = this;
    const length = Buffer.byteLength(json);
    if (length > kernel.wordAt(state + TEXT_END) - kernel.wordAt(state + TEXT)) this.moveToLargerText(length);
    const address = kernel.wordAt(state + TEXT);
    kernel.bytes.write(json, address, length);
    kernel.setWords(state + TEXT, [address + kernel.call.fillCell(cell, address, length)]);
  }
}
