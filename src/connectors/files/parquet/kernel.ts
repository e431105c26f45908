import { LOWEST_POWER, POWER_BYTES, powersOfTen } from '../../../records/formats/powers-of-ten.js';
import { compiled, PAGE_BYTES, reserving } from '../../../runtime/wasm-memory.js';
import { Unsupported } from './problems.js';

interface Memory {
  buffer: ArrayBuffer;
  grow(pages: number): void;
}

declare const WebAssembly: {
  Memory: new (pages: { initial: number }) => Memory;
  Instance: new (module: object, imports: object) => { exports: unknown };
};

/** The WebAssembly functions, which are described in assembly/. Arrays are passed as byte addresses. */
interface Functions {
  usePowersOfTen(address: number): void;
  readRuns(state: number, out: number, count: number): number;
  countEqual(levels: number, count: number, level: number): number;
  fillCell(cell: number, text: number, length: number): number;
  lookUp(indices: number, count: number, dictionary: number, size: number, cells: number): number;
  spreadOverNulls(cells: number, present: number, levels: number, count: number, level: number, nullCell: number): void;
  writeValues(
    state: number,
    count: number,
    cells: number,
    form: number,
    width: number,
    detail: number,
    isQuick: boolean,
  ): number;
  writeRows(root: number, count: number, text: number, ends: number, enoughBytes: number, maxRowBytes: number): number;
}

/** A cell holds a piece of JSON text, such as one value, or points to it. */
export const CELL_BYTES = 16;
export const WORD_BYTES = 4;

/** Memory costs nothing until it is written to, and most files never need more than this. */
const INITIAL_BYTES = 32 << 20;
/** Every address must fit in a signed 32-bit word. */
const MAX_BYTES = 2 ** 31 - PAGE_BYTES;
/** The kernel reads and writes whole vectors, and so reaches past the end of an array by less than this. */
const SPARE_BYTES = 64;

/** The decoding functions and their memory. One file is read with it at a time. */
export class Kernel {
  /** Creating a kernel takes longer than reading a small file, so the last one is kept for the next file. */
  private static idle: Kernel | undefined;

  readonly call: Functions;
  /** These views of the whole memory are replaced when an allocation makes it grow. */
  bytes: Buffer;
  words: Int32Array;
  private readonly memory: Memory;
  /** The module's own constants lie in the first page. */
  private used = PAGE_BYTES;
  private readonly permanentBytes: number;

  private constructor() {
    this.memory = reserving(() => new WebAssembly.Memory({ initial: INITIAL_BYTES / PAGE_BYTES }));
    this.call = new WebAssembly.Instance(compiled('parquet'), { env: { memory: this.memory } }).exports as Functions;
    this.bytes = Buffer.from(this.memory.buffer);
    this.words = new Int32Array(this.memory.buffer);
    this.call.usePowersOfTen(this.store(powersOfTen()) - LOWEST_POWER * POWER_BYTES);
    this.permanentBytes = this.used;
  }

  static acquire(): Kernel {
    const kernel = Kernel.idle ?? new Kernel();
    Kernel.idle = undefined;
    return kernel;
  }

  /** Frees everything that was allocated. */
  release(): void {
    this.used = this.permanentBytes;
    Kernel.idle = this;
  }

  /** Returns the address of some bytes, which may hold anything, and last until `release`. */
  allocate(length: number): number {
    const address = this.used;
    this.used += SPARE_BYTES * (Math.ceil(length / SPARE_BYTES) + 1);
    if (this.used > this.bytes.length) this.grow();
    return address;
  }

  private store(bytes: Uint8Array): number {
    const address = this.allocate(bytes.length);
    this.bytes.set(bytes, address);
    return address;
  }

  /** Fills a cell with a text that lasts until `release`. */
  setCell(cell: number, text: string): void {
    const bytes = Buffer.from(text);
    this.call.fillCell(cell, this.store(bytes), bytes.length);
  }

  wordAt(address: number): number {
    return this.words[address / WORD_BYTES];
  }

  setWords(address: number, words: number[]): void {
    this.words.set(words, address / WORD_BYTES);
  }

  private grow(): void {
    if (this.used > MAX_BYTES)
      throw new Unsupported('needs more than 2 GB of memory to decode', 'Write it with smaller pages or fewer columns');
    const missingBytes = Math.min(MAX_BYTES, 2 * this.used) - this.bytes.length;
    reserving(() => this.memory.grow(Math.ceil(missingBytes / PAGE_BYTES)));
    this.bytes = Buffer.from(this.memory.buffer);
    this.words = new Int32Array(this.memory.buffer);
  }
}

/** A buffer in a kernel's memory, which moves to a larger place when it must. Its old place stays readable. */
export class Region {
  address = 0;
  capacity = 0;

  constructor(private readonly kernel: Kernel) {}

  /** Makes room for `length` bytes, keeps the first `keptBytes`, and returns the address. */
  reserve(length: number, keptBytes = 0): number {
    if (length <= this.capacity && this.address !== 0) return this.address;
    const previous = this.address;
    // The margin saves a move when the next page is slightly larger.
    this.capacity = Math.ceil(Math.max(1.25 * length, 2 * this.capacity));
    this.address = this.kernel.allocate(this.capacity);
    this.kernel.bytes.copyWithin(this.address, previous, previous + keptBytes);
    return this.address;
  }

  /** Replaces the content, and returns the address. */
  hold(bytes: Uint8Array): number {
    const address = this.reserve(bytes.length);
    this.kernel.bytes.set(bytes, address);
    return address;
  }
}
