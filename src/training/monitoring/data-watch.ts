import { Slices } from '../../learning/evaluation/slices.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { ModelSpec } from '../../records/spec.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { type Findings, watchedColumns } from '../workers/data-profile.js';

const PARTS = 10;
/** Partitions differ in their lag, so the largest over this long is reported. */
const LAG_MS = 5000;

interface Part {
  rows: number;
  /** The rows that `missing` is of. */
  watchedRows: number;
  missing: Float64Array;
  slices: Slices;
}

/** What the workers have found in about the rolling window's worth of rows. */
export class DataWatch {
  /** Epoch seconds of the newest event that was learned. */
  newestEvent: number | undefined;
  private readonly columns: string[];
  /** Oldest first. */
  private readonly parts: Part[] = [];
  /** The largest lag of each recent second in which something was learned. */
  private lags: { at: number; seconds: number }[] = [];

  constructor(
    private readonly spec: ModelSpec,
    readonly settings: PipelineConfig['evaluation'],
  ) {
    this.columns = watchedColumns(spec).map(({ name }) => name || '(unnamed)');
  }

  add({ rows, missing, slices, eventTime }: Findings): void {
    const { parts } = this;
    const { windowExamples } = this.settings;
    if ((parts.at(-1)?.rows ?? Infinity) >= windowExamples / PARTS) {
      let held = parts.reduce((sum, part) => sum + part.rows, rows);
      while (parts.length > 0 && held > windowExamples) held -= (parts.shift() as Part).rows;
      parts.push({
        rows: 0,
        watchedRows: 0,
        missing: new Float64Array(this.columns.length),
        slices: new Slices(this.spec.loss),
      });
    }
    const part = parts[parts.length - 1];
    part.rows += rows;
    part.watchedRows += missing?.rows ?? 0;
    for (const [column, count] of missing?.counts.entries() ?? []) part.missing[column] += count;
    if (slices) part.slices.add(slices);
    if (eventTime !== undefined) this.noteTime(eventTime);
  }

  missing(): { column: string; share: number }[] {
    const total = (read: (part: Part) => number): number => this.parts.reduce((sum, part) => sum + read(part), 0);
    const rows = total((part) => part.watchedRows);
    if (rows === 0) return [];
    return this.columns.map((column, at) => ({ column, share: Math.min(1, total((part) => part.missing[at]) / rows) }));
  }

  slices(): (Figures & { value: string })[] {
    const sum = new Slices(this.spec.loss);
    for (const { slices } of this.parts) sum.merge(slices);
    return sum.figures(this.settings.maxValues);
  }

  /** How old events were when they were last learned. It stands still while nothing is. */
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
