import type { Findings } from '../workers/data-profile.js';

/** Partitions differ in their lag, so the largest lag over this period is reported. */
const LAG_MS = 5000;

/** Follows the event times that the workers find in the data. */
export class DataWatch {
  /** Epoch seconds of the newest event that was learned. */
  newestEvent: number | undefined;
  /** The largest lag of each recent second in which something was learned. */
  private lags: { at: number; seconds: number }[] = [];

  add({ eventTime }: Findings): void {
    if (eventTime !== undefined) this.noteTime(eventTime);
  }

  /** Returns the age of the latest events when they were learned. The value does not grow while nothing is learned. */
  eventLag(): number | undefined {
    return this.lags.length > 0 ? Math.max(...this.lags.map(({ seconds }) => seconds)) : undefined;
  }

  private noteTime(eventTime: number): void {
    const now = Date.now();
    const seconds = Math.max(0, now - eventTime) / 1000;
    this.newestEvent = Math.max(this.newestEvent ?? -Infinity, eventTime / 1000);
    const last = this.lags.at(-1);
    if (last && Math.abs(now - last.at) < 1000) last.seconds = Math.max(last.seconds, seconds);
    else this.lags = [...this.lags.filter(({ at }) => Math.abs(now - at) < LAG_MS), { at: now, seconds }];
  }
}
