import { failure } from '../../../base/errors.js';
import { compiled, MAX_ARENA_BYTES, PAGE_BYTES } from '../../../runtime/wasm-memory.js';

export interface SharedMemory {
  buffer: SharedArrayBuffer;
}

declare const WebAssembly: {
  Memory: new (pages: { initial: number; maximum: number; shared: true }) => SharedMemory;
  Instance: new (module: object, imports: object) => { exports: unknown };
};

/** See kernel/assembly/nomad. */
export interface Kernel {
  configure(words: number, table: number, length: number, rate: number, biasRate: number, biasL2: number): void;
  rescale(mean: number, scale: number, lowest: number, highest: number): void;
  weigh(perUser: number, perItem: number): void;
  predict(user: number, item: number): number;
  score(first: number, end: number, item: number): number;
  learn(first: number, end: number, item: number, l2: number): number;
  sweep(visits: number, count: number, span: number, l2: number): void;
}

export const LINE_WORDS = 16;
/** The module's own constants lie in the first page. The count of chunks in use follows, and then the queues. */
const CHUNKS_USED = PAGE_BYTES / 4;
export const QUEUES = CHUNKS_USED + LINE_WORDS;
/** Threads take memory in chunks, so that no two write to one cache line. */
export const CHUNK_WORDS = 1 << 16;

/** The system commits only the pages that are touched. */
export function createMemory(mostBytes: number): SharedMemory {
  const pages = Math.ceil(Math.min(MAX_ARENA_BYTES, Math.max(mostBytes, 8 * CHUNK_WORDS)) / PAGE_BYTES);
  return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
}

export const kernelOn = (memory: SharedMemory): Kernel =>
  new WebAssembly.Instance(compiled('nomad'), { env: { memory } }).exports as Kernel;

/** One thread's view of the memory that all the threads of a process share. */
export class Heap {
  readonly words: Int32Array;
  readonly floats: Float32Array;
  private next = 0;
  private end = 0;

  constructor({ buffer }: SharedMemory) {
    this.words = new Int32Array(buffer);
    this.floats = new Float32Array(buffer);
  }

  /** The place of so many zeroed words, which must be a multiple of 4. */
  allocate(words: number): number {
    if (this.next + words > this.end) {
      const chunks = Math.ceil(words / CHUNK_WORDS);
      const start = (1 + Atomics.add(this.words, CHUNKS_USED, chunks)) * CHUNK_WORDS;
      if (start + chunks * CHUNK_WORDS > this.words.length)
        throw failure(
          `The ratings and factors of one process do not fit in ${Math.round(this.words.byteLength / 2 ** 20)} MB. Add peers, lower model.rank or ratings.window, or raise memory.max up to 4GB.`,
        );
      if (words > CHUNK_WORDS / 4) return start;
      this.next = start;
      this.end = start + CHUNK_WORDS;
    }
    this.next += words;
    return this.next - words;
  }
}
