import * as z from 'zod';
import { labelIdentity, MAX_CLASSES } from '../features/labels.js';
import { MAX_NAMES } from '../features/names.js';
import { FACTOR_TYPES, isFactorType } from '../models/factors.js';
import { isBinary, LOSSES } from '../models/losses.js';
import type { PipelineConfig } from './schema.js';
import { commonSolverSettings, darlinSettings, SOLVER_TYPES } from './solvers.js';
import { leavesSetting, treeSettings } from './trees.js';
import { listOf } from './values.js';

const factors = z.strictObject({
  learningRate: z.number().min(1e-9).max(1000).optional().describe('Set from the width of a row by default'),
  l2: z.number().min(0).max(1e9).optional().describe('The penalty, once for each example with the key'),
  spread: z.number().min(1e-9).max(100).optional().describe('The standard deviation of their starting values'),
  after: z.int().min(1).max(1e9).optional().describe('Examples that must hold a key before it gets factors'),
});

/** It can stand in a file's name, and in the path of a setting. */
export const modelName = z
  .string()
  .regex(/^[a-z\d][\w-]{0,39}$/i, 'expected up to 40 letters, digits, hyphens and underscores');

export const model = z
  .strictObject({
    name: modelName.optional().describe('Its name beside challengers; the pipeline’s by default'),
    type: z
      .enum(['linear', ...FACTOR_TYPES, 'module', ...SOLVER_TYPES])
      .optional()
      .describe('linear by default, or module where one is named'),
    ...commonSolverSettings,
    ...darlinSettings,
    ...treeSettings,
    leaves: leavesSetting,
    loss: z.enum(LOSSES).optional().describe('logistic by default; squared for ratings; softmax with classes'),
    classes: listOf()
      .refine((list) => list.length >= 2 && list.length <= MAX_CLASSES, `expected from 2 to ${MAX_CLASSES} classes`)
      .refine((list) => new Set(list.map(labelIdentity)).size === list.length, 'a class is listed twice')
      .optional()
      .describe('The labels of softmax; found in the data by default'),
    rank: z.int().min(1).max(256).optional().describe('Factors for each key: 8 by default, and for ffm 4 a field'),
    module: z.string().min(1).optional().describe('A JavaScript module with a model of your own'),
    options: z.record(z.string(), z.json()).optional().describe('Given to that module'),
    keepNegatives: z.number().min(1e-6).max(1).optional().describe('The share of negative examples that is learned'),
    bias: z.boolean().optional().describe('true by default'),
    normalize: z.boolean().optional().describe('Scales feature values and regression labels; true by default'),
    from: z.string().optional().describe('A model file that seeds empty shards'),
    names: z.int().min(0).max(MAX_NAMES).default(250_000).describe('Readable names kept for keys; 0 keeps none'),
    optimizer: z
      .strictObject({
        type: z.enum(['ftrl', 'adagrad', 'sgd']).default('ftrl'),
        learningRate: z.number().min(1e-9).max(1000).optional().describe('Set from the width of a row by default'),
        beta: z.number().min(1e-9).max(1e9).default(1),
        l1: z.number().min(0).max(1e9).default(0),
        l2: z.number().min(0).max(1e9).default(0),
        halfLife: z.number().min(1).optional().describe('A key’s accumulator halves over this many of its examples'),
        factors: factors.optional(),
      })
      .prefault({}),
  })
  .transform((settings) => ({
    ...settings,
    type: settings.type ?? (settings.module ? 'module' : 'linear'),
    loss: settings.loss ?? (settings.classes && 'softmax'),
  }));

export function modelRules({ model, input }: PipelineConfig): [broken: unknown, message: string][] {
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
