import { isDeepStrictEqual } from 'node:util';
import type { SavedBaseline } from '../../learning/evaluation/baseline.js';
import {
  type Annotations,
  Breakdown,
  type BreakdownFigures,
  hasBreakdown,
} from '../../learning/evaluation/breakdown.js';
import { RollingBreakdown } from '../../learning/evaluation/rolling-breakdown.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import type { Loss } from '../../records/spec.js';
import { assertRequest } from '../refusal.js';
import { decodeAnnotations } from '../rpc/annotation-codec.js';
import type { EvaluationSettings, Push, Settings } from '../rpc/generated/shard.js';

/** What `Status.breakdown` holds. The cumulative figures have no segments, which would make checkpoints large. */
export interface ClusterBreakdown {
  rolling: BreakdownFigures;
  cumulative: BreakdownFigures;
}

/** One batch's rows within a push. */
export interface AnnotatedBatch {
  rows: number;
  annotations: Annotations;
}

export function checkedAnnotations({ annotations, scores }: Push): AnnotatedBatch[] {
  const batches = annotations?.batches ?? [];
  const rows = batches.reduce((sum, batch) => sum + batch.rows, 0);
  assertRequest(!annotations || 4 * SCORE_WIDTH * rows === scores.length, 'annotations and scores differ in number');
  return batches.map((batch) => ({ rows: batch.rows, annotations: decodeAnnotations(batch) }));
}

/** Shard 0's comparison of the champion with the baseline, and its figures by segment, over all trainers. */
export class ShardBreakdown {
  private readonly rolling: RollingBreakdown;
  private readonly cumulative: Breakdown;
  private report: { rolling: BreakdownFigures; json: string } | undefined;

  private constructor(
    private readonly plan: EvaluationSettings,
    { loss, windowExamples }: Settings,
    saved: SavedBaseline | undefined,
  ) {
    this.rolling = new RollingBreakdown(loss as Loss, plan, windowExamples);
    this.cumulative = new Breakdown(loss as Loss, { ...plan, by: [] }, saved);
  }

  /** Returns undefined if the settings ask for neither a baseline nor segments. */
  static open(settings: Settings, saved?: SavedBaseline): ShardBreakdown | undefined {
    const { evaluation } = settings;
    if (!evaluation || !hasBreakdown(evaluation)) return undefined;
    return new ShardBreakdown(evaluation, settings, saved);
  }

  /** Returns the breakdown for new settings. The cumulative comparison lasts while the baseline is the same column. */
  under(settings: Settings): ShardBreakdown | undefined {
    const { baseline, by, maxValues, top } = this.plan;
    const next = settings.evaluation;
    if (next?.baseline !== baseline) return ShardBreakdown.open(settings);
    if (!isDeepStrictEqual([by, maxValues, top], [next?.by, next?.maxValues, next?.top]))
      return ShardBreakdown.open(settings, this.save());
    this.rolling.size = settings.windowExamples;
    return this;
  }

  add(scores: Float32Array, batches: AnnotatedBatch[]): void {
    let start = 0;
    for (const { rows, annotations } of batches) {
      const own = scores.slice(start, start + SCORE_WIDTH * rows);
      start += own.length;
      if (rows === 0) continue;
      this.rolling.add(own, annotations);
      this.cumulative.add(own, annotations);
    }
  }

  /** Returns a `ClusterBreakdown` as JSON. */
  status(): string {
    const rolling = this.rolling.recentFigures();
    if (rolling !== this.report?.rolling) {
      const figures: ClusterBreakdown = { rolling, cumulative: this.cumulative.baselineFigures() };
      this.report = { rolling, json: JSON.stringify(figures) };
    }
    return this.report.json;
  }

  save(): SavedBaseline | undefined {
    return this.cumulative.baseline?.save();
  }
}
