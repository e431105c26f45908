import { traitsOf } from '../../../records/loss-table.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { MAX_DEPTH, MAX_LEAVES } from '../settings.js';

/** The settings of a tree, with defaults filled in. Their names and order go into the digest of saved fits. */
export interface TreeSettings {
  seed: number;
  learningRate: number;
  growth: 'level' | 'leaf';
  depth: number;
  maxLeaves: number;
  bins: number;
  l1: number;
  l2: number;
  minGain: number;
  minLeafRows: number;
  minLeafHessian: number;
  maxLeafValue: number;
  rowSample: number;
  featureSample: number;
  categorySmoothing: number;
  /** This affects only speed, and never the resulting tree. */
  histogramBytes: number;
}

export const DEFAULT_ROUNDS = 100;
/** Under a log link, a Newton step towards labels far above the prediction overshoots exponentially. */
const MAX_LOG_STEP = 2;
/**
 * Under a log link, trees chase runs of zeros towards a prediction of 0, and end up worse than a constant. These
 * penalties prevent that. They are in units of one typical label, and apply in full when nearly all labels are 0.
 */
const RARE_L2 = 20;
const RARE_MIN_GAIN = 15;

/** `zeroShare` is the share of the labels that are 0, once it is known. */
export function treeSettingsOf({ seed, model }: Pick<PipelineConfig, 'seed' | 'model'>, zeroShare = 0): TreeSettings {
  const isLogLink = traitsOf(model.loss ?? 'logistic').link === 'log';
  const rarity = isLogLink ? zeroShare ** 2 : 0;
  const { growth = 'level', depth = growth === 'level' ? 6 : MAX_DEPTH } = model;
  return {
    seed,
    growth,
    depth,
    learningRate: model.learningRate ?? 0.1,
    maxLeaves: Math.min(2 ** depth, model.maxLeaves ?? (growth === 'level' ? MAX_LEAVES : 31)),
    bins: model.bins ?? 255,
    l1: model.l1 ?? 0,
    l2: model.l2 ?? 1 + RARE_L2 * rarity,
    minGain: model.minGain ?? RARE_MIN_GAIN * rarity,
    minLeafRows: model.minLeafRows ?? 20,
    minLeafHessian: model.minLeafHessian ?? 1e-3,
    maxLeafValue: model.maxLeafValue ?? (isLogLink ? MAX_LOG_STEP : Infinity),
    rowSample: model.rowSample ?? 1,
    featureSample: model.featureSample ?? 1,
    categorySmoothing: model.categorySmoothing ?? 10,
    histogramBytes: model.histogramBytes ?? 256 << 20,
  };
}
