import { grown } from '../../base/bytes.js';
import { traitsOf } from '../../records/loss-table.js';
import type { Loss } from '../../records/spec.js';
import { SCORE_WIDTH } from '../key-layout.js';
import { isBinary } from '../losses.js';
import { LossComparison, type LossDifference, type SavedComparison } from './comparison.js';
import { type Curves, curvesOf } from './curves.js';
import { type SavedHistogram, ScoreHistogram } from './histogram.js';
import { aucVariance, type Bin, classWeightsOf, rankingOf } from './ranking.js';
import { LOSS_TERM, RowTerms } from './row-terms.js';
import { keyOfScore, scoreOfKey } from './score-keys.js';
import { type Figures, type SavedTally, Tally } from './tally.js';

/** The figures of the baseline's scores, on the examples that have one. */
export interface BaselineFigures extends Figures {
  column: string;
  /** The examples without a usable score. They are in neither side's figures. */
  missing: number;
  /** The model's own figures on the same examples. */
  model: Figures;
  /** The model's mean loss minus the baseline's. Absent if the scores have no loss, as only probabilities do. */
  difference?: Pick<LossDifference, 'mean' | 'low' | 'high'>;
  /** The model's AUC minus the baseline's. */
  aucDifference?: Pick<LossDifference, 'mean' | 'low' | 'high'>;
}

/** The curves of both sides, on the same examples. */
export interface ComparedCurves {
  model: Curves;
  baseline: Curves;
}

interface SavedPairs {
  model: SavedTally;
  histogram: SavedHistogram;
  squaredWeights: number[];
}

export interface SavedBaseline {
  missing: number;
  withLoss: SavedPairs;
  rankedOnly: SavedPairs;
  sums: SavedTally;
  comparison: SavedComparison;
}

/** The intervals hold with 95% confidence. */
const RISK = 0.05;
const NORMAL_QUANTILE = 1.96;
/** With fewer examples of a class, an AUC's error is too far from normal to give an interval. */
const MIN_FOR_INTERVAL = 10;
const MAX_BINS = 8192;
/** Up to this share of scores outside 0 to 1 are faults in a column of probabilities. More show another scale. */
const MAX_STRAY_SHARE = 1e-4;
const MIN_HIGH_MARKER = 9;
/** A list of scores holds 32-bit floats. */
const MAX_SCORE = 1e30;
const MAX_LOGIT = -Math.log(Number.EPSILON);

/** Probabilities are clipped as scikit-learn clips them, so that a rounded 0 or 1 has a finite loss. */
function logitOf(probability: number): number {
  if (probability < Number.EPSILON) return -MAX_LOGIT;
  return probability > 1 - Number.EPSILON ? MAX_LOGIT : Math.log(probability / (1 - probability));
}

/**
 * A key keeps about six digits of a score. A short score such as 0.37 is given back as it was written. A longer one may
 * lie on either side of its key's value, so it gets the key below, and thereby reaches its own threshold.
 */
function thresholdAt(score: number): number {
  const key = keyOfScore(score);
  const rounded = Number(score.toPrecision(4));
  return keyOfScore(rounded) === key ? rounded : scoreOfKey(key - 1);
}

const isOneWholeNumber = ({ low, high }: Bin): boolean => low === high && Number.isInteger(low);

/** Whether the scores beyond 0 to 1 are all one number such as -1 or 999, which systems write when they have no score. */
function areOneMarker(strays: Bin[]): boolean {
  return strays.length === 1 && isOneWholeNumber(strays[0]) && (strays[0].low < 0 || strays[0].low >= MIN_HIGH_MARKER);
}

/** Returns the function that turns a score into a margin of this loss, or into NaN if the loss cannot judge it. */
function marginsFor(loss: Loss): (score: number) => number {
  const { link } = traitsOf(loss);
  if (link === 'logit') return (score) => (score >= 0 && score <= 1 ? logitOf(score) : Number.NaN);
  if (link === 'log') return (score) => (score > 0 ? Math.log(score) : Number.NaN);
  // Under a hinge loss, the margins of two models have no common scale.
  return isBinary(loss) ? () => Number.NaN : (score) => score;
}

/** Examples that both sides have scored: the model's sums, and the baseline's order. */
class Pairs {
  readonly model: Tally;
  readonly histogram = new ScoreHistogram(MAX_BINS);
  /** The sum of the squared weights of the negatives, and that of the positives. */
  readonly squaredWeights = new Float64Array(2);

  constructor(loss: Loss) {
    this.model = new Tally(loss);
  }

  rank(score: number, label: number, weight: number): void {
    this.histogram.add(keyOfScore(score), label, weight);
    this.squaredWeights[label] += weight * weight;
  }

  merge(other: Pairs): void {
    this.model.merge(other.model);
    this.histogram.merge(other.histogram);
    for (const [label, sum] of other.squaredWeights.entries()) this.squaredWeights[label] += sum;
  }

  save(): SavedPairs {
    return { model: this.model.save(), histogram: this.histogram.save(), squaredWeights: [...this.squaredWeights] };
  }

  restore({ model, histogram, squaredWeights }: SavedPairs): void {
    this.model.addSaved(model);
    this.histogram.addSaved(histogram);
    this.squaredWeights.set(squaredWeights);
  }

  /** The two variances are added. That ignores how much the sides agree, so the interval is wider than it need be. */
  aucDifference(bins: Bin[], ofModel: number, ofBaseline: number): BaselineFigures['aucDifference'] {
    const { negatives, positives } = classWeightsOf(bins);
    const [negativeSquares, positiveSquares] = this.squaredWeights;
    const sizes = { negatives: negatives ** 2 / negativeSquares, positives: positives ** 2 / positiveSquares };
    const mean = ofModel - ofBaseline;
    if (Math.min(sizes.negatives, sizes.positives) < MIN_FOR_INTERVAL) return { mean };
    const variance = aucVariance(this.model.bins(), ofModel, sizes) + aucVariance(bins, ofBaseline, sizes);
    const radius = NORMAL_QUANTILE * Math.sqrt(variance);
    return { mean, low: mean - radius, high: mean + radius };
  }
}

const rowTerms = new RowTerms();
/** The baseline's list of scores, which every batch reuses. */
let reusedScores = new Float32Array(0);

/**
 * Compares a model with the scores of another, which came with the records. Whether those are probabilities shows only
 * over many examples, so the scores that have a loss are summed apart from those that only have an order.
 */
export class BaselineTally {
  private missing = 0;
  private readonly withLoss: Pairs;
  private readonly rankedOnly: Pairs;
  /** The baseline's sums, over the examples of `withLoss`. */
  private readonly sums: Tally;
  private readonly comparison: LossComparison;
  private readonly marginOf: (score: number) => number;

  constructor(
    private readonly loss: Loss,
    readonly column: string,
    saved?: SavedBaseline,
  ) {
    this.withLoss = new Pairs(loss);
    this.rankedOnly = new Pairs(loss);
    this.sums = new Tally(loss, false);
    this.comparison = new LossComparison(loss, saved?.comparison);
    this.marginOf = marginsFor(loss);
    if (!saved) return;
    this.missing = saved.missing;
    this.withLoss.restore(saved.withLoss);
    this.rankedOnly.restore(saved.rankedOnly);
    this.sums.addSaved(saved.sums);
  }

  /** `terms` are those of the model's `scores`. `baselines` has the baseline's score for each row, or NaN. */
  add(scores: Float32Array, terms: Float64Array, baselines: Float64Array): void {
    const { withLoss, rankedOnly, sums, comparison } = this;
    const theirs = this.scoresOf(baselines, scores);
    const theirTerms = rowTerms.of(this.loss, theirs);
    const isRanked = isBinary(this.loss);
    for (let row = 0, at = 0; row < baselines.length; row++, at += SCORE_WIDTH) {
      const label = scores[at + 1];
      if (Number.isNaN(label)) continue;
      const hasLoss = !Number.isNaN(theirs[at + 1]);
      if (!(Math.abs(baselines[row]) <= MAX_SCORE && (hasLoss || isRanked))) {
        this.missing++;
        continue;
      }
      const pairs = hasLoss ? withLoss : rankedOnly;
      pairs.model.addRow(scores, terms, at);
      if (isRanked) pairs.rank(baselines[row], label | 0, scores[at + 2]);
      if (!hasLoss) continue;
      sums.addRow(theirs, theirTerms, at);
      comparison.addPair(terms[at + LOSS_TERM] - theirTerms[at + LOSS_TERM], scores[at] - theirs[at], scores[at + 2]);
    }
  }

  merge(other: BaselineTally): void {
    this.missing += other.missing;
    this.withLoss.merge(other.withLoss);
    this.rankedOnly.merge(other.rankedOnly);
    this.sums.merge(other.sums);
    this.comparison.merge(other.comparison);
  }

  figures(shares: number[]): BaselineFigures {
    const { pairs, bins, hasLoss, missing } = this.compared();
    const model = pairs.model.figures(shares);
    const { examples, positives } = model;
    const own = { ...(hasLoss && this.sums.figures([], bins)), ...rankingOf(bins, shares, thresholdAt) };
    const figures: BaselineFigures = { column: this.column, examples, positives, missing, ...own, model };
    const { mean, low, high } = this.comparison.difference(RISK);
    if (hasLoss && mean !== undefined) figures.difference = { mean, low, high };
    if (model.auc !== undefined && own.auc !== undefined)
      figures.aucDifference = pairs.aucDifference(bins, model.auc, own.auc);
    return figures;
  }

  curves(): ComparedCurves {
    const { pairs, bins, hasLoss } = this.compared();
    return { model: pairs.model.curves(), baseline: curvesOf(bins, hasLoss ? (score) => score : undefined) };
  }

  save(): SavedBaseline {
    return {
      missing: this.missing,
      withLoss: this.withLoss.save(),
      rankedOnly: this.rankedOnly.save(),
      sums: this.sums.save(),
      comparison: this.comparison.save(),
    };
  }

  /** Returns a copy of the model's list of scores with the baseline's margins. A row without a margin loses its label. */
  private scoresOf(baselines: Float64Array, scores: Float32Array): Float32Array {
    if (reusedScores.length < scores.length) reusedScores = grown(reusedScores, scores.length);
    const theirs = reusedScores.subarray(0, scores.length);
    theirs.set(scores);
    for (let row = 0; row < baselines.length; row++) {
      const margin = this.marginOf(baselines[row]);
      if (Number.isNaN(margin)) theirs[SCORE_WIDTH * row + 1] = Number.NaN;
      else theirs[SCORE_WIDTH * row] = margin;
    }
    return theirs;
  }

  /** Decides from all the scores so far whether they have a loss, and returns the examples to compare. */
  private compared(): { pairs: Pairs; bins: Bin[]; hasLoss: boolean; missing: number } {
    const { withLoss, rankedOnly, missing } = this;
    const strays = rankedOnly.model.examples;
    const bins = withLoss.histogram.bins(scoreOfKey);
    const hasFractions = !bins.every(isOneWholeNumber);
    const areFew = strays <= MAX_STRAY_SHARE * withLoss.model.examples;
    if (areFew || (hasFractions && areOneMarker(rankedOnly.histogram.bins(scoreOfKey)))) {
      // Scores of only 0 and 1 are a rule's decisions, whose log loss would only reflect the clipping.
      const areDecisions = bins.length > 0 && !hasFractions;
      return { pairs: withLoss, bins, hasLoss: !areDecisions, missing: missing + strays };
    }
    const pairs = new Pairs(this.loss);
    pairs.merge(withLoss);
    pairs.merge(rankedOnly);
    return { pairs, bins: pairs.histogram.bins(scoreOfKey), hasLoss: false, missing };
  }
}
