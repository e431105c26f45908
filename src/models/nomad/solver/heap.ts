import { failure } from '../../../base/errors.js';
import { compiled, MAX_ARENA_BYTES, PAGE_BYTES } from '../../../runtime/wasm-memory.js';

export interface SharedMemory {
  buffer: SharedArrayBuffer;
}

declare const WebAssembly: {
  Memory: new (pages: { initial: number; maximum: number; shared: true }) => SharedMemory;
  Instance: new (module: object, imports: object) => { exports: unknown };
};

/** The WebAssembly functions, which are described in ../assembly/nomad.kernel.ts. */
export interface NomadKernel {
  configure(words: number, table: number, length: number, rate: number, biasRate: number, biasL2: number): void;
  setScale(mean: number, scale: number, lowest: number, highest: number): void;
  setMeanCounts(perUser: number, perItem: number): void;
  predict(user: number, item: number): number;
  score(first: number, end: number, item: number): number;
  learn(first: number, end: number, item: number, l2: number): number;
  sweep(visits: number, count: number, span: number, l2: number): void;
}

/** The words in a cache line. */
export const LINE_WORDS = 16;
/** The first page holds the module's constants. The count of allocated chunks comes next, and then the queues' heads. */
const CHUNKS_USED = PAGE_BYTES / 4;
export const QUEUES = CHUNKS_USED + LINE_WORDS;
/** Threads allocate whole chunks, so that no two threads write to the same cache line. */
export const CHUNK_WORDS = 1 << 16;

/** Reserves the full size at once. The operating system commits only the pages that are touched. */
export function createSharedMemory(maxBytes: number): SharedMemory {
  const pages = Math.ceil(Math.min(MAX_ARENA_BYTES, Math.max(maxBytes, 8 * CHUNK_WORDS)) / PAGE_BYTES);
  return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
}

export const instantiateKernel = (memory: SharedMemory): NomadKernel =>
  new WebAssembly.Instance(compiled('nomad'), { env: { memory } }).exports as NomadKernel;

/** One thread's view of, and bump allocator for, the memory that all threads of a process share. */
export class SharedHeap {
  readonly words: Int32Array;
  readonly floats: Float32Array;
  private next = 0;
  private end = 0;

  constructor({ buffer }: SharedMemory) {
    this.words = new Int32Array(buffer);
    this.floats = new Float32Array(buffer);
  }

  /** Returns the address of this many zeroed words, which must be a multiple of 4. */
  allocate(words: number): number {
    if (this.next + words > this.end) {
      const chunks = Math.ceil(words / CHUNK_WORDS);
      const start = (1 + Atomics.add(this.words, CHUNKS_USED, chunks)) * CHUNK_WORDS;
      if (start + chunks * CHUNK_WORDS > this.words.length) {
        const megabytes = Math.round(this.words.byteLength / 2 ** 20);
        throw failure(
          `The ratings and factors of one process do not fit in ${megabytes} MB. Add peers, lower model.rank or ratings.window, or raise memory.max up to 4GB.`,
        );
      }
      if (words > CHUNK_WORDS / 4) return start;
      this.next = start;
      this.end = start + CHUNK_WORDS;
    }
    this.next += words;
    return this.next - words;
  }
}
