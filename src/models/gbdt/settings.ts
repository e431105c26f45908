import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { size } from '../../base/settings/values.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { peerAddressesRule } from '../../training/settings/rules.js';

export const MAX_DEPTH = 64;
export const MAX_LEAVES = 32_768;

const nonNegative = (): z.ZodOptional<z.ZodNumber> => z.number().min(0).max(1e15).optional();
const fraction = (): z.ZodOptional<z.ZodNumber> => z.number().min(1e-6).max(1).optional();

/** Keys of the `model` section that only trees have. Their defaults are in solver/settings.ts. */
const modelKeys = {
  rounds: z
    .int()
    .min(1)
    .max(100_000)
    .optional()
    .describe(
      'Boosting rounds, each adding one tree for each class. `training.validation` counts in rounds. Default: 100',
    ),
  growth: z
    .enum(['level', 'leaf'])
    .optional()
    .describe('Whether a tree grows a whole level at a time, or by its best leaf. Default: `level`'),
  depth: z.int().min(1).max(MAX_DEPTH).optional().describe('The maximum depth of a tree. Default: 6; 64 with `leaf`'),
  maxLeaves: z
    .int()
    .min(2)
    .max(MAX_LEAVES)
    .optional()
    .describe('The maximum number of leaves in a tree. Default: 32768; 31 with `leaf`'),
  bins: z
    .int()
    .min(2)
    .max(255)
    .optional()
    .describe('The maximum number of histogram bins for a numeric feature. Default: 255'),
  minGain: nonNegative().describe(
    'The gain that a split must exceed. Default: 0; up to 15 for poisson and tweedie loss',
  ),
  minLeafRows: z
    .int()
    .min(1)
    .max(1e9)
    .optional()
    .describe('The minimum number of rows on each side of a split. Default: 20'),
  minLeafHessian: nonNegative().describe('The minimum sum of Hessians on each side of a split. Default: 0.001'),
  maxLeafValue: z
    .number()
    .positive()
    .optional()
    .describe('Caps a leaf’s value, before the learning rate. Default: off; 2 for poisson and tweedie loss'),
  rowSample: fraction().describe('The share of the rows that a tree learns from. Default: 1'),
  featureSample: fraction().describe('The share of the features that a tree may split on. Default: 1'),
  categorySmoothing: nonNegative().describe('Regularises splits on rare categories. Default: 10'),
  parallel: z
    .enum(['auto', 'feature', 'data'])
    .optional()
    .describe('Whether the workers divide the features or the rows. Default: `auto`'),
  histogramBytes: size(1024, 2 ** 31)
    .optional()
    .describe('Memory for each worker’s cache of histograms. Default: `256MB`'),
};

declare module '../../learning/settings.js' {
  interface ModelSettings extends z.output<z.ZodObject<typeof modelKeys>> {}
}

function rules(config: PipelineConfig): Rule[] {
  const { model, input, training, peers, shards, memory } = config;
  const { optimizer } = model;
  return [
    peerAddressesRule(config),
    [
      model.loss?.toLowerCase().includes('hinge'),
      'model.loss: trees take logistic, squared, poisson, tweedie, quantile or softmax loss',
    ],
    [
      model.from,
      'model.from: trees start from scratch; to add rounds, rerun with the same state and a higher model.rounds',
    ],
    [model.normalize, 'model.normalize: trees need no scaling'],
    [(model.learningRate ?? 0) > 1, 'model.learningRate: for trees it is at most 1'],
    [
      optimizer.learningRate || optimizer.l1 || optimizer.l2 || optimizer.halfLife,
      'model.optimizer: trees have model.learningRate, model.l1 and model.l2',
    ],
    [input.crosses.length > 0, 'input.crosses: trees find their own crosses'],
    [training.epochs > 1, 'training.epochs: trees read their data once; set model.rounds'],
    [shards.addresses, 'shards.addresses: trees use no shards; list their processes in peers.addresses'],
    [memory.admitAfter > 1, 'memory.admitAfter: trees drop the features that are rarer than model.minLeafRows'],
    [peers && !sourceTraits(config).hasEnd, 'peers: on a stream, trees are refitted by a single process; remove peers'],
  ];
}

export const settings: ComponentSettings = {
  modelKeys,
  sharedModelKeys: { l1: '0', l2: '1 to 21', learningRate: '0.1' },
  rules,
};
