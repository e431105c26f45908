import type { KernelRule } from '../../learning/optimizers/optimizer.js';
import { compiled, PAGE_BYTES, reserving } from '../../runtime/wasm-memory.js';

type ReadFunction = (first: number, end: number, valueBytes: number) => void;
type UpdateFunction = (first: number, end: number, valueBytes: number, now: number, halfLife: number) => void;

/** The table's own functions in assembly/, where each is described. Optimisers add theirs to the same module. */
interface TableFunctions {
  find(first: number, count: number, slotBytes: number): number;
  confirm(first: number, count: number, slotBytes: number): number;
  updateStatistics(first: number, end: number, valueBytes: number, now: number): void;
}

/** The arrays of assembly/memory.ts. */
type TableArray = 'directory' | 'parameters' | 'keys' | 'counts' | 'places' | 'addresses' | 'absent' | 'values';
type TableExports = TableFunctions & Record<TableArray | 'RUN_KEYS', { value: number }>;

declare const WebAssembly: {
  Memory: new (pages: { initial: number }) => { buffer: ArrayBuffer };
  Instance: new (module: object, imports: object) => { exports: TableExports };
};

const FIRST_SEGMENT = 256 << 10;
const DIRECTORY_WORDS = 2 * 256;
const MAX_PARAMETERS = 8;

/**
 * One WebAssembly memory with equal room for some segments of a table, and the loops that search them. A segment grows in
 * its place, and the system gives it pages only as they are touched.
 */
export class Slab {
  readonly call: TableFunctions;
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
  private readonly parameters: Float64Array;
  private bound: { rule: KernelRule; read: ReadFunction; update: UpdateFunction } | undefined;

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
    const words = (name: TableArray, length: number): Int32Array =>
      new Int32Array(memory.buffer, exports[name].value, length);
    this.call = exports;
    this.memory = memory.buffer;
    this.directory = words('directory', DIRECTORY_WORDS);
    this.parameters = new Float64Array(memory.buffer, exports.parameters.value, MAX_PARAMETERS);
    this.keys = words('keys', 2 * run);
    this.counts = words('counts', run);
    this.places = words('places', run);
    this.addresses = words('addresses', run);
    this.absent = words('absent', run);
    this.values = new Float32Array(memory.buffer, exports.values.value, (FIRST_SEGMENT - exports.values.value) / 4);
  }

  /** Returns a rule's functions, after copying its parameters to where they read them. */
  bind(rule: KernelRule): { read: ReadFunction; update: UpdateFunction } {
    if (this.bound?.rule === rule) return this.bound;
    const read = Reflect.get(this.call, rule.read);
    const update = Reflect.get(this.call, rule.update);
    if (!read || !update) throw new TypeError(`A table.kernel.ts must export ${rule.read} and ${rule.update}`);
    this.parameters.set(rule.parameters);
    this.bound = { rule, read, update };
    return this.bound;
  }

  /** Fills in the values of the run's first `count` keys, or of those before one of another slab. Returns how many. */
  pull(count: number, slotWords: number, width: number, rule: KernelRule): number {
    const { read } = this.bind(rule);
    for (let first = 0; ; ) {
      const end = this.call.find(first, count, 4 * slotWords);
      if (end === first) return end;
      read(first, end, 4 * width);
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
