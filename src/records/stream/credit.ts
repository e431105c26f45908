import { Notifier, unlessAborted } from '../../base/waiting.js';
import type { Batch } from './batch.js';

/** One being learned, one being parsed, and one on its way. */
const BATCHES_A_LANE = 3;

/** RxJS has no backpressure, so the source waits here: it reads on only as batches are acknowledged or folded. */
export class Credit {
  rows = 0;
  bytes = 0;
  private batches = 0;
  private readonly released = new Notifier();

  constructor(readonly maxBytes: number) {}

  /** Passes batches on as there is room for them, each with the call that gives its room back. */
  async *admit(batches: AsyncIterable<Batch>, halt: AbortSignal): AsyncIterable<{ batch: Batch; release(): void }> {
    for await (const batch of batches) {
      while (!halt.aborted && !this.fits(batch)) await unlessAborted(this.released.changed(), halt);
      if (halt.aborted) return;
      yield { batch, release: this.take(batch) };
    }
  }

  /** One batch always fits, whatever its size. */
  fits({ bytes, lanes }: Batch): boolean {
    return this.batches === 0 || (this.bytes + bytes.length <= this.maxBytes && this.batches < BATCHES_A_LANE * lanes);
  }

  /** Returns the call that gives the room back. */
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
