import {
  addSums,
  emptySums,
  labelVariance,
  lossVariance,
  meanLoss,
  type ScoreSums,
  sumsOf,
} from '../../learning/evaluation/sums.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import { traitsOf } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';

/** A window is judged once its standard error is this share of its scale. With rare labels that takes 1,600 positives. */
const PRECISION = 0.025;
const MIN_WINDOW_EXAMPLES = 1000;
/** Windows grow with the wait, so that a slow trend still shows, and so that chance gets few tries. */
const MIN_SHARE_OF_WAIT = 0.25;
/** The share of the labels' scale by which the mean prediction may differ from the mean label. */
const CALIBRATION_TOLERANCE = 0.03;
/** A loss that falls by less than this share from one window to the next has levelled off. */
const LOSS_TOLERANCE = 0.01;
const MAX_EXAMPLES = 5_000_000;
export const MAX_LEARNING_HOURS = 24;
/** An idle model does not settle, and the former one does not age, so a longer gap counts as this much. */
const MAX_GAP_MS = 60_000;

export interface SettlingProgress {
  /** The examples learned since the latest change, and the number at which the wait ends regardless. */
  examples: number;
  maxExamples: number;
  /** The changed model's figures in the latest window. Calibration is absent if the labels' mean is not positive. */
  calibration?: number;
  loss?: number;
  /** What the wait is for. With `nothing` the model has settled. */
  awaiting: 'examples' | 'calibration' | 'loss' | 'nothing';
  /** Whether the wait has reached its limit of examples or of time. */
  isOverdue: boolean;
}

/** Checkpoints store this, so its field names are part of their format. */
export interface SavedEvidence {
  examples: number;
  learningMs: number;
  hasNegativeLabels: boolean;
  /** The window that is being filled, and the last one that was judged. */
  open: ScoreSums;
  judged?: ScoreSums;
  awaiting: SettlingProgress['awaiting'];
}

const predictsMean = (loss: Loss): boolean => traitsOf(loss).predicts === 'mean';

function hasNegativeLabel(scores: Float32Array): boolean {
  for (let at = 0; at < scores.length; at += SCORE_WIDTH) if (scores[at + 1] < 0) return true;
  return false;
}

function isLossFalling(earlier: ScoreSums, latest: ScoreSums): boolean {
  const standardError = Math.sqrt(lossVariance(earlier) + lossVariance(latest));
  return meanLoss(earlier) - meanLoss(latest) > Math.max(standardError, LOSS_TOLERANCE * meanLoss(latest));
}

/**
 * Judges whether a changed model has settled, from the scores that it gave its examples before learning them. The model
 * may never regain its earlier loss, so its loss is compared with its own in the window before.
 */
export class Evidence {
  private readonly state: SavedEvidence;
  private addedAt: number | undefined;

  /** `earlierExamples` are those of the former model. A new model would be as good after that many. */
  constructor(
    private readonly loss: Loss,
    private readonly earlierExamples: number,
    saved?: SavedEvidence,
  ) {
    const empty = { examples: 0, learningMs: 0, hasNegativeLabels: false, open: emptySums() };
    this.state = structuredClone(saved) ?? { ...empty, awaiting: 'examples' };
  }

  /** Replays and later epochs have examples, but no scores. */
  add(scores: Float32Array, examples: number, now = Date.now()): void {
    const { state } = this;
    if (examples === 0) return;
    state.examples += examples;
    state.learningMs += Math.min(MAX_GAP_MS, Math.max(0, now - (this.addedAt ?? now)));
    this.addedAt = now;
    state.hasNegativeLabels ||= hasNegativeLabel(scores);
    if (state.awaiting === 'nothing') return;
    addSums(state.open, sumsOf(this.loss, scores));
    if (!this.isFull(state.open)) return;
    state.awaiting = this.judge(state.open, state.judged);
    state.judged = state.open;
    state.open = emptySums();
  }

  progress(): SettlingProgress {
    const { examples, learningMs, open, judged, awaiting } = this.state;
    const maxExamples = Math.min(MAX_EXAMPLES, this.earlierExamples);
    const shown = judged ?? open;
    const hasRatio = predictsMean(this.loss) && !this.state.hasNegativeLabels && shown.observed > 0;
    return {
      examples,
      maxExamples,
      calibration: hasRatio ? shown.predicted / shown.observed : undefined,
      loss: shown.weight > 0 ? meanLoss(shown) : undefined,
      awaiting,
      isOverdue: examples >= maxExamples || learningMs >= MAX_LEARNING_HOURS * 3_600_000,
    };
  }

  save(): SavedEvidence {
    return structuredClone(this.state);
  }

  /** An error in the mean prediction is measured against this. The mean suits rates and amounts, unless they vary less. */
  private scaleOf(sums: ScoreSums): number {
    const deviation = Math.sqrt(labelVariance(sums));
    return this.state.hasNegativeLabels ? deviation : Math.min(deviation, sums.observed / sums.weight);
  }

  private isFull(sums: ScoreSums): boolean {
    if (sums.examples < Math.max(MIN_WINDOW_EXAMPLES, MIN_SHARE_OF_WAIT * this.state.examples)) return false;
    if (!predictsMean(this.loss)) return Math.sqrt(lossVariance(sums)) <= PRECISION * meanLoss(sums);
    return Math.sqrt(sums.errorSquared) / sums.weight <= PRECISION * this.scaleOf(sums);
  }

  private judge(latest: ScoreSums, earlier: ScoreSums | undefined): SettlingProgress['awaiting'] {
    const error = Math.abs(latest.predicted - latest.observed) / latest.weight;
    if (predictsMean(this.loss) && error > CALIBRATION_TOLERANCE * this.scaleOf(latest)) return 'calibration';
    if (!earlier) return 'examples';
    return isLossFalling(earlier, latest) ? 'loss' : 'nothing';
  }
}
