import { messageOf } from '../../../base/errors.js';
import { asSentence, type Problem } from '../../../base/health.js';
import type { Log } from '../../../base/log.js';
import type { DefineMetric } from '../../../base/metrics.js';
import { rateLimited } from '../../../base/rate-limited.js';
import { retry } from '../../../base/retry.js';
import { sleep, within } from '../../../base/waiting.js';

export interface LogEntry {
  id: string;
  text: Buffer;
}

/** A topic or a file. */
export interface LogDestination {
  readonly name: string;
  /** Resolves with the number of entries that it has refused for good. After a failure, it is given them all again. */
  write(entries: LogEntry[]): Promise<number>;
  close(): Promise<void>;
}

export const WRITER_LIMITS = {
  queuedBytes: 64 << 20,
  /** A write that takes this long is reported, though it has not failed yet. */
  stallMs: 5000,
  flushMs: 10_000,
};
const BATCH_BYTES = 900_000;
/** Entries gather for this long, so that a busy server makes few writes. */
const LINGER_MS = 10;
const LOSS_REPORTED_MS = 300_000;

/** Writes entries in the background, at least once. When its queue is full, it drops the new entries and counts them. */
export class LogWriter {
  private written = 0;
  private dropped = 0;
  /** An entry leaves the queue only when it has been written. */
  private readonly queue: LogEntry[] = [];
  private queuedBytes = 0;
  private draining: Promise<void> | undefined;
  private writingSince: number | undefined;
  private failure: string | undefined;
  private latestLoss: { at: number; reason: string } | undefined;
  private readonly closing = new AbortController();
  private readonly warn: (line: string) => void;

  constructor(
    private readonly destination: LogDestination,
    private readonly log: Log,
    private readonly limits = WRITER_LIMITS,
  ) {
    this.warn = rateLimited((line) => log.warn(line));
  }

  /** Returns at once, with false if the entry is dropped. */
  append(entry: LogEntry): boolean {
    const isClosed = this.closing.signal.aborted;
    if (isClosed || this.queuedBytes + entry.text.length > this.limits.queuedBytes) {
      this.drop(1, isClosed ? 'the log was closed' : 'its queue was full');
      return false;
    }
    this.queue.push(entry);
    this.queuedBytes += entry.text.length;
    this.draining ??= this.drain();
    return true;
  }

  problems(): Problem[] {
    const { name } = this.destination;
    const now = performance.now();
    const causes: string[] = [];
    if (this.failure !== undefined || now - (this.writingSince ?? now) > this.limits.stallMs)
      causes.push(`${this.queue.length} decisions wait to be written to ${name}`, this.failure ?? 'it does not answer');
    if (this.latestLoss && now - this.latestLoss.at < LOSS_REPORTED_MS)
      causes.push(`${this.dropped} decisions were not logged, the latest because ${this.latestLoss.reason}`);
    if (causes.length === 0) return [];
    const remedy = 'Check the topic or the file of serving.log. A decision that is not logged is never learned from.';
    return [{ code: 'decision_log_failing', severity: 'warning', cause: causes.map(asSentence).join(' '), remedy }];
  }

  defineMetrics(define: DefineMetric): void {
    define('decision_log_written_total', 'Decisions that were written to the log', [], () => this.written);
    define('decision_log_dropped_total', 'Decisions that could not be written to the log', [], () => this.dropped);
    define(
      'decision_log_queued_bytes',
      'The size of the decisions that wait to be written',
      [],
      () => this.queuedBytes,
    );
  }

  /** Writes what is queued, unless the destination stays unavailable. */
  async close(): Promise<void> {
    if (this.closing.signal.aborted) return;
    if (this.draining) await within(this.limits.flushMs, this.draining);
    this.closing.abort();
    const unwritten = this.queue.length;
    if (unwritten > 0)
      this.log.error(`${unwritten} decisions could not be written to ${this.destination.name} in time`);
    this.dropped += unwritten;
    await this.destination.close();
  }

  private drop(count: number, reason: string): void {
    this.dropped += count;
    this.latestLoss = { at: performance.now(), reason };
    this.warn(`A decision is not logged to ${this.destination.name}, because ${reason}`);
  }

  private async drain(): Promise<void> {
    const { signal } = this.closing;
    while (this.queue.length > 0 && !signal.aborted) {
      if (this.queuedBytes < BATCH_BYTES) await sleep(LINGER_MS);
      await this.writeOldest();
    }
    this.draining = undefined;
  }

  private async writeOldest(): Promise<void> {
    const batch: LogEntry[] = [];
    let bytes = 0;
    for (const entry of this.queue) {
      if (bytes >= BATCH_BYTES) break;
      batch.push(entry);
      bytes += entry.text.length;
    }
    this.writingSince = performance.now();
    // The queue bounds what an outage can cost, so there is no reason to give up.
    const refused = await retry(() => this.destination.write(batch), {
      timeout: Infinity,
      signal: this.closing.signal,
      isRetryable: () => true,
      report: (error) => {
        this.failure = messageOf(error);
        this.warn(`The decision log is failing. ${asSentence(this.failure)} Trying again.`);
      },
    });
    if (refused === undefined) return;
    this.writingSince = undefined;
    this.failure = undefined;
    this.queue.splice(0, batch.length);
    this.queuedBytes -= bytes;
    this.written += batch.length - refused;
    if (refused > 0) this.drop(refused, 'it was too large');
  }
}
