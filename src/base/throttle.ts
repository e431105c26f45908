import { setImmediate } from 'node:timers/promises';
import { sleep } from './waiting.js';

/** Limits items to a steady rate. After a stall, it catches up on at most one second's worth. */
export class Throttle {
  private due = performance.now();

  constructor(private readonly perSecond: number | undefined) {}

  /** Returns how many items to take at a time, so that `take` is called about fifty times a second. */
  portion(most: number): number {
    return Math.max(1, Math.min(most, Math.floor((this.perSecond ?? Infinity) / 50)));
  }

  async take(items: number, signal: AbortSignal): Promise<void> {
    const now = performance.now();
    const wait = this.due - now;
    this.due = Math.max(this.due, now - 1000) + (1000 * items) / (this.perSecond ?? Infinity);
    await (wait > 0 ? sleep(wait, signal) : setImmediate());
  }
}
