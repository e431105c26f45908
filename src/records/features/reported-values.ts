import { Bytes } from '../../base/bytes.js';
import type { Kernel } from '../kernel.js';
import type { ValueObserver } from './columns.js';

/** The size of a `Report` of assembly/reports.ts in words, and the index of each field after its number. */
const REPORT_WORDS = 6;
const OWNER = 2;
const START = 3;
const END = 4;

/** Shows each value that the kernel has encoded to its column's observer, if the column has one. */
export class ReportedValues {
  /** By the number that the kernel reports for a node. */
  private observers: ValueObserver[] = [];
  private readonly words: Int32Array;
  private readonly numbers: Float64Array;
  /** The kernel's memory up to the end of its input, since reports give addresses. */
  private readonly memory: Bytes;

  constructor(private readonly kernel: Kernel) {
    const input = kernel.view(Uint8Array, 'input');
    this.memory = new Bytes(new Uint8Array(input.buffer, 0, input.byteOffset + input.length));
    this.words = kernel.view(Int32Array, 'reports');
    this.numbers = kernel.view(Float64Array, 'reports');
  }

  clear(): void {
    this.observers = [];
  }

  add(owner: number, observer: ValueObserver): void {
    this.observers[owner] = observer;
  }

  /** Takes the first argument and the result of a call of `encodeCells`. */
  deliver(first: number, stopped: number): void {
    const { observers, words, numbers, memory } = this;
    if (observers.length === 0) return;
    const end = REPORT_WORDS * this.kernel.call.reportValues(first, stopped);
    for (let at = 0; at < end; at += REPORT_WORDS)
      observers[words[at + OWNER]].observe(memory, words[at + START], words[at + END], numbers[at >> 1]);
  }
}
