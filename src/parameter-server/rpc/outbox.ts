import { copyBytes } from '../../base/bytes.js';
import { bytesOf } from '../../base/vectors.js';

/**
 * Reusable shared memory for the vectors of messages. A port passes a view of it to another thread without a copy, so what
 * it holds must have been read before it is cleared.
 */
export class Outbox {
  private memory = new SharedArrayBuffer(1 << 16);
  private used = 0;

  clear(): void {
    this.used = 0;
  }

  /** Aligned for words. Earlier vectors stay where they are when it grows. */
  allocate(bytes: number): Uint8Array {
    if (this.used + bytes > this.memory.byteLength) {
      this.memory = new SharedArrayBuffer(Math.ceil(2 * (this.used + bytes)));
      this.used = 0;
    }
    const room = new Uint8Array(this.memory, this.used, bytes);
    this.used += 8 * Math.ceil(bytes / 8);
    return room;
  }

  copy(vector: ArrayBufferView): Uint8Array {
    const room = this.allocate(vector.byteLength);
    copyBytes(bytesOf(vector), room, 0);
    return room;
  }
}
