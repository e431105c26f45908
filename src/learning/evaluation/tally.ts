import { hasNumericLabels, traitsOf } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import { isBinary } from '../losses.js';
import { type Curves, curvesOf } from './curves.js';
import { type Bin, classWeightsOf, type RankingFigures, rankingOf } from './ranking.js';
import { CORRECT_TERM, LOSS_TERM, PREDICTION_TERM, RowTerms } from './row-terms.js';

/** A model's quality over a set of examples. A figure that is undefined for those examples is absent. */
export interface Figures extends RankingFigures {
  examples: number;
  positives?: number;
  logloss?: number;
  /** The log loss divided by that of always predicting the observed rate. */
  normalizedEntropy?: number;
  /** The sum of the predictions divided by the sum of the labels. */
  calibration?: number;
  rmse?: number;
  accuracy?: number;
  /** The mean hinge loss, or half the mean of its square. */
  hinge?: number;
  /** The mean Poisson or Tweedie deviance. */
  deviance?: number;
  /** The mean pinball loss of a predicted quantile. */
  pinball?: number;
  /** The share of labels that are at most their predicted quantile. */
  coverage?: number;
  /** The figures from the validation function of a user's model. */
  custom?: Record<string, number>;
}

const BINS = 8192;
const BINS_PER_UNIT = 512;
/**
 * Logits within ±4 have bins of equal width. Further out, bins widen with the square of the logit, so that every logit
 * has a bin.
 */
const LINEAR_RANGE = 4;

function binOf(logit: number): number {
  const size = Math.abs(logit);
  const distance =
    size < LINEAR_RANGE ? size * BINS_PER_UNIT : BINS / 2 - (LINEAR_RANGE * LINEAR_RANGE * BINS_PER_UNIT) / size;
  const step = Math.min(BINS / 2 - 1, distance | 0);
  return logit < 0 ? BINS / 2 - 1 - step : BINS / 2 + step;
}

/** Returns the logit at which a bin starts. The two outermost bins have no end, and are cut off half way. */
function startOf(bin: number): number {
  const distance = Math.min(Math.abs(bin - BINS / 2), BINS / 2 - 0.5);
  const size =
    distance < LINEAR_RANGE * BINS_PER_UNIT
      ? distance / BINS_PER_UNIT
      : (LINEAR_RANGE * LINEAR_RANGE * BINS_PER_UNIT) / (BINS / 2 - distance);
  return bin < BINS / 2 ? -size : size;
}

const probabilityAt = (logit: number): number => 1 / (1 + Math.exp(-logit));

/** The indices of a tally's cells. Checkpoints store them, so they must not change. */
const EXAMPLES = 0;
const POSITIVES = 1;
const WEIGHT = 2;
const OBSERVED = 3;
const PREDICTED = 4;
const LOSS = 5;
const SQUARED_ERROR = 6;
const CORRECT = 7;
const FIRST_BIN = 8;

const rowTerms = new RowTerms();

/** The non-zero cells of a tally, as index, value, index, value... */
export type SavedTally = number[];

/**
 * Running sums of scores, with a fine histogram of logits for each class. Unlike AUCs, tallies can be merged by
 * addition.
 */
export class Tally {
  private readonly cells: Float64Array;

  /** A tally without bins is tiny, but has no AUC. */
  constructor(
    private readonly loss: Loss,
    hasBins = true,
  ) {
    this.cells = new Float64Array(FIRST_BIN + (isBinary(loss) && hasBins ? 2 * BINS : 0));
  }

  get examples(): number {
    return this.cells[EXAMPLES];
  }

  /** Adds the labelled rows from `first` up to `end` of a list of scores. */
  add(scores: Float32Array, first = 0, end = scores.length / SCORE_WIDTH): void {
    this.addTerms(scores, rowTerms.of(this.loss, scores, first, end), first, end);
  }

  /** Like `add`, for a caller that has the rows' terms already. */
  addTerms(scores: Float32Array, terms: Float64Array, first = 0, end = scores.length / SCORE_WIDTH): void {
    for (let at = SCORE_WIDTH * first; at < SCORE_WIDTH * end; at += SCORE_WIDTH)
      if (!Number.isNaN(scores[at + 1])) this.addRow(scores, terms, at);
  }

  /** Adds the labelled row at index `at` of a list of scores and of its terms. */
  addRow(scores: Float32Array, terms: Float64Array, at: number): void {
    const { cells } = this;
    const label = scores[at + 1];
    const weight = scores[at + 2];
    const prediction = terms[at + PREDICTION_TERM];
    cells[EXAMPLES]++;
    cells[POSITIVES] += label;
    cells[WEIGHT] += weight;
    cells[OBSERVED] += weight * label;
    cells[PREDICTED] += weight * prediction;
    cells[LOSS] += weight * terms[at + LOSS_TERM];
    cells[SQUARED_ERROR] += weight * (prediction - label) * (prediction - label);
    cells[CORRECT] += weight * terms[at + CORRECT_TERM];
    if (cells.length > FIRST_BIN) cells[FIRST_BIN + 2 * binOf(scores[at]) + (label | 0)] += weight;
  }

  merge(other: Tally): void {
    const { cells } = this;
    for (let at = 0; at < cells.length; at++) cells[at] += other.cells[at];
  }

  clear(): void {
    this.cells.fill(0);
  }

  /** `shares` are those of `evaluation.top`. A tally without bins can be given some that were kept beside it. */
  figures(shares: number[] = [], bins = this.bins()): Figures {
    const { cells } = this;
    const weight = cells[WEIGHT];
    const figures: Figures = { examples: cells[EXAMPLES] };
    if (isBinary(this.loss)) figures.positives = cells[POSITIVES];
    if (weight === 0) return figures;
    const { predicts, figure } = traitsOf(this.loss);
    if (predicts === 'mean') {
      figures.rmse = Math.sqrt(cells[SQUARED_ERROR] / weight);
      if (cells[OBSERVED] > 0) figures.calibration = cells[PREDICTED] / cells[OBSERVED];
    }
    if (figure !== 'rmse') figures[figure] = cells[LOSS] / weight;
    if (predicts === 'quantile') figures.coverage = cells[CORRECT] / weight;
    if (hasNumericLabels(this.loss)) return figures;
    figures.accuracy = cells[CORRECT] / weight;
    Object.assign(figures, rankingOf(bins, shares, this.probabilityAt));
    if (figures.auc === undefined || figures.logloss === undefined) return figures;
    const { negatives, positives } = classWeightsOf(bins);
    const entropy =
      (positives * Math.log1p(negatives / positives) + negatives * Math.log1p(positives / negatives)) / weight;
    figures.normalizedEntropy = figures.logloss / entropy;
    return figures;
  }

  /** Returns the bins in use, the highest margins first. */
  bins(): Bin[] {
    const { cells } = this;
    const bins: Bin[] = [];
    for (let at = cells.length - 2; at >= FIRST_BIN; at -= 2) {
      if (cells[at] + cells[at + 1] === 0) continue;
      const bin = (at - FIRST_BIN) / 2;
      bins.push({ low: startOf(bin), high: startOf(bin + 1), negatives: cells[at], positives: cells[at + 1] });
    }
    return bins;
  }

  /** The curves are empty for a tally without bins. */
  curves(): Curves {
    return curvesOf(this.bins(), this.probabilityAt);
  }

  /** Under a hinge loss, a margin stands for no probability. */
  private get probabilityAt(): ((margin: number) => number) | undefined {
    return this.loss === 'logistic' ? probabilityAt : undefined;
  }

  save(): SavedTally {
    const saved: SavedTally = [];
    for (let at = 0; at < this.cells.length; at++) if (this.cells[at] !== 0) saved.push(at, this.cells[at]);
    return saved;
  }

  addSaved(saved: SavedTally): void {
    for (let at = 0; at < saved.length; at += 2) this.cells[saved[at]] += saved[at + 1];
  }

  static restore(loss: Loss, saved: SavedTally): Tally {
    const tally = new Tally(loss);
    tally.addSaved(saved);
    return tally;
  }
}
