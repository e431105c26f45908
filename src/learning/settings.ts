import * as z from 'zod';
import type { Rule } from '../base/settings/rules.js';
import { listOf } from '../base/settings/values.js';
import { FACTOR_TYPES, isFactorType } from '../models/factorization/batch.js';
import { leavesSetting, treeSettings } from '../models/gbdt/settings.js';
import { labelIdentity, MAX_CLASSES } from '../records/features/labels.js';
import { MAX_NAMES } from '../records/features/names.js';
import type { PipelineConfig } from '../training/settings/pipeline.js';
import { commonSolverSettings, darlinSettings, SOLVER_TYPES } from '../training/settings/solvers.js';
import { isBinary, LOSSES } from './losses.js';

const factors = z.strictObject({
  learningRate: z
    .number()
    .min(1e-9)
    .max(1000)
    .optional()
    .describe('Their rate. Default: 1.6 / n, at most 0.16; under `sgd`, that of the weights'),
  l2: z
    .number()
    .min(0)
    .max(1e9)
    .optional()
    .describe('Their penalty, once for each example with the key. Default: 0.005; 0.1 for squared loss'),
  spread: z
    .number()
    .min(1e-9)
    .max(100)
    .optional()
    .describe('The deviation of their starting values. Default: 0.1 / √n'),
  after: z
    .int()
    .min(1)
    .max(1e9)
    .optional()
    .describe('Examples that must hold a key before it gets factors. Default: 10'),
});

/** It can stand in a file's name, and in the path of a setting. */
export const modelName = z
  .string()
  .regex(/^[a-z\d][\w-]{0,39}$/i, 'expected up to 40 letters, digits, hyphens and underscores');

export const model = z
  .strictObject({
    name: modelName.optional().describe('Its name beside [challengers](challengers.md). Default: the pipeline’s'),
    type: z
      .enum(['linear', ...FACTOR_TYPES, 'module', ...SOLVER_TYPES])
      .optional()
      .describe('The last three are solvers, fitted to a whole data set. Default: `linear`; `module` with one'),
    ...commonSolverSettings,
    ...darlinSettings,
    ...treeSettings,
    leaves: leavesSetting,
    loss: z
      .enum(LOSSES)
      .optional()
      .describe('The [loss](models.md#losses). Default: `logistic`; `squared` for ratings; `softmax` with classes'),
    classes: listOf()
      .refine((list) => list.length >= 2 && list.length <= MAX_CLASSES, `expected from 2 to ${MAX_CLASSES} classes`)
      .refine((list) => new Set(list.map(labelIdentity)).size === list.length, 'a class is listed twice')
      .optional()
      .describe('The labels of softmax. Default: found in the data'),
    rank: z
      .int()
      .min(1)
      .max(256)
      .optional()
      .describe('Factors for each key; for `ffm`, each key and field. Default: 8; 4 for `ffm`; 100 for `nomad`'),
    module: z.string().min(1).optional().describe('The file of [a model of your own](models.md#your-own-model)'),
    options: z.record(z.string(), z.json()).optional().describe('Given to that module'),
    keepNegatives: z
      .number()
      .min(1e-6)
      .max(1)
      .optional()
      .describe('The share of negative examples that is [learned](models.md#down-sampling). Default: all'),
    bias: z.boolean().optional().describe('Whether the score has a constant term. Default: true'),
    normalize: z
      .boolean()
      .optional()
      .describe('[Scales](learning.md#values-of-any-size) feature values and regression labels. Default: true'),
    from: z
      .string()
      .optional()
      .describe('A model file that [seeds](operations.md#seeding-from-a-model-file) empty shards'),
    names: z
      .int()
      .min(0)
      .max(MAX_NAMES)
      .default(250_000)
      .describe('[Readable names](metrics.md#feature-names) kept for keys; 0 keeps none'),
    optimizer: z
      .strictObject({
        type: z.enum(['ftrl', 'adagrad', 'sgd']).default('ftrl').describe('The [rule](learning.md#optimisers)'),
        learningRate: z
          .number()
          .min(1e-9)
          .max(1000)
          .optional()
          .describe('The rule’s α. Default: from the width of a row'),
        beta: z.number().min(1e-9).max(1e9).default(1).describe('The rule’s β, which shortens a key’s first steps'),
        l1: z.number().min(0).max(1e9).default(0).describe('The L1 penalty'),
        l2: z.number().min(0).max(1e9).default(0).describe('The L2 penalty'),
        halfLife: z
          .number()
          .min(1)
          .optional()
          .describe('A key’s accumulator halves over this many of its examples. Default: off'),
        factors: factors
          .optional()
          .describe('How [factors](models.md#factors) learn; n is the mean squared length of a row'),
      })
      .prefault({})
      .describe('How an online model’s weights move'),
  })
  .transform((settings) => ({
    ...settings,
    type: settings.type ?? (settings.module ? 'module' : 'linear'),
    loss: settings.loss ?? (settings.classes && 'softmax'),
  }));

export function modelRules({ model, input }: PipelineConfig): Rule[] {
  const { type, loss = 'logistic' } = model;
  const hasFactors = isFactorType(type);
  const noFactors = `a ${type} model has no factors; set model.type to fm, mvm or ffm, or drop it`;
  return [
    [model.rank && !hasFactors && type !== 'nomad', `model.rank: ${noFactors}`],
    [model.optimizer.factors && !hasFactors && type !== 'nomad', `model.optimizer.factors: ${noFactors}`],
    [hasFactors && loss === 'softmax', `model.loss: ${type} has one output; softmax is for linear models and modules`],
    [model.classes && loss !== 'softmax', `model.classes: ${loss} loss has none; use softmax, or drop them`],
    [type === 'module' && !model.module, 'model.module: is required with type module; name the file of its code'],
    [type !== 'module' && model.module, `model.module: a ${type} model takes none; drop it, or drop model.type`],
    [model.options && !model.module, 'model.options: are given to a module; set model.module, or drop them'],
    [
      model.keepNegatives && !isBinary(loss),
      `model.keepNegatives: ${loss} loss has no negative examples; drop one of them`,
    ],
    [
      input.positive && !isBinary(loss),
      `input.positive: ${loss} loss takes ${loss === 'squared' ? 'numbers' : 'classes'} as labels; drop one of them`,
    ],
    [
      type === 'mvm' && input.format === 'libsvm',
      'model.type: mvm joins different fields, and LIBSVM text has only one; use fm, or a format with fields',
    ],
  ];
}
