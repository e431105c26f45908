import type { Batch } from './batch.js';

const MAX_SPARES = 32;
const MIN_BYTES = 1 << 16;

/** A pool of shared memory for batches, so that a batch reaches a worker thread without being copied or transferred. */
export class BatchMemory {
  private readonly spares: SharedArrayBuffer[] = [];

  /** Returns a buffer of at least this size. */
  allocate(bytes: number): Uint8Array {
    const spare = this.spares.pop();
    const size = 2 ** Math.ceil(Math.log2(Math.max(bytes, MIN_BYTES)));
    return new Uint8Array(spare && spare.byteLength >= bytes ? spare : new SharedArrayBuffer(size));
  }

  /** Returns a batch's memory to the pool. Its contents stay valid until the next `allocate`. */
  recycle({ bytes: { buffer } }: Batch): void {
    if (buffer instanceof SharedArrayBuffer && this.spares.length < MAX_SPARES) this.spares.push(buffer);
  }

  clear(): void {
    this.spares.length = 0;
  }
}
