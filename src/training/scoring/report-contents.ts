import type { Evaluation } from '../../learning/evaluation/evaluation.js';
import type { StrongFeature } from '../../learning/model.js';
import type { Loss } from '../../records/spec.js';

/** A set of examples in a report. `progressive` examples were each scored before they were learned. */
export interface ReportedExamples {
  kind: 'test' | 'progressive';
  /** The paths and globs that they came from. */
  files: string[];
  evaluation: Evaluation;
}

/** What the page of `--report` shows. */
export interface EvaluationReport {
  name: string;
  type: string;
  loss: Loss;
  /** The examples that the model has learned. */
  examples: number;
  /** Epoch milliseconds. */
  writtenAt: number;
  strongest: StrongFeature[];
  /** Whether the strongest features are whole columns ranked by the gain of their splits, and not weights. */
  isRankedByGain: boolean;
  sets: ReportedExamples[];
}
