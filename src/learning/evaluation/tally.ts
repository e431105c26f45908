import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import { isBinary } from '../losses.js';
import { type Bin, type Curves, curvesOf } from './curves.js';

/** Quality over some examples. A figure that is undefined for them is absent. */
export interface Figures {
  examples: number;
  positives?: number;
  auc?: number;
  logloss?: number;
  /** Log loss over that of always predicting the observed rate. */
  normalizedEntropy?: number;
  /** Predicted over observed. */
  calibration?: number;
  rmse?: number;
  accuracy?: number;
  /** The mean hinge loss, or half the mean of its square. */
  hinge?: number;
  /** From the validation function of a user's model. */
  custom?: Record<string, number>;
}

const BINS = 8192;
const BINS_PER_UNIT = 512;
/** Logits within ±4 have even bins. Beyond, bins widen with the square of the logit, so that none is out of range. */
const LINEAR_REACH = 4;

function binOf(logit: number): number {
  const size = Math.abs(logit);
  const distance =
    size < LINEAR_REACH ? size * BINS_PER_UNIT : BINS / 2 - (LINEAR_REACH * LINEAR_REACH * BINS_PER_UNIT) / size;
  const step = Math.min(BINS / 2 - 1, distance | 0);
  return logit < 0 ? BINS / 2 - 1 - step : BINS / 2 + step;
}

const STEPS_PER_UNIT = 128;
const DECAYS = Float64Array.from({ length: 16 * STEPS_PER_UNIT }, (_, step) => Math.exp(-step / STEPS_PER_UNIT));

/** exp(-size) to 15 digits, from a table and a short series. A call of Math.exp would be half the cost of a row. */
function decay(size: number): number {
  if (!(size < 16)) return Math.exp(-size);
  const step = (size * STEPS_PER_UNIT) | 0;
  const rest = step / STEPS_PER_UNIT - size;
  return DECAYS[step] * (1 + rest * (1 + rest * (1 / 2 + rest * (1 / 6 + rest * (1 / 24 + rest / 120)))));
}

/** The prediction in the middle of a bin. */
function rateOf(bin: number): number {
  const distance = Math.abs(bin + 0.5 - BINS / 2);
  const size =
    distance < LINEAR_REACH * BINS_PER_UNIT
      ? distance / BINS_PER_UNIT
      : (LINEAR_REACH * LINEAR_REACH * BINS_PER_UNIT) / (BINS / 2 - distance);
  return 1 / (1 + Math.exp(bin < BINS / 2 ? size : -size));
}

const EXAMPLES = 0;
const POSITIVES = 1;
const WEIGHT = 2;
const OBSERVED = 3;
const PREDICTED = 4;
const LOSS = 5;
const SQUARED_ERROR = 6;
const CORRECT = 7;
const FIRST_BIN = 8;

const STRETCH = 512;

/** The non-zero cells of a tally, as index, value, index, value... */
export type SavedTally = number[];

/** Sums, and the weight of each class in fine bins of the logit. Tallies merge by addition, and AUCs do not. */
export class Tally {
  private readonly cells: Float64Array;

  /** Without bins it is tiny, and has no AUC. */
  constructor(
    private readonly loss: Loss,
    hasBins = true,
  ) {
    this.cells = new Float64Array(FIRST_BIN + (isBinary(loss) && hasBins ? 2 * BINS : 0));
  }

  get examples(): number {
    return this.cells[EXAMPLES];
  }

  /** Adds the rows from `first` up to `end` of a list of scores, but for those without a label. */
  add(scores: Float32Array, first = 0, end = scores.length / SCORE_WIDTH): void {
    // A stretch is short enough for its product to stay finite, and for V8 to compile the loop once.
    for (let row = first; row < end; row += STRETCH) this.addStretch(scores, row, Math.min(end, row + STRETCH));
  }

  private addStretch(scores: Float32Array, first: number, end: number): void {
    const { cells } = this;
    const isLogistic = this.loss === 'logistic';
    const hasBins = cells.length > FIRST_BIN;
    // Rows of weight 1 share one logarithm, which is most of the cost. Each factor is at most 2.
    let product = 1;
    for (let at = SCORE_WIDTH * first; at < SCORE_WIDTH * end; at += SCORE_WIDTH) {
      const margin = scores[at];
      const label = scores[at + 1];
      const weight = scores[at + 2];
      if (Number.isNaN(label)) continue;
      let prediction = margin;
      if (isLogistic) {
        const size = Math.abs(margin);
        const odds = decay(size);
        const wrong = ((margin > 0 ? 1 : 0) ^ label) * weight;
        prediction = (margin > 0 ? 1 : odds) / (1 + odds);
        cells[POSITIVES] += label;
        if (weight === 1 && odds > 1e-6) product *= 1 + odds;
        else cells[LOSS] += weight * Math.log1p(odds);
        cells[LOSS] += wrong * size;
        cells[CORRECT] += weight - wrong;
        if (hasBins) cells[FIRST_BIN + 2 * binOf(margin) + (label | 0)] += weight;
      } else if (this.loss !== 'squared') this.addOther(margin, label, weight);
      cells[EXAMPLES]++;
      cells[WEIGHT] += weight;
      cells[OBSERVED] += weight * label;
      cells[PREDICTED] += weight * prediction;
      cells[SQUARED_ERROR] += weight * (prediction - label) * (prediction - label);
    }
    cells[LOSS] += Math.log(product);
  }

  /** models/classes.ts says what the score and the label of a row of softmax are. */
  private addOther(score: number, label: number, weight: number): void {
    const { cells, loss } = this;
    if (loss === 'softmax') {
      cells[LOSS] += weight * score;
      cells[CORRECT] += weight * label;
      return;
    }
    const shortfall = Math.max(0, 1 - (2 * label - 1) * score);
    cells[POSITIVES] += label;
    cells[LOSS] += weight * (loss === 'hinge' ? shortfall : shortfall ** 2 / 2);
    cells[CORRECT] += score > 0 === label > 0 ? weight : 0;
    if (cells.length > FIRST_BIN) cells[FIRST_BIN + 2 * binOf(score) + label] += weight;
  }

  merge(other: Tally): void {
    const { cells } = this;
    for (let at = 0; at < cells.length; at++) cells[at] += other.cells[at];
  }

  clear(): void {
    this.cells.fill(0);
  }

  figures(): Figures {
    const { cells } = this;
    const weight = cells[WEIGHT];
    const figures: Figures = { examples: cells[EXAMPLES] };
    if (isBinary(this.loss)) figures.positives = cells[POSITIVES];
    if (weight === 0) return figures;
    if (this.loss === 'logistic' || this.loss === 'squared') {
      figures.rmse = Math.sqrt(cells[SQUARED_ERROR] / weight);
      if (cells[OBSERVED] > 0) figures.calibration = cells[PREDICTED] / cells[OBSERVED];
    }
    if (this.loss === 'squared') return figures;
    figures[this.loss === 'logistic' || this.loss === 'softmax' ? 'logloss' : 'hinge'] = cells[LOSS] / weight;
    figures.accuracy = cells[CORRECT] / weight;
    let negatives = 0;
    let positives = 0;
    let ordered = 0;
    for (let at = FIRST_BIN; at < cells.length; at += 2) {
      ordered += cells[at + 1] * (negatives + cells[at] / 2);
      negatives += cells[at];
      positives += cells[at + 1];
    }
    if (negatives === 0 || positives === 0) return figures;
    figures.auc = ordered / (negatives * positives);
    if (figures.logloss === undefined) return figures;
    const entropy =
      (positives * Math.log1p(negatives / positives) + negatives * Math.log1p(positives / negatives)) / weight;
    figures.normalizedEntropy = figures.logloss / entropy;
    return figures;
  }

  /** Both are empty without bins. */
  curves(): Curves {
    const { cells } = this;
    const bins: Bin[] = [];
    for (let at = cells.length - 2; at >= FIRST_BIN; at -= 2)
      if (cells[at] + cells[at + 1] > 0)
        bins.push({ rate: rateOf((at - FIRST_BIN) / 2), negatives: cells[at], positives: cells[at + 1] });
    // A hinge's margin is no probability.
    return { ...curvesOf(bins), ...(this.loss !== 'logistic' && { calibration: [] }) };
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
