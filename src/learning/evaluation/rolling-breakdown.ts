import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import type { ComparedCurves } from './baseline.js';
import { type Annotations, Breakdown, type BreakdownFigures, type EvaluationPlan } from './breakdown.js';

const BUCKETS = 10;
/** A bucket is summed once it holds this many rows that were not, which bounds its memory. */
const MAX_WAITING_ROWS = 50_000;
/** Summing a window takes milliseconds. For readers that never stop, these bound how often that is done. */
const SHARE_OF_TIME = 0.005;
const MIN_PAUSE_MS = 900;
const MAX_PAUSE_MS = 10_000;

interface Bucket {
  rows: number;
  waiting: [scores: Float32Array, annotations: Annotations][];
  waitingRows: number;
  sums?: Breakdown;
}

/**
 * A breakdown of about the latest `size` rows. A fast stream passes through the window between two readings, so batches
 * are summed only when the figures are read.
 */
export class RollingBreakdown {
  /** Oldest first. */
  private readonly buckets: Bucket[] = [];
  /** Cached until the next batch. */
  private latest: { sums: Breakdown; figures?: BreakdownFigures } | undefined;
  private recent: { figures: BreakdownFigures; until: number } | undefined;

  constructor(
    private readonly loss: Loss,
    private readonly plan: EvaluationPlan,
    public size: number,
  ) {}

  /** The arguments are kept, so the caller must not change them. */
  add(scores: Float32Array, annotations: Annotations): void {
    const { buckets, size } = this;
    const rows = scores.length / SCORE_WIDTH;
    if ((buckets.at(-1)?.rows ?? Infinity) >= size / BUCKETS) {
      let held = buckets.reduce((sum, bucket) => sum + bucket.rows, rows);
      while (buckets.length > 0 && held > size) held -= (buckets.shift() as Bucket).rows;
      buckets.push({ rows: 0, waiting: [], waitingRows: 0 });
    }
    const bucket = buckets[buckets.length - 1];
    bucket.rows += rows;
    bucket.waitingRows += rows;
    bucket.waiting.push([scores, annotations]);
    if (bucket.waitingRows >= MAX_WAITING_ROWS) this.sumsOf(bucket);
    this.latest = undefined;
  }

  figures(): BreakdownFigures {
    const latest = this.total();
    latest.figures ??= latest.sums.figures();
    if (this.recent) this.recent.figures = latest.figures;
    return latest.figures;
  }

  /** Like `figures`, but they may be some seconds old. */
  recentFigures(): BreakdownFigures {
    if (this.latest?.figures) return this.latest.figures;
    const startedAt = performance.now();
    if (this.recent && startedAt < this.recent.until) return this.recent.figures;
    const figures = this.figures();
    const pause = Math.max(MIN_PAUSE_MS, (performance.now() - startedAt) / SHARE_OF_TIME);
    this.recent = { figures, until: startedAt + Math.min(MAX_PAUSE_MS, pause) };
    return figures;
  }

  curves(): ComparedCurves | undefined {
    return this.total().sums.curves();
  }

  private total(): NonNullable<RollingBreakdown['latest']> {
    if (this.latest) return this.latest;
    const sums = new Breakdown(this.loss, this.plan);
    for (const bucket of this.buckets) sums.merge(this.sumsOf(bucket));
    this.latest = { sums };
    return this.latest;
  }

  private sumsOf(bucket: Bucket): Breakdown {
    bucket.sums ??= new Breakdown(this.loss, this.plan);
    for (const [scores, annotations] of bucket.waiting.splice(0)) bucket.sums.add(scores, annotations);
    bucket.waitingRows = 0;
    return bucket.sums;
  }
}
