import { fromEvent, isObservable, type Observable, takeUntil } from 'rxjs';
import { failure, messageOf } from '../../base/errors.js';
import { Notifier, unlessAborted } from '../../base/waiting.js';
import { bytesOfRecord } from './predicting.js';
import type { Instance, RecordStream } from './types.js';

/** An iterable is not asked for more records while this many are queued. */
const CAPACITY = { records: 10_000, bytes: 16 << 20 };
/** An Observable cannot be made to wait, so it may exceed the capacity by this factor before the source fails. */
const OBSERVABLE_SLACK = 10;

/** Buffers the records of a user's stream, and applies backpressure where the stream allows it. */
export class RecordQueue {
  records: Buffer[] = [];
  isEnded = false;
  private bytes = 0;
  private error: Error | undefined;
  private readonly changes = new Notifier();
  private readonly closing = new AbortController();

  /** `first` is the offset of the first queued record. */
  constructor(
    public first: number,
    open: (signal: AbortSignal) => RecordStream,
  ) {
    const consume = async (): Promise<void> => {
      const stream = open(this.closing.signal);
      await (isObservable(stream) ? this.subscribe(stream as Observable<Instance>) : this.iterate(stream));
    };
    consume()
      .catch((error: unknown) => {
        const count = this.first + this.records.length;
        this.error = failure(`The source failed after ${count} records: ${messageOf(error)}`, error);
      })
      .finally(() => {
        this.isEnded = true;
        this.changes.notify();
      });
  }

  get isFull(): boolean {
    return this.records.length >= CAPACITY.records || this.bytes >= CAPACITY.bytes;
  }

  /** Waits for `isEnough`, the end or the signal. A stream's error is thrown only once its earlier records are taken. */
  async wait(isEnough: () => boolean, signal: AbortSignal): Promise<void> {
    while (!isEnough() && !this.isEnded && !signal.aborted) await unlessAborted(this.changes.changed(), signal);
    if (this.error && this.records.length === 0) throw this.error;
  }

  take(): Buffer[] {
    const taken = this.records;
    this.first += taken.length;
    this.records = [];
    this.bytes = 0;
    this.changes.notify();
    return taken;
  }

  close(): void {
    this.closing.abort();
    this.changes.notify();
  }

  private add(record: Instance | Uint8Array): void {
    const bytes = bytesOfRecord(record);
    this.records.push(bytes);
    this.bytes += bytes.length;
    this.changes.notify();
  }

  private async iterate(stream: Exclude<RecordStream, Observable<unknown>>): Promise<void> {
    const { signal } = this.closing;
    for await (const record of stream) {
      this.add(record);
      while (this.isFull && !signal.aborted) await this.changes.changed();
      if (signal.aborted) return;
    }
  }

  private subscribe(stream: Observable<Instance>): Promise<void> {
    return stream.pipe(takeUntil(fromEvent(this.closing.signal, 'abort'))).forEach((record) => {
      if (this.records.length >= OBSERVABLE_SLACK * CAPACITY.records || this.bytes >= OBSERVABLE_SLACK * CAPACITY.bytes)
        throw new Error(
          'the Observable emits faster than its records are learned. Use an AsyncIterable, which can wait.',
        );
      this.add(record);
    });
  }
}
