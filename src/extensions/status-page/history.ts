import { lossFigureOf } from '../../learning/evaluation/loss-figure.js';
import type { ChartPoint } from './report.js';

const SECONDS_KEPT = 900;
const MINUTES_KEPT = 1440;
const RATES = ['examplesPerSecond', 'predictionsPerSecond'] as const;

/** Keeps the chart points of the last 15 minutes by the second, and of the last day by the minute. */
export class History {
  private readonly seconds: ChartPoint[] = [];
  private readonly minutes: ChartPoint[] = [];
  private added = 0;

  /** Call it once a second. */
  add(point: ChartPoint): void {
    this.seconds.push(point);
    if (this.seconds.length > SECONDS_KEPT) this.seconds.shift();
    const isNewMinute = this.added % 60 === 0;
    this.added++;
    if (!isNewMinute) return;
    // One second's rate says little about a minute of a bursty stream.
    const minute = this.seconds.slice(-60);
    // The last second may have been idle, so quality comes from the last second that measured it.
    const measured = minute.findLast((second) => (lossFigureOf(second) ?? second.accuracy) !== undefined);
    const summary = { ...(measured ?? point), time: point.time, lagRecords: point.lagRecords };
    for (const rate of RATES)
      if (point[rate] !== undefined)
        summary[rate] = minute.reduce((sum, second) => sum + (second[rate] ?? 0), 0) / minute.length;
    this.minutes.push(summary);
    if (this.minutes.length > MINUTES_KEPT) this.minutes.shift();
  }

  after(time: number, step: 'second' | 'minute'): ChartPoint[] {
    return (step === 'second' ? this.seconds : this.minutes).filter((point) => point.time > time);
  }
}
