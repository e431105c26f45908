import type { Log } from '../../base/log.js';
import { CLOCK_SKEW_MS } from './clocks.js';
import { NEVER } from './matcher.js';
import { formatTime } from './report.js';
import type { JoinWindow } from './settings.js';

const WARN_AFTER_SECONDS = 60;

/** Watches one partition for an outcome feed that is behind or silent. */
export class Stall {
  newestExample = NEVER;
  private clock = NEVER;
  private movedAt: number | undefined;
  private hasWarned = false;

  constructor(
    private readonly name: string,
    private readonly window: JoinWindow,
    private readonly log: Log,
  ) {}

  /** `waiting` is the time of the oldest example, if it waits for outcomes. Only then are there figures. */
  observe(
    waiting: number | undefined,
    clock: number,
    now: number,
  ): { overdueSeconds: number; silentSeconds: number } | undefined {
    // However the outcomes flow, an example from a wrong clock holds up all that follow it.
    const isAhead = waiting !== undefined && waiting > now + CLOCK_SKEW_MS;
    if (waiting === undefined || (clock > this.clock && !isAhead) || this.movedAt === undefined) this.movedAt = now;
    this.clock = clock;
    if (waiting === undefined) return undefined;
    const overdueSeconds = Math.max(0, this.newestExample - waiting - this.window.wait - this.window.grace) / 1000;
    const silentSeconds = (now - this.movedAt) / 1000;
    if (silentSeconds >= WARN_AFTER_SECONDS && !this.hasWarned)
      this.log.warn(isAhead ? this.describeAhead(waiting) : this.describeSilence(clock));
    this.hasWarned = silentSeconds >= WARN_AFTER_SECONDS;
    return { overdueSeconds, silentSeconds };
  }

  private describeSilence(clock: number): string {
    const reached = clock === NEVER ? 'is empty or unreadable' : `has come no further than ${formatTime(clock)}`;
    return `Examples wait for outcomes: ${this.name} ${reached}. Check its producer, or have it send heartbeats.`;
  }

  private describeAhead(time: number): string {
    return `The examples for ${this.name} wait behind one that is dated ${formatTime(time)}. Lower outcomes.maxFuture to have it rejected.`;
  }
}
