import type { Loss } from '../../records/spec.js';
import { type BaselineFigures, BaselineTally, type ComparedCurves, type SavedBaseline } from './baseline.js';
import { RowTerms } from './row-terms.js';
import { type SegmentCodes, SegmentTally } from './segments.js';
import type { Figures } from './tally.js';

/** The settings of `evaluation` that say what is measured beyond a model's overall figures. */
export interface EvaluationPlan {
  baseline?: string;
  by: string[];
  maxValues: number;
  top: number[];
}

export const hasBreakdown = (plan: EvaluationPlan | undefined): boolean =>
  plan !== undefined && (plan.baseline !== undefined || plan.by.length > 0);

/** What evaluation needs to know about the rows of a batch, besides their scores. */
export interface Annotations {
  /** The baseline's score for each row, or NaN. */
  baselines?: Float64Array;
  segments: SegmentCodes[];
}

export interface BreakdownFigures {
  baseline?: BaselineFigures;
  /** The figures by column, and then by value. */
  segments?: Record<string, Record<string, Figures>>;
}

const rowTerms = new RowTerms();

/** The comparison with the baseline and the figures by segment, over one set of examples. */
export class Breakdown {
  readonly baseline: BaselineTally | undefined;
  private readonly columns: Map<string, SegmentTally>;

  constructor(
    private readonly loss: Loss,
    private readonly plan: EvaluationPlan,
    saved?: SavedBaseline,
  ) {
    this.baseline = plan.baseline === undefined ? undefined : new BaselineTally(loss, plan.baseline, saved);
    this.columns = new Map(plan.by.map((column) => [column, new SegmentTally(loss)]));
  }

  add(scores: Float32Array, { baselines, segments }: Annotations, terms = rowTerms.of(this.loss, scores)): void {
    if (baselines) this.baseline?.add(scores, terms, baselines);
    for (const codes of segments) this.columns.get(codes.column)?.add(scores, terms, codes);
  }

  /** The other must have the same plan. */
  merge(other: Breakdown): void {
    if (other.baseline) this.baseline?.merge(other.baseline);
    for (const [column, tally] of other.columns) this.columns.get(column)?.merge(tally);
  }

  figures(): BreakdownFigures {
    const segments = [...this.columns]
      .map(([column, tally]) => [column, tally.figures(this.plan.maxValues)] as const)
      .filter(([, values]) => Object.keys(values).length > 0);
    return { ...this.baselineFigures(), ...(segments.length > 0 && { segments: Object.fromEntries(segments) }) };
  }

  baselineFigures(): Pick<BreakdownFigures, 'baseline'> {
    const baseline = this.baseline?.figures(this.plan.top);
    return baseline && baseline.examples + baseline.missing > 0 ? { baseline } : {};
  }

  curves(): ComparedCurves | undefined {
    return this.baseline?.curves();
  }
}
