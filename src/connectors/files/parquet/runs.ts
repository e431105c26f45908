import type { Kernel } from './kernel.js';

const STATE_BYTES = 24;
const MAX_WIDTH = 32;

/** Decodes Parquet's mix of repeated and bit-packed runs, a part at a time. assembly/runs.ts describes the state. */
export class RunDecoder {
  private readonly state: number;

  constructor(private readonly kernel: Kernel) {
    this.state = kernel.allocate(STATE_BYTES);
  }

  /** Sets the addresses between which the runs lie, and the bits in each value. */
  open(start: number, end: number, width: number): void {
    if (width > MAX_WIDTH) throw new Error(`a page has indices of ${width} bits`);
    this.kernel.setWords(this.state, [start, end, width, 0, 0, 0]);
  }

  /** Opens plainly encoded booleans, which are like one packed run without a header. */
  openBits(start: number, end: number, count: number): void {
    this.kernel.setWords(this.state, [start, end, 1, count, 1, 0]);
  }

  /** Writes the next `count` values at an address, as 32-bit words. */
  read(out: number, count: number): void {
    if (!this.kernel.call.readRuns(this.state, out, count)) throw new Error('a page has too few values');
  }
}
