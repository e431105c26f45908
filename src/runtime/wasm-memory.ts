import { readFileSync } from 'node:fs';
import { failure, messageOf } from '../base/errors.js';
import { builtFile } from '../base/package-files.js';

declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Memory: new (pages: { initial: number }) => { buffer: ArrayBuffer };
  Instance: new (module: object, imports: object) => { exports: unknown };
};

export const PAGE_BYTES = 65_536;
/** Vector loops may read this far past an array. */
const GAP_BYTES = 64;
/** WebAssembly has 4 GB of addresses. */
export const MAX_ARENA_BYTES = 2 ** 32 - 2 * PAGE_BYTES;

interface ArrayType<View> {
  new (buffer: ArrayBuffer, start: number, length: number): View;
  BYTES_PER_ELEMENT: number;
}

/** Returns a zeroed array. Its `byteOffset` is its address. */
export type Allocate = <View>(Type: ArrayType<View>, length: number) => View;

const modules = new Map<string, object>();

export function compiled(name: string): object {
  if (!modules.has(name)) modules.set(name, new WebAssembly.Module(readFileSync(builtFile(`kernels/${name}.wasm`))));
  return modules.get(name) as object;
}

/** Runs a function that creates a WebAssembly memory, and explains the error if the system refuses. */
export function reserving<Made>(make: () => Made): Made {
  try {
    return make();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    const remedy = 'Lift any limit on address space (ulimit -v), or run fewer workers, models or embedded shards';
    throw failure(`The system refused memory (${messageOf(error)}). ${remedy}.`, error);
  }
}

/**
 * Instantiates a solver's WebAssembly module, with a memory that fits the arrays that `layOut` allocates. `layOut` is
 * called twice, the first time only to measure. The memory never grows, because growing would slow every typed array on
 * the thread.
 */
export function createArena<Functions, Arrays>(
  name: string,
  layOut: (allocate: Allocate) => Arrays,
): Arrays & { call: Functions } {
  // The module's own constants lie in the first page.
  let used = PAGE_BYTES;
  const advance = (bytes: number): number => {
    const start = used;
    used += GAP_BYTES * (Math.ceil(bytes / GAP_BYTES) + 1);
    return start;
  };
  layOut((Type, length) => {
    advance(Type.BYTES_PER_ELEMENT * length);
    return new Type(new ArrayBuffer(0), 0, 0);
  });
  if (used > MAX_ARENA_BYTES) throw new RangeError(`${used} bytes do not fit one WebAssembly memory`);
  const memory = reserving(() => new WebAssembly.Memory({ initial: Math.ceil(used / PAGE_BYTES) }));
  const { exports } = new WebAssembly.Instance(compiled(name), { env: { memory } });
  used = PAGE_BYTES;
  const arrays = layOut((Type, length) => new Type(memory.buffer, advance(Type.BYTES_PER_ELEMENT * length), length));
  return { ...arrays, call: exports as Functions };
}
