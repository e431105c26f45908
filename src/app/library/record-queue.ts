import { fromEvent, isObservable, type Observable, takeUntil } from 'rxjs';
import { failure, messageOf } from '../../base/errors.js';
import { Notifier, unlessAborted } from '../../base/waiting.js';
import { bytesOfRecord } from './predicting.js';
import type { Instance, RecordStream } from './types.js';

/** An iterable is not asked for more while this much waits. */
const HELD = { records: 10_000, bytes: 16 << 20 };
/** An Observable cannot be made to wait, so it may run this many times further ahead before that is an error. */
const PUSH_SLACK = 10;

/** The records of a user's stream that have arrived and are not yet taken. */
export class RecordQueue {
  held: Buffer[] = [];
  isEnded = false;
  private bytes = 0;
  private error: Error | undefined;
  private readonly changes = new Notifier();
  private readonly closing = new AbortController();

  /** `first` is the number of the first record that is held. */
  constructor(
    public first: number,
    open: (signal: AbortSignal) => RecordStream,
  ) {
    const follow = async (): Promise<void> => {
      const stream = open(this.closing.signal);
      await (isObservable(stream) ? this.subscribe(stream as Observable<Instance>) : this.iterate(stream));
    };
    follow()
      .catch((error: unknown) => {
        this.error = failure(
          `The source failed after ${this.first + this.held.length} records: ${messageOf(error)}`,
          error,
        );
      })
      .finally(() => {
        this.isEnded = true;
        this.changes.notify();
      });
  }

  get isFull(): boolean {
    return this.held.length >= HELD.records || this.bytes >= HELD.bytes;
  }

  /** Waits for `isEnough`, the end or the signal. A failure of the stream comes after the records that came before it. */
  async wait(isEnough: () => boolean, signal: AbortSignal): Promise<void> {
    while (!isEnough() && !this.isEnded && !signal.aborted) await unlessAborted(this.changes.changed(), signal);
    if (this.error && this.held.length === 0) throw this.error;
  }

  take(): Buffer[] {
    const taken = this.held;
    this.first += taken.length;
    this.held = [];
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
    this.held.push(bytes);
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
      if (this.held.length >= PUSH_SLACK * HELD.records || this.bytes >= PUSH_SLACK * HELD.bytes)
        throw new Error(
          'the Observable emits faster than its records are learned. Use an AsyncIterable, which can wait.',
        );
      this.add(record);
    });
  }
}
