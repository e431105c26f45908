import type { ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { type Findings, watchedColumns } from '../workers/data-profile.js';

const BUCKETS = 10;
/** Partitions differ in their lag, so the largest lag over this period is reported. */
const LAG_MS = 5000;

interface Bucket {
  rows: number;
  /** The rows that were checked for missing values. */
  watchedRows: number;
  missing: Float64Array;
}

/** Sums the workers' findings about the data, over roughly the rows of the rolling window. */
export class DataWatch {
  /** Epoch seconds of the newest event that was learned. */
  newestEvent: number | undefined;
  private readonly columns: string[];
  /** Oldest first. */
  private readonly buckets: Bucket[] = [];
  /** The largest lag of each recent second in which something was learned. */
  private lags: { at: number; seconds: number }[] = [];

  constructor(
    spec: ModelSpec,
    readonly settings: PipelineConfig['evaluation'],
  ) {
    this.columns = watchedColumns(spec).map(({ name }) => name || '(unnamed)');
  }

  add({ rows, missing, eventTime }: Findings): void {
    const { buckets } = this;
    const { windowExamples } = this.settings;
    if ((buckets.at(-1)?.rows ?? Infinity) >= windowExamples / BUCKETS) {
      let held = buckets.reduce((sum, bucket) => sum + bucket.rows, rows);
      while (buckets.length > 0 && held > windowExamples) held -= (buckets.shift() as Bucket).rows;
      buckets.push({
        rows: 0,
        watchedRows: 0,
        missing: new Float64Array(this.columns.length),
      });
    }
    const bucket = buckets[buckets.length - 1];
    bucket.rows += rows;
    bucket.watchedRows += missing?.rows ?? 0;
    for (const [column, count] of missing?.counts.entries() ?? []) bucket.missing[column] += count;
    if (eventTime !== undefined) this.noteTime(eventTime);
  }

  missing(): { column: string; share: number }[] {
    const total = (read: (bucket: Bucket) => number): number =>
      this.buckets.reduce((sum, bucket) => sum + read(bucket), 0);
    const rows = total((bucket) => bucket.watchedRows);
    if (rows === 0) return [];
    return this.columns.map((column, index) => ({
      column,
      share: Math.min(1, total((bucket) => bucket.missing[index]) / rows),
    }));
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
