import * as z from 'zod';
import type { PipelineConfig } from './schema.js';
import { size } from './values.js';

export const MAX_DEPTH = 64;
export const MAX_LEAVES = 32_768;

const amount = (): z.ZodOptional<z.ZodNumber> => z.number().min(0).max(1e15).optional();
const share = (): z.ZodOptional<z.ZodNumber> => z.number().min(1e-6).max(1).optional();

/** Keys of the `model` section that only trees have. Their defaults are in solvers/gbdt/settings.ts. */
export const treeSettings = {
  rounds: z.int().min(1).max(100_000).optional().describe('gbdt: trees, or trees for each class; 100 by default'),
  growth: z.enum(['level', 'leaf']).optional().describe('gbdt: splits whole levels (the default), or the best leaf'),
  depth: z.int().min(1).max(MAX_DEPTH).optional().describe('gbdt: 6 by default, or 64 with leaf-wise growth'),
  maxLeaves: z.int().min(2).max(MAX_LEAVES).optional().describe('gbdt: in a tree; 31 with leaf-wise growth'),
  bins: z.int().min(2).max(255).optional().describe('gbdt: for each number; 255 by default'),
  minGain: amount().describe('gbdt: the gain that a split must exceed; 0 by default'),
  minLeafRows: z.int().min(1).max(1e9).optional().describe('gbdt: 20 by default'),
  minLeafHessian: amount().describe('gbdt: 0.001 by default'),
  maxLeafValue: z.number().positive().optional().describe('gbdt: caps a leaf’s value, before the learning rate'),
  rowSample: share().describe('gbdt: the share of the rows that a tree learns from'),
  featureSample: share().describe('gbdt: the share of the features that a tree may split on'),
  categorySmoothing: amount().describe('gbdt: holds back splits on rare categories; 10 by default'),
  parallel: z.enum(['auto', 'feature', 'data']).optional().describe('gbdt: whether workers own features or rows'),
  histogramBytes: size(1024, 2 ** 31)
    .optional()
    .describe('gbdt: histograms that each worker keeps; 256MB by default'),
};

export const leavesSetting = z
  .string()
  .min(1)
  .optional()
  .describe('A tree model’s file, whose leaves become features of this online model');

export function treeRules(config: PipelineConfig): [broken: unknown, message: string][] {
  const { model, input, training, source, peers, shards, memory } = config;
  const isTrees = model.type === 'gbdt';
  const { optimizer } = model;
  const misplaced = Object.keys(treeSettings).map((key): [unknown, string] => [
    !isTrees && model[key as keyof typeof treeSettings] !== undefined,
    `model.${key}: is for model.type gbdt`,
  ]);
  const refused: [isSet: unknown, message: string][] = [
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
    [peers && !source.files && !source.simulate?.examples, 'peers: a window of trees is refitted by one process'],
  ];
  return [...misplaced, ...(isTrees ? refused : [])];
}
