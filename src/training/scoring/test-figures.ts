import type { Log } from '../../base/log.js';
import type { BreakdownFigures, EvaluationPlan } from '../../learning/evaluation/breakdown.js';
import type { Evaluation } from '../../learning/evaluation/evaluation.js';
import type { Figures } from '../../learning/evaluation/tally.js';

export interface TestOptions {
  plan: EvaluationPlan;
  maxRejectedShare: number | undefined;
  log: Log;
}

/** The outcome of scoring labelled files. */
export interface TestResult {
  evaluation: Evaluation;
  /** The number of bad records. */
  rejected: number;
}

/** A test as summaries give it. */
export interface TestFigures extends Figures, BreakdownFigures {
  rejected: number;
}

export const testFiguresOf = ({ evaluation, rejected }: TestResult): TestFigures => ({
  ...evaluation.figures,
  rejected,
  ...evaluation.breakdown,
});
