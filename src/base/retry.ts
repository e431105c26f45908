import { isInterruption } from './errors.js';
import { sleep } from './waiting.js';

/** Exponential backoff for one outage, up to a second between tries, with a limit on the whole outage. */
export class Backoff {
  private since: number | undefined;
  private tries = 0;
  private lastReport = 0;

  constructor(readonly timeout: number) {}

  reset(): void {
    this.since = undefined;
    this.tries = 0;
  }

  /** Waits before the next try, or returns false once the time is up. It calls `report` at first and then every 10 s. */
  async wait(signal: AbortSignal | undefined, report: () => void): Promise<boolean> {
    const now = Date.now();
    this.since ??= now;
    if (now - this.since >= this.timeout) return false;
    if (this.tries === 0 || now - this.lastReport >= 10_000) {
      this.lastReport = now;
      report();
    }
    await sleep(Math.min(1000, 25 * 2 ** this.tries++), signal);
    return true;
  }
}

export interface RetryPolicy {
  /** Milliseconds after the first failure at which to give up. */
  timeout: number;
  /** Ends the retries, and `retry` then returns undefined. */
  signal?: AbortSignal;
  /** Any other error is thrown at once. It is called for every failure. By default only interruptions are retried. */
  isRetryable?(error: unknown): boolean;
  /** Logs the wait. It is called for the first failure, and then every 10 s. */
  report(error: unknown): void;
  /** Builds the error to throw once the time is up. By default the last failure is thrown. */
  giveUp?(error: unknown): Error;
}

/** Runs an operation until it succeeds, backing off after each failure. */
export async function retry<Result>(
  operation: () => Promise<Result>,
  policy: RetryPolicy,
): Promise<Result | undefined> {
  const { timeout, signal, isRetryable = isInterruption, report, giveUp } = policy;
  const backoff = new Backoff(timeout);
  for (;;) {
    try {
      return await operation();
    } catch (error) {
      if (!isRetryable(error)) throw error;
      if (signal?.aborted) return undefined;
      if (!(await backoff.wait(signal, () => report(error)))) throw giveUp?.(error) ?? error;
      if (signal?.aborted) return undefined;
    }
  }
}
