import type { Loss } from '../../records/spec.js';
import type { ComparedCurves } from './baseline.js';
import { type Annotations, Breakdown, type BreakdownFigures, type EvaluationPlan } from './breakdown.js';
import type { Curves } from './curves.js';
import { RowTerms } from './row-terms.js';
import { type Figures, Tally } from './tally.js';

/** All that is measured on one set of examples. */
export interface Evaluation {
  figures: Figures;
  breakdown: BreakdownFigures;
  curves: Curves;
  comparedCurves?: ComparedCurves;
}

/** Evaluates a fixed set of examples, such as held-out files. */
export class EvaluationTally {
  private readonly tally: Tally;
  private readonly breakdown: Breakdown;
  private readonly rowTerms = new RowTerms();

  constructor(
    private readonly loss: Loss,
    private readonly plan: EvaluationPlan,
  ) {
    this.tally = new Tally(loss);
    this.breakdown = new Breakdown(loss, plan);
  }

  get examples(): number {
    return this.tally.examples;
  }

  add(scores: Float32Array, annotations: Annotations | undefined): void {
    const terms = this.rowTerms.of(this.loss, scores);
    this.tally.addTerms(scores, terms);
    if (annotations) this.breakdown.add(scores, annotations, terms);
  }

  evaluation(): Evaluation {
    const { tally, breakdown } = this;
    return {
      figures: tally.figures(this.plan.top),
      breakdown: breakdown.figures(),
      curves: tally.curves(),
      comparedCurves: breakdown.curves(),
    };
  }
}
