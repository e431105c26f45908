import * as z from 'zod';
import { hasEnd, type Rule } from '../../base/settings/rules.js';
import { size } from '../../base/settings/values.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

export const MAX_DEPTH = 64;
export const MAX_LEAVES = 32_768;

const amount = (): z.ZodOptional<z.ZodNumber> => z.number().min(0).max(1e15).optional();
const share = (): z.ZodOptional<z.ZodNumber> => z.number().min(1e-6).max(1).optional();

/** Keys of the `model` section that only trees have. Their defaults are in solvers/gbdt/settings.ts. */
export const treeSettings = {
  rounds: z
    .int()
    .min(1)
    .max(100_000)
    .optional()
    .describe('gbdt: Trees for each class; `training.validation` counts in these. Default: 100'),
  growth: z
    .enum(['level', 'leaf'])
    .optional()
    .describe('gbdt: Splits whole levels, or the best leaf. Default: `level`'),
  depth: z
    .int()
    .min(1)
    .max(MAX_DEPTH)
    .optional()
    .describe('gbdt: The most splits on the way to a leaf. Default: 6; 64 with `leaf`'),
  maxLeaves: z
    .int()
    .min(2)
    .max(MAX_LEAVES)
    .optional()
    .describe('gbdt: The most leaves in a tree. Default: 32768; 31 with `leaf`'),
  bins: z.int().min(2).max(255).optional().describe('gbdt: The most bins of a number. Default: 255'),
  minGain: amount().describe('gbdt: The gain that a split must exceed. Default: 0'),
  minLeafRows: z
    .int()
    .min(1)
    .max(1e9)
    .optional()
    .describe('gbdt: The fewest rows on each side of a split. Default: 20'),
  minLeafHessian: amount().describe('gbdt: The least Hessian on each side of a split. Default: 0.001'),
  maxLeafValue: z
    .number()
    .positive()
    .optional()
    .describe('gbdt: Caps a leaf’s value, before the learning rate. Default: off'),
  rowSample: share().describe('gbdt: The share of the rows that a tree learns from. Default: 1'),
  featureSample: share().describe('gbdt: The share of the features that a tree may split on. Default: 1'),
  categorySmoothing: amount().describe('gbdt: Holds back splits on rare categories. Default: 10'),
  parallel: z
    .enum(['auto', 'feature', 'data'])
    .optional()
    .describe('gbdt: Whether the workers divide the features or the rows. Default: `auto`'),
  histogramBytes: size(1024, 2 ** 31)
    .optional()
    .describe('gbdt: The histograms that each worker keeps. Default: `256MB`'),
};

export const leavesSetting = z
  .string()
  .min(1)
  .optional()
  .describe('A [tree model](trees.md)’s file, whose leaves become features of this online model');

export function treeRules(config: PipelineConfig): Rule[] {
  const { model, input, training, source, peers, shards, memory } = config;
  const isTrees = model.type === 'gbdt';
  const { optimizer } = model;
  const misplaced = Object.keys(treeSettings).map(
    (key): Rule => [
      !isTrees && model[key as keyof typeof treeSettings] !== undefined,
      `model.${key}: is for model.type gbdt`,
    ],
  );
  const refused: Rule[] = [
    [model.loss?.toLowerCase().includes('hinge'), 'model.loss: trees take logistic, squared or softmax loss'],
    [model.from, 'model.from: trees start anew; with state, a run that has more model.rounds goes on from the last'],
    [model.normalize, 'model.normalize: trees need no scaling'],
    [(model.learningRate ?? 0) > 1, 'model.learningRate: for trees it is at most 1'],
    [
      optimizer.learningRate || optimizer.l1 || optimizer.l2 || optimizer.halfLife,
      'model.optimizer: trees have model.learningRate, model.l1 and model.l2',
    ],
    [input.crosses.length > 0, 'input.crosses: trees find their own crosses'],
    [training.epochs > 1, 'training.epochs: trees read their data once; set model.rounds'],
    [shards.addresses, 'shards.addresses: trees use no shards; their processes meet at peers.addresses'],
    [memory.admitAfter > 1, 'memory.admitAfter: trees drop the features that are rarer than model.minLeafRows'],
    [peers && !hasEnd(source), 'peers: a window of trees is refitted by one process'],
  ];
  return [...misplaced, ...(isTrees ? refused : [])];
}
