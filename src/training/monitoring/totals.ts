import type { Curves } from '../../learning/evaluation/curves.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import { type Quality, RollingWindow } from '../../learning/evaluation/window.js';
import { isBinary } from '../../learning/losses.js';
import { REASONS, type Reason } from '../../records/rejection.js';
import type { Loss } from '../../records/spec.js';
import { type BatchResult, nothingSpent, PHASES } from '../workers/batch-result.js';

const RATE_SECONDS = 5;

const COUNTS = ['examples', 'positives', 'records', 'unlabelled', 'filtered'] as const;

/** What became of some records. */
export type RecordCounts = Pick<Totals, (typeof COUNTS)[number] | 'rejected'>;

export interface TotalsSummary {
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
  /** These count the first epoch alone. */
  records = 0;
  unlabelled = 0;
  filtered = 0;
  readonly rejected = Object.fromEntries(REASONS.map((reason) => [reason, 0])) as Record<Reason, number>;
  interruptions = 0;
  latePushes = 0;
  /** The bad records of the batches since the last that held an example. */
  rejectedSinceExample = 0;
  /** In epoch milliseconds. */
  lastExampleAt: number | undefined;
  /** By all workers together. */
  readonly spent = nothingSpent();
  readonly newColumns = new Set<string>();
  private window: RollingWindow | undefined;
  private readonly marks = [{ time: performance.now(), examples: 0 }];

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

  /** Takes up the counts of records that an earlier run has read. */
  recall(counts: RecordCounts): void {
    for (const name of COUNTS) this[name] = counts[name];
    Object.assign(this.rejected, counts.rejected);
  }

  /** Its part of a run's summary. */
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
    };
  }

  startWindow(loss: Loss, size: number): void {
    this.window ??= new RollingWindow(loss, size);
  }

  add({
    status: fate,
    epoch,
    examples,
    positives,
    unlabelled,
    filtered,
    rejected,
    scores,
    spent,
    wasLate,
  }: BatchResult): void {
    for (const phase of PHASES) this.spent[phase] += spent?.[phase] ?? 0;
    if (wasLate) this.latePushes++;
    if (fate === 'replayed') this.replayed += examples;
    if (fate !== 'new') return;
    this.mark();
    if (examples > 0) this.lastExampleAt = Date.now();
    this.rejectedSinceExample = examples > 0 ? 0 : this.rejectedSinceExample + rejected.length;
    this.examples += examples;
    this.positives += positives;
    // In a later epoch the model has seen the rows, so their scores would flatter it.
    if (epoch > 0) return;
    this.records += examples + unlabelled + filtered + rejected.length;
    this.unlabelled += unlabelled;
    this.filtered += filtered;
    for (const reason of rejected) this.rejected[reason]++;
    this.window?.add(scores);
  }

  /** For scores that come later than their records. */
  score(scores: Float32Array): void {
    this.window?.add(scores);
  }

  quality(): Quality | undefined {
    return this.window?.quality();
  }

  curves(): Curves | undefined {
    return this.window?.curves();
  }

  /** Over the last few seconds. */
  examplesPerSecond(): number {
    this.mark();
    const [oldest] = this.marks;
    return (1000 * (this.examples - oldest.examples)) / Math.max(1, performance.now() - oldest.time);
  }

  private mark(): void {
    const time = performance.now();
    if (time - this.marks[this.marks.length - 1].time < 1000) return;
    this.marks.push({ time, examples: this.examples });
    while (this.marks.length > 2 && time - this.marks[0].time > 1000 * RATE_SECONDS) this.marks.shift();
  }
}
