import { copyBytes } from '../../base/bytes.js';
import { bytesOf } from '../../base/vectors.js';

/** An outbox that has to grow skips to this size, because each buffer that it leaves stays until a full collection. */
const GROWN_BYTES = 4 << 20;

/**
 * Reusable shared memory for the vectors of messages. A port passes a view of it to another thread without a copy, so
 * call `clear` only after that thread has read it.
 */
export class Outbox {
  private memory = new SharedArrayBuffer(1 << 16);
  private used = 0;

  clear(): void {
    this.used = 0;
  }

  /** Returns space that is aligned for words. Earlier vectors stay where they are when the outbox grows. */
  allocate(bytes: number): Uint8Array {
    if (this.used + bytes > this.memory.byteLength) {
      this.memory = new SharedArrayBuffer(Math.max(GROWN_BYTES, 2 * (this.used + bytes)));
      this.used = 0;
    }
    const space = new Uint8Array(this.memory, this.used, bytes);
    this.used += 8 * Math.ceil(bytes / 8);
    return space;
  }

  copy(vector: ArrayBufferView): Uint8Array {
    const space = this.allocate(vector.byteLength);
    copyBytes(bytesOf(vector), space, 0);
    return space;
  }
}
