import type { Batch } from './batch.js';

const MAX_SPARES = 32;
const LEAST_BYTES = 1 << 16;

/** Memory for batches that is used again, and shared, so that a batch is neither copied nor moved on its way to a thread. */
export class BatchMemory {
  private readonly spares: SharedArrayBuffer[] = [];

  /** Of at least this size. */
  allocate(bytes: number): Uint8Array {
    const spare = this.spares.pop();
    const size = 2 ** Math.ceil(Math.log2(Math.max(bytes, LEAST_BYTES)));
    return new Uint8Array(spare && spare.byteLength >= bytes ? spare : new SharedArrayBuffer(size));
  }

  /** The batch's bytes and arrays stay as they are until the next `allocate`. */
  recycle({ bytes: { buffer } }: Batch): void {
    if (buffer instanceof SharedArrayBuffer && this.spares.length < MAX_SPARES) this.spares.push(buffer);
  }

  clear(): void {
    this.spares.length = 0;
  }
}
