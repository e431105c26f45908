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
 * One WebAssembly memory that holds some of a table's segments, with the kernel that searches them. Each segment has
 * the same number of bytes reserved and grows in place. The system commits pages only when they are touched.
 */
export class Slab {
  readonly call: TableFunctions;
  /** The staging arrays for one run of keys. assembly/memory.ts describes them. */
  readonly keys: Int32Array;
  readonly counts: Int32Array;
  readonly places: Int32Array;
  readonly absent: Int32Array;
  readonly values: Float32Array;
  /** The most bytes that the segments used together before one of them shrank. All of those bytes stay resident. */
  peakBytes = 0;
  private readonly memory: ArrayBuffer;
  private readonly directory: Int32Array;
  private readonly addresses: Int32Array;
  private readonly parameters: Float64Array;
  private bound: { rule: KernelRule; read: ReadFunction; update: UpdateFunction } | undefined;

  /** The slab holds the segments from index `first` up to `end`, and reserves `segmentBytes` for each. */
  constructor(
    readonly first: number,
    readonly end: number,
    readonly segmentBytes: number,
  ) {
    // A search reads up to one slot past the last, so one more segment's worth of memory is reserved.
    const initial = Math.ceil((FIRST_SEGMENT + (end - first + 1) * segmentBytes) / PAGE_BYTES);
    const memory = reserving(() => new WebAssembly.Memory({ initial }));
    const { exports } = new WebAssembly.Instance(compiled('table'), { env: { memory } });
    const runKeys = exports.RUN_KEYS.value;
    const words = (name: TableArray, length: number): Int32Array =>
      new Int32Array(memory.buffer, exports[name].value, length);
    this.call = exports;
    this.memory = memory.buffer;
    this.directory = words('directory', DIRECTORY_WORDS);
    this.parameters = new Float64Array(memory.buffer, exports.parameters.value, MAX_PARAMETERS);
    this.keys = words('keys', 2 * runKeys);
    this.counts = words('counts', runKeys);
    this.places = words('places', runKeys);
    this.addresses = words('addresses', runKeys);
    this.absent = words('absent', runKeys);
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

  /**
   * Fills in `values` for the first `count` staged keys, stopping at a key of another slab. Returns how many it filled.
   */
  pull(count: number, slotWords: number, width: number, rule: KernelRule): number {
    const { read } = this.bind(rule);
    for (let first = 0; ; ) {
      const end = this.call.find(first, count, 4 * slotWords);
      if (end === first) return end;
      read(first, end, 4 * width);
      first = end;
    }
  }

  /** Records that a staged key's slot starts at index `at` of a segment's words. */
  setSlot(key: number, segment: Int32Array, at: number): void {
    this.places[key] = at;
    this.addresses[key] = segment.byteOffset + 4 * at;
  }

  /** Sets a segment's capacity, and returns its words. The words that it already had are unchanged. */
  allocate(segment: number, capacity: number, width: number): Int32Array {
    const address = FIRST_SEGMENT + (segment - this.first) * this.segmentBytes;
    this.directory[2 * segment] = address;
    this.directory[2 * segment + 1] = capacity;
    return new Int32Array(this.memory, address, capacity * width);
  }
}
