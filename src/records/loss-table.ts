// What differs from one loss to another. The table is in this layer because reading a label depends on the loss. The
// derivatives run in WebAssembly: see learning/assembly/loss.ts and models/gbdt/assembly/gradients.ts.
import type { Loss } from './spec.js';

export interface LossDefinition {
  /** Identifies the derivative in learning/assembly/loss.ts. */
  code: number;
  labels: 'binary' | 'classes' | 'numbers' | 'nonNegative';
  /** How a margin, which is a model's raw score, relates to its prediction. */
  link: 'logit' | 'log' | 'identity';
  predicts: 'mean' | 'quantile' | 'margin' | 'classes';
  /** The figure that reports the loss. */
  figure: 'logloss' | 'hinge' | 'rmse' | 'deviance' | 'pinball';
  /** What messages and pages call one example's loss. */
  title: string;
  /** The key of the `model` section that holds the loss's parameter. */
  setting?: { key: 'tweediePower' | 'quantile'; default: number };
  /** Returns one example's loss. */
  of(margin: number, label: number, parameter: number): number;
  /** Returns the loss of the best constant prediction, if the labels' mean and variance determine it. */
  ofConstant?(mean: number, variance: number): number;
  /** Returns a label's variance, if the prediction determines it. */
  varianceAt?(prediction: number): number;
}

/** Under a log link, this keeps a prediction between about 1e-30 and 1e30. It matches learning/assembly/loss.ts. */
const MAX_LOG = 69;

export const boundedExp = (margin: number): number => Math.exp(Math.max(-MAX_LOG, Math.min(MAX_LOG, margin)));

const shortfallOf = (margin: number, label: number): number => Math.max(0, 1 - (2 * label - 1) * margin);

function logLoss(margin: number, label: number): number {
  return Math.max(0, margin) - label * margin + Math.log1p(Math.exp(-Math.abs(margin)));
}

function poissonDeviance(margin: number, label: number): number {
  const mean = boundedExp(margin);
  if (label === 0) return 2 * mean;
  return Math.max(0, 2 * (label * (Math.log(label) - Math.log(mean)) - label + mean));
}

function tweedieDeviance(margin: number, label: number, power: number): number {
  const mean = boundedExp(margin);
  const ofLabel = label ** (2 - power) / ((1 - power) * (2 - power));
  const ofMean = mean ** (1 - power) * (mean / (2 - power) - label / (1 - power));
  return Math.max(0, 2 * (ofLabel + ofMean));
}

export function pinballLoss(prediction: number, label: number, quantile: number): number {
  return (label - prediction) * (label > prediction ? quantile : quantile - 1);
}

const TABLE = {
  logistic: {
    code: 0,
    labels: 'binary',
    link: 'logit',
    predicts: 'mean',
    figure: 'logloss',
    title: 'log loss',
    of: logLoss,
    ofConstant: (rate) => (rate > 0 && rate < 1 ? -rate * Math.log(rate) - (1 - rate) * Math.log1p(-rate) : 0),
  },
  squared: {
    code: 1,
    labels: 'numbers',
    link: 'identity',
    predicts: 'mean',
    figure: 'rmse',
    title: 'squared error',
    of: (margin, label) => (margin - label) ** 2,
    ofConstant: (_, variance) => variance,
  },
  hinge: {
    code: 2,
    labels: 'binary',
    link: 'identity',
    predicts: 'margin',
    figure: 'hinge',
    title: 'hinge loss',
    of: shortfallOf,
    ofConstant: (rate) => 2 * Math.min(rate, 1 - rate),
  },
  squaredHinge: {
    code: 3,
    labels: 'binary',
    link: 'identity',
    predicts: 'margin',
    figure: 'hinge',
    title: 'hinge loss',
    of: (margin, label) => shortfallOf(margin, label) ** 2 / 2,
    ofConstant: (rate) => 2 * rate * (1 - rate),
  },
  softmax: {
    code: 4,
    labels: 'classes',
    link: 'identity',
    predicts: 'classes',
    figure: 'logloss',
    title: 'log loss',
    // A list of scores holds a multiclass row's loss in place of a margin.
    of: (loss) => loss,
  },
  poisson: {
    code: 5,
    labels: 'nonNegative',
    link: 'log',
    predicts: 'mean',
    figure: 'deviance',
    title: 'deviance',
    of: poissonDeviance,
    varianceAt: (mean) => mean,
  },
  tweedie: {
    code: 6,
    labels: 'nonNegative',
    link: 'log',
    predicts: 'mean',
    figure: 'deviance',
    title: 'deviance',
    setting: { key: 'tweediePower', default: 1.5 },
    of: tweedieDeviance,
  },
  quantile: {
    code: 7,
    labels: 'numbers',
    link: 'identity',
    predicts: 'quantile',
    figure: 'pinball',
    title: 'pinball loss',
    setting: { key: 'quantile', default: 0.5 },
    of: pinballLoss,
  },
} satisfies Record<string, LossDefinition>;

/** A value of `model.loss`. */
export type LossName = keyof typeof TABLE;
export const LOSSES: Record<LossName, LossDefinition> = TABLE;
export const LOSS_NAMES = Object.keys(TABLE) as LossName[];

export interface LossTraits extends LossDefinition {
  name: LossName;
  /** It is 1 for a loss that takes none, which makes Poisson loss the Tweedie loss of power 1. */
  parameter: number;
}

const parsed = new Map<string, LossTraits>();

/** Returns a loss's entry in the table, with its parameter. */
export function traitsOf(loss: Loss | LossName): LossTraits {
  const known = parsed.get(loss);
  if (known) return known;
  const [name, written] = loss.split(/[()]/) as [LossName, string?];
  const traits = { ...LOSSES[name], name, parameter: Number(written ?? LOSSES[name]?.setting?.default ?? 1) };
  parsed.set(loss, traits);
  return traits;
}

export function hasNumericLabels(loss: Loss | LossName): boolean {
  const { labels } = traitsOf(loss);
  return labels === 'numbers' || labels === 'nonNegative';
}
