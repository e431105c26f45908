import type { Batch } from './batch.js';
import { MAX_BATCH_BYTES } from './batcher.js';

const MAX_SPARES = 32;
/**
 * This fits any ordinary batch, and the system commits only the pages that are used. Buffers that grew with the batches
 * would leave the smaller ones behind, and shared memory is freed only after a full collection on every thread.
 */
const MIN_BYTES = 2 * MAX_BATCH_BYTES;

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
