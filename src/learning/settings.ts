import * as z from 'zod';
import { listOf } from '../base/settings/values.js';
import { labelIdentity, MAX_CLASSES } from '../records/features/labels.js';
import { MAX_NAMES } from '../records/features/names.js';
import { LOSS_NAMES } from '../records/loss-table.js';
import type { InputConfig } from '../records/settings.js';

export const DEFAULT_BETA = 1;

const factors = z.strictObject({
  learningRate: z
    .number()
    .min(1e-9)
    .max(1000)
    .optional()
    .describe(
      'The learning rate of the factors. Default: 1.6 / n, at most 0.16; with a fixed-rate optimiser, that of the weights',
    ),
  l2: z
    .number()
    .min(0)
    .max(1e9)
    .optional()
    .describe(
      'The L2 penalty on a key’s factors, applied once for each example with the key. Default: 0.005; 0.01 for `deep`; 0.1 for numeric labels',
    ),
  spread: z
    .number()
    .min(1e-9)
    .max(100)
    .optional()
    .describe('The standard deviation of the factors’ starting values. Default: 0.1 / √n; 0.3 / √n for `deep`'),
  after: z
    .int()
    .min(1)
    .max(1e9)
    .optional()
    .describe('The number of examples in which a key must appear before it gets factors. Default: 10; 1 for `deep`'),
});

/** A model's name must be safe to use in a file name and in the path of a setting. */
export const modelName = z
  .string()
  .regex(/^[a-z\d][\w-]{0,39}$/i, 'expected up to 40 letters, digits, hyphens and underscores');

/** What the components contribute to the `model` section. */
export interface ModelSectionOptions {
  /** The first of each list is the default. */
  modelTypes: string[];
  optimizerTypes: string[];
  /** The optimiser that is used where the first cannot be. */
  plainOptimizer: string;
  solverTypes: string[];
  /** The keys that belong to one model type. */
  typeKeys: z.ZodRawShape;
  /** Describes a shared key's default under each model type that takes it. */
  defaultsOf(key: SharedModelKey): string;
}

/** Keys that several model types take, each with a default of its own. */
export const SHARED_MODEL_KEYS = ['l1', 'l2', 'learningRate', 'rank'] as const;
export type SharedModelKey = (typeof SHARED_MODEL_KEYS)[number];

/** A solver's saved progress is matched by a digest of this section, so existing keys must keep their order. */
export const modelSection = ({
  modelTypes,
  optimizerTypes,
  plainOptimizer,
  solverTypes,
  typeKeys,
  defaultsOf,
}: ModelSectionOptions) =>
  z
    .strictObject({
      name: modelName.optional().describe('The model’s name in a [model set](challengers.md). Default: the pipeline’s'),
      type: z
        .enum(modelTypes)
        .optional()
        .describe(`The [model type](models.md). Default: \`${modelTypes[0]}\`, unless another key implies one`),
      l1: z
        .number()
        .min(0)
        .max(1e9)
        .optional()
        .describe(`A solver’s L1 penalty. Default: ${defaultsOf('l1')}`),
      l2: z
        .number()
        .min(0)
        .max(1e9)
        .optional()
        .describe(`A solver’s L2 penalty. Default: ${defaultsOf('l2')}`),
      learningRate: z
        .number()
        .min(1e-9)
        .max(1000)
        .optional()
        .describe(`A solver’s step size. Default: ${defaultsOf('learningRate')}`),
      // Each model type declares the types of its own keys, by augmenting ModelSettings.
      ...(typeKeys as Record<never, never>),
      leaves: z
        .string()
        .min(1)
        .optional()
        .describe('A [tree model](trees.md)’s file, whose leaves become features of this online model'),
      loss: z
        .enum(LOSS_NAMES)
        .optional()
        .describe('The [loss](models.md#losses). Default: `logistic`; `squared` for ratings; `softmax` with classes'),
      tweediePower: z
        .number()
        .min(1.01)
        .max(1.99)
        .optional()
        .describe('For [tweedie loss](losses.md), the power of the mean that the variance grows with. Default: 1.5'),
      quantile: z
        .number()
        .min(0.001)
        .max(0.999)
        .optional()
        .describe('For [quantile loss](losses.md), the share of labels that a prediction should cover. Default: 0.5'),
      classes: listOf()
        .refine((list) => list.length >= 2 && list.length <= MAX_CLASSES, `expected from 2 to ${MAX_CLASSES} classes`)
        .refine((list) => new Set(list.map(labelIdentity)).size === list.length, 'a class is listed twice')
        .optional()
        .describe('The class labels, for softmax loss. Default: found in the data'),
      rank: z
        .int()
        .min(1)
        .max(256)
        .optional()
        .describe(`The length of each vector of factors. Default: ${defaultsOf('rank')}`),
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
        .describe('The most [feature names](metrics.md#feature-names) to keep for keys; 0 keeps none'),
      optimizer: z
        .strictObject({
          type: z
            .enum(optimizerTypes)
            .optional()
            .describe(
              `The [optimiser](learning.md#optimisers). Default: a stored model’s own; else \`${optimizerTypes[0]}\` where it applies; else \`${plainOptimizer}\``,
            ),
          learningRate: z
            .number()
            .min(1e-9)
            .max(1000)
            .optional()
            .describe('The learning rate, α. Default: from the width of a row'),
          beta: z
            .number()
            .min(1e-9)
            .max(1e9)
            .default(DEFAULT_BETA)
            .describe('The smoothing term β, which shortens a key’s first steps'),
          l1: z.number().min(0).max(1e9).default(0).describe('The L1 penalty'),
          l2: z.number().min(0).max(1e9).default(0).describe('The L2 penalty'),
          halfLife: z
            .number()
            .min(1)
            .optional()
            .describe('A key’s sum of squared gradients halves over this many of its examples. Default: off'),
          factors: factors
            .optional()
            .describe('How [factors](models.md#factors) learn; n is the mean squared length of a row'),
        })
        .prefault({})
        .describe('How an online model’s weights are updated'),
    })
    .transform((settings) => ({
      ...settings,
      type: settings.type ?? modelTypes[0],
      loss: settings.loss ?? (settings.classes && 'softmax'),
      // The digest of a solver's settings includes an optimiser's name.
      optimizer: solverTypes.includes(settings.type ?? modelTypes[0])
        ? { type: plainOptimizer, ...settings.optimizer }
        : settings.optimizer,
    }));

export interface ModelSettings extends z.output<ReturnType<typeof modelSection>> {
  /** The file of the user's own code, for the model type that takes one. */
  module?: string;
}

/** The `optimizer` section once its type has been decided. */
export type ChosenOptimizer = ModelSettings['optimizer'] & { type: string };

/** The part of a pipeline's settings that decides a model's spec. */
export interface LearningConfig {
  seed: number;
  input: InputConfig;
  model: ModelSettings;
  evaluation?: { baseline?: string };
}
