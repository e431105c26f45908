import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { size } from '../../base/settings/values.js';
import { sourceTraits } from '../../training/connector.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { peerAddressesRule } from '../../training/settings/rules.js';

export const MAX_DEPTH = 64;
export const MAX_LEAVES = 32_768;

const amount = (): z.ZodOptional<z.ZodNumber> => z.number().min(0).max(1e15).optional();
const share = (): z.ZodOptional<z.ZodNumber> => z.number().min(1e-6).max(1).optional();

/** Keys of the `model` section that only trees have. Their defaults are in solver/settings.ts. */
const modelKeys = {
  rounds: z
    .int()
    .min(1)
    .max(100_000)
    .optional()
    .describe('Trees for each class; `training.validation` counts in these. Default: 100'),
  growth: z.enum(['level', 'leaf']).optional().describe('Splits whole levels, or the best leaf. Default: `level`'),
  depth: z
    .int()
    .min(1)
    .max(MAX_DEPTH)
    .optional()
    .describe('The most splits on the way to a leaf. Default: 6; 64 with `leaf`'),
  maxLeaves: z
    .int()
    .min(2)
    .max(MAX_LEAVES)
    .optional()
    .describe('The most leaves in a tree. Default: 32768; 31 with `leaf`'),
  bins: z.int().min(2).max(255).optional().describe('The most bins of a number. Default: 255'),
  minGain: amount().describe('The gain that a split must exceed. Default: 0'),
  minLeafRows: z.int().min(1).max(1e9).optional().describe('The fewest rows on each side of a split. Default: 20'),
  minLeafHessian: amount().describe('The least Hessian on each side of a split. Default: 0.001'),
  maxLeafValue: z
    .number()
    .positive()
    .optional()
    .describe('Caps a leaf’s value, before the learning rate. Default: off'),
  rowSample: share().describe('The share of the rows that a tree learns from. Default: 1'),
  featureSample: share().describe('The share of the features that a tree may split on. Default: 1'),
  categorySmoothing: amount().describe('Holds back splits on rare categories. Default: 10'),
  parallel: z
    .enum(['auto', 'feature', 'data'])
    .optional()
    .describe('Whether the workers divide the features or the rows. Default: `auto`'),
  histogramBytes: size(1024, 2 ** 31)
    .optional()
    .describe('The histograms that each worker keeps. Default: `256MB`'),
};

declare module '../../learning/settings.js' {
  interface ModelSettings extends z.output<z.ZodObject<typeof modelKeys>> {}
}

function rules(config: PipelineConfig): Rule[] {
  const { model, input, training, peers, shards, memory } = config;
  const { optimizer } = model;
  return [
    peerAddressesRule(config),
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
    [peers && !sourceTraits(config).hasEnd, 'peers: a window of trees is refitted by one process'],
  ];
}

export const settings: ComponentSettings = {
  modelKeys,
  sharedModelKeys: { l1: '0', l2: '1', learningRate: '0.1' },
  rules,
};
