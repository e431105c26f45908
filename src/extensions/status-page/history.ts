import type { Moment } from './report.js';

const SECONDS_KEPT = 900;
const MINUTES_KEPT = 1440;
const RATES = ['examplesPerSecond', 'predictionsPerSecond'] as const;

/** The last quarter of an hour by the second, and the last day by the minute. */
export class History {
  private readonly seconds: Moment[] = [];
  private readonly minutes: Moment[] = [];
  private added = 0;

  /** Call it once a second. */
  add(moment: Moment): void {
    this.seconds.push(moment);
    if (this.seconds.length > SECONDS_KEPT) this.seconds.shift();
    if (this.added++ % 60 !== 0) return;
    // One second's rate says little about a minute of a bursty stream.
    const minute = this.seconds.slice(-60);
    // Nor does a quiet last second mean that the minute had no examples.
    const measured = minute.findLast(({ logloss, rmse, accuracy }) => (logloss ?? rmse ?? accuracy) !== undefined);
    const summary = { ...(measured ?? moment), time: moment.time, lagRecords: moment.lagRecords };
    for (const rate of RATES)
      if (moment[rate] !== undefined)
        summary[rate] = minute.reduce((sum, second) => sum + (second[rate] ?? 0), 0) / minute.length;
    this.minutes.push(summary);
    if (this.minutes.length > MINUTES_KEPT) this.minutes.shift();
  }

  after(time: number, step: 'second' | 'minute'): Moment[] {
    return (step === 'second' ? this.seconds : this.minutes).filter((moment) => moment.time > time);
  }
}
