import type { KernelRule } from '../../learning/optimizers/optimizer.js';
import { compiled, PAGE_BYTES, reserving } from '../../runtime/wasm-memory.js';

/** The functions of assembly/table/, where each is described. */
interface Functions {
  find(first: number, count: number, slotBytes: number): number;
  confirm(first: number, count: number, slotBytes: number): number;
  read(first: number, end: number, valueBytes: number, ...rule: KernelRule): void;
  update(first: number, end: number, valueBytes: number, now: number, halfLife: number, ...rule: KernelRule): void;
}

type Constant = 'directory' | 'keys' | 'counts' | 'places' | 'addresses' | 'absent' | 'values' | 'RUN_KEYS';

declare const WebAssembly: {
  Memory: new (pages: { initial: number }) => { buffer: ArrayBuffer };
  Instance: new (module: object, imports: object) => { exports: Functions & Record<Constant, { value: number }> };
};

const FIRST_SEGMENT = 256 << 10;
const DIRECTORY_WORDS = 2 * 256;

/**
 * One WebAssembly memory with equal room for some segments of a table, and the loops that search them. A segment grows in
 * its place, and the system gives it pages only as they are touched.
 */
export class Slab {
  readonly call: Functions;
  /** One run of keys, and what goes with each. */
  readonly keys: Int32Array;
  readonly counts: Int32Array;
  readonly places: Int32Array;
  readonly absent: Int32Array;
  readonly values: Float32Array;
  /** The most bytes that its segments have had together, all of which stay resident. */
  peak = 0;
  private readonly memory: ArrayBuffer;
  private readonly directory: Int32Array;
  private readonly addresses: Int32Array;

  /** It has the segments from number `first` up to `end`, with `room` bytes for each. */
  constructor(
    readonly first: number,
    readonly end: number,
    readonly room: number,
  ) {
    // A search looks ahead of the last slot, by up to a slot.
    const initial = Math.ceil((FIRST_SEGMENT + (end - first + 1) * room) / PAGE_BYTES);
    const memory = reserving(() => new WebAssembly.Memory({ initial }));
    const { exports } = new WebAssembly.Instance(compiled('table'), { env: { memory } });
    const run = exports.RUN_KEYS.value;
    const words = (name: Constant, length: number): Int32Array =>
      new Int32Array(memory.buffer, exports[name].value, length);
    this.call = exports;
    this.memory = memory.buffer;
    this.directory = words('directory', DIRECTORY_WORDS);
    this.keys = words('keys', 2 * run);
    this.counts = words('counts', run);
    this.places = words('places', run);
    this.addresses = words('addresses', run);
    this.absent = words('absent', run);
    this.values = new Float32Array(memory.buffer, exports.values.value, (FIRST_SEGMENT - exports.values.value) / 4);
  }

  /** Fills in the values of the run's first `count` keys, or of those before one of another slab. Returns how many. */
  pull(count: number, slotWords: number, width: number, [kind, rate, beta, l1, l2]: KernelRule): number {
    for (let first = 0; ; ) {
      const end = this.call.find(first, count, 4 * slotWords);
      if (end === first) return end;
      this.call.read(first, end, 4 * width, kind, rate, beta, l1, l2);
      first = end;
    }
  }

  /** Says that a key of the run has the slot at this word of a segment. */
  point(key: number, segment: Int32Array, at: number): void {
    this.places[key] = at;
    this.addresses[key] = segment.byteOffset + 4 * at;
  }

  /** Gives a segment this many slots of `width` words, and returns them. Those that it had before are as they were. */
  allot(segment: number, capacity: number, width: number): Int32Array {
    const address = FIRST_SEGMENT + (segment - this.first) * this.room;
    this.directory[2 * segment] = address;
    this.directory[2 * segment + 1] = capacity;
    return new Int32Array(this.memory, address, capacity * width);
  }
}
