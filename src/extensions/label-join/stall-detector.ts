import type { Log } from '../../base/log.js';
import { NEVER } from './matcher.js';
import { formatTime } from './report.js';
import type { JoinWindow } from './settings.js';
import { CLOCK_SKEW_MS } from './watermarks.js';

const WARN_AFTER_SECONDS = 60;

/** Detects that one partition's examples wait for outcomes that are lagging or have stopped. */
export class StallDetector {
  newestExample = NEVER;
  private watermark = NEVER;
  private movedAt: number | undefined;
  private hasWarned = false;

  constructor(
    private readonly window: JoinWindow,
    private readonly log: Log,
  ) {}

  /**
   * `waiting` is the time of the oldest example, if that example is blocked. Otherwise there are no figures. The name and
   * the watermark are those of the slowest partition of the outcomes.
   */
  observe(
    waiting: number | undefined,
    { name, watermark }: { name: string; watermark: number },
    now: number,
  ): { overdueSeconds: number; silentSeconds: number } | undefined {
    // An example dated in the future blocks all that follow it, even while the watermark advances.
    const isAhead = waiting !== undefined && waiting > now + CLOCK_SKEW_MS;
    if (waiting === undefined || (watermark > this.watermark && !isAhead) || this.movedAt === undefined)
      this.movedAt = now;
    this.watermark = watermark;
    if (waiting === undefined) return undefined;
    const overdueSeconds = Math.max(0, this.newestExample - waiting - this.window.wait - this.window.grace) / 1000;
    const silentSeconds = (now - this.movedAt) / 1000;
    if (silentSeconds >= WARN_AFTER_SECONDS && !this.hasWarned) {
      if (isAhead) this.warnOfFutureExample(waiting);
      else this.warnOfSilence(name, watermark);
    }
    this.hasWarned = silentSeconds >= WARN_AFTER_SECONDS;
    return { overdueSeconds, silentSeconds };
  }

  private warnOfSilence(name: string, watermark: number): void {
    const state = watermark === NEVER ? 'is empty or unreadable' : 'has stopped advancing';
    this.log.warn(
      `Examples wait for an outcome partition that ${state}. Check its producer, or have it send heartbeats`,
      {
        partition: name,
        watermark: watermark === NEVER ? undefined : formatTime(watermark),
      },
    );
  }

  private warnOfFutureExample(time: number): void {
    this.log.warn('Examples wait behind one that is dated in the future. Lower outcomes.maxFuture to reject it', {
      dated: formatTime(time),
    });
  }
}
