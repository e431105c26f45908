import { Notifier, unlessAborted } from '../../base/waiting.js';
import type { Batch } from './batch.js';

/** A worker can have one batch being learned, one being parsed, and one in transit. */
const BATCHES_PER_WORKER = 3;

/** Limits the batches in flight. RxJS has no backpressure, so the source waits here until earlier batches are released. */
export class Credit {
  rows = 0;
  bytes = 0;
  private batches = 0;
  private readonly released = new Notifier();

  constructor(readonly maxBytes: number) {}

  /** Yields each batch once it fits within the limits, with a function that releases its credit. */
  async *admit(batches: AsyncIterable<Batch>, stop: AbortSignal): AsyncIterable<{ batch: Batch; release(): void }> {
    for await (const batch of batches) {
      while (!stop.aborted && !this.fits(batch)) await unlessAborted(this.released.changed(), stop);
      if (stop.aborted) return;
      yield { batch, release: this.take(batch) };
    }
  }

  /** One batch always fits, whatever its size. */
  fits({ bytes, maxWorkers }: Batch): boolean {
    return (
      this.batches === 0 ||
      (this.bytes + bytes.length <= this.maxBytes && this.batches < BATCHES_PER_WORKER * maxWorkers)
    );
  }

  /** Takes credit for a batch, and returns a function that releases it. */
  take({ count, bytes: { length } }: Batch): () => void {
    this.change(1, count, length);
    return () => this.change(-1, -count, -length);
  }

  private change(batches: number, rows: number, bytes: number): void {
    this.batches += batches;
    this.rows += rows;
    this.bytes += bytes;
    if (batches < 0) this.released.notify();
  }
}
