import {
  type Annotations,
  Breakdown,
  type BreakdownFigures,
  type EvaluationPlan,
  hasBreakdown,
} from '../../learning/evaluation/breakdown.js';
import type { Curves } from '../../learning/evaluation/curves.js';
import type { Evaluation } from '../../learning/evaluation/evaluation.js';
import { RollingBreakdown } from '../../learning/evaluation/rolling-breakdown.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import { type Quality, RollingWindow } from '../../learning/evaluation/window.js';
import { isBinary } from '../../learning/losses.js';
import { REASONS, type Reason } from '../../records/rejection.js';
import type { Loss } from '../../records/spec.js';
import { type BatchResult, PHASES, zeroPhaseSeconds } from '../workers/batch-result.js';

const RATE_SECONDS = 5;

const COUNTS = ['examples', 'positives', 'records', 'unlabelled', 'filtered'] as const;

/** How many records were examples, unlabelled, filtered or rejected. */
export type RecordCounts = Pick<Totals, (typeof COUNTS)[number] | 'rejected'>;

/** The baseline and the segments are those of the progressive examples. */
export interface TotalsSummary extends BreakdownFigures {
  examples: number;
  positives?: number;
  rejected: number;
  rejectedBy?: Record<string, number>;
  unlabelled?: number;
  filtered?: number;
  replayed?: number;
  progressive?: Figures;
}

/** What this process has done since it started. */
export class Totals {
  examples = 0;
  positives = 0;
  replayed = 0;
  /** `records`, `unlabelled`, `filtered` and `rejected` count only the first epoch. */
  records = 0;
  unlabelled = 0;
  filtered = 0;
  readonly rejected = Object.fromEntries(REASONS.map((reason) => [reason, 0])) as Record<Reason, number>;
  interruptions = 0;
  latePushes = 0;
  /** The bad records since the last batch that held an example. */
  rejectedSinceExample = 0;
  /** In epoch milliseconds. */
  lastExampleAt: number | undefined;
  /** The seconds in each phase, summed over the workers. */
  readonly spent = zeroPhaseSeconds();
  readonly newColumns = new Set<string>();
  /** These two cover the same examples as the window's rolling and cumulative figures. */
  rollingBreakdown: RollingBreakdown | undefined;
  breakdown: Breakdown | undefined;
  private window: RollingWindow | undefined;
  private readonly rateSamples = [{ time: performance.now(), examples: 0 }];

  get rejectedInAll(): number {
    return Object.values(this.rejected).reduce((sum, count) => sum + count);
  }

  get loss(): Loss | undefined {
    return this.window?.loss;
  }

  counts(): RecordCounts {
    const { examples, positives, records, unlabelled, filtered, rejected } = this;
    return { examples, positives, records, unlabelled, filtered, rejected: { ...rejected } };
  }

  /** Restores the counts of records that an earlier run has read. */
  recall(counts: RecordCounts): void {
    for (const name of COUNTS) this[name] = counts[name];
    Object.assign(this.rejected, counts.rejected);
  }

  /** Returns the counts for a run's summary. */
  summary(): TotalsSummary {
    const cumulative = this.quality()?.cumulative;
    const rejected = this.rejectedInAll;
    return {
      examples: this.examples,
      positives: this.loss && isBinary(this.loss) ? this.positives : undefined,
      rejected,
      rejectedBy:
        rejected > 0 ? Object.fromEntries(Object.entries(this.rejected).filter(([, count]) => count > 0)) : undefined,
      unlabelled: this.unlabelled || undefined,
      filtered: this.filtered || undefined,
      replayed: this.replayed || undefined,
      progressive: cumulative?.examples ? cumulative : undefined,
      ...this.breakdown?.figures(),
    };
  }

  /** Returns all that was measured on the progressive examples, if there were any. */
  evaluation(): Evaluation | undefined {
    const { window, breakdown } = this;
    const figures = window?.quality().cumulative;
    if (!window || !breakdown || !figures?.examples) return undefined;
    return {
      figures,
      breakdown: breakdown.figures(),
      curves: window.cumulativeCurves(),
      comparedCurves: breakdown.curves(),
    };
  }

  /** The rolling breakdown holds on to batches, so it is left out unless `isWatched`. */
  startWindow(loss: Loss, plan: EvaluationPlan & { windowExamples: number }, isWatched = true): void {
    if (this.window) return;
    this.window = new RollingWindow(loss, plan.windowExamples);
    this.window.reportTop(plan.top);
    if (isWatched && hasBreakdown(plan)) this.rollingBreakdown = new RollingBreakdown(loss, plan, plan.windowExamples);
    this.breakdown = new Breakdown(loss, plan);
  }

  add(result: BatchResult): void {
    const { status, epoch, examples, positives, unlabelled, filtered, rejected, scores, spent, wasLate } = result;
    for (const phase of PHASES) this.spent[phase] += spent?.[phase] ?? 0;
    if (wasLate) this.latePushes++;
    if (status === 'replayed') this.replayed += examples;
    if (status !== 'new') return;
    this.sampleRate();
    if (examples > 0 || result.earlyRows) this.lastExampleAt = Date.now();
    this.rejectedSinceExample = examples > 0 ? 0 : this.rejectedSinceExample + rejected.length;
    this.examples += examples;
    this.positives += positives;
    // In a later epoch the model has already learned the rows, so their scores would be too good.
    if (epoch > 0) return;
    this.records += examples + unlabelled + filtered + rejected.length;
    this.unlabelled += unlabelled;
    this.filtered += filtered;
    for (const reason of rejected) this.rejected[reason]++;
    this.score(scores, result.annotations);
  }

  /** Counts records that the source has left out, and that therefore are in no batch. */
  addFiltered(records: number): void {
    this.records += records;
    this.filtered += records;
  }

  /** Adds scores to the figures, without counting their records. */
  score(scores: Float32Array, annotations?: Annotations): void {
    this.window?.add(scores);
    if (!annotations) return;
    this.rollingBreakdown?.add(scores, annotations);
    this.breakdown?.add(scores, annotations);
  }

  quality(): Quality | undefined {
    return this.window?.quality();
  }

  curves(): Curves | undefined {
    return this.window?.curves();
  }

  /** Returns the rate over the last few seconds. */
  examplesPerSecond(): number {
    this.sampleRate();
    const [oldest] = this.rateSamples;
    return (1000 * (this.examples - oldest.examples)) / Math.max(1, performance.now() - oldest.time);
  }

  private sampleRate(): void {
    const time = performance.now();
    if (time - this.rateSamples[this.rateSamples.length - 1].time < 1000) return;
    this.rateSamples.push({ time, examples: this.examples });
    while (this.rateSamples.length > 2 && time - this.rateSamples[0].time > 1000 * RATE_SECONDS)
      this.rateSamples.shift();
  }
}
