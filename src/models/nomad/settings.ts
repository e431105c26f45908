import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { duration, type RawSettings, word } from '../../base/settings/values.js';
import { plainOptimizerName } from '../../learning/optimizers/optimizer-type.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { peerAddressesRule } from '../../training/settings/rules.js';
import { solverSections } from '../../training/settings/solvers.js';

export const DEFAULT_RANK = 100;
export const DEFAULT_LEARNING_RATE = 0.05;

/** The settings of model.type nomad. Rates and penalties apply to ratings scaled to a standard deviation of 1. */
const ratings = z.strictObject({
  user: word.optional().describe('The column of user ids. Default: found by its name'),
  item: word.optional().describe('The column of item ids. Default: found by its name'),
  epochs: z
    .int()
    .min(1)
    .max(10_000)
    .default(30)
    .describe('Passes over the ratings; `training.epochs` and `--epochs` set it too'),
  decay: z
    .number()
    .min(0)
    .max(1e6)
    .default(0.02)
    .describe('After t updates the step is divided by 1 + decay × t^power'),
  power: z.number().min(0).max(4).default(1.5).describe('The exponent of t in the step schedule of `ratings.decay`'),
  minLearningRate: z
    .number()
    .min(0)
    .max(1)
    .optional()
    .describe('The floor of the step. Default: 0; a tenth of the rate on a stream'),
  biasL2: z
    .number()
    .min(0)
    .max(1e6)
    .default(3)
    .describe('Shrinks each bias as if it had this many extra ratings at the mean'),
  window: z.int().min(1).max(2e8).default(1_000_000).describe('How many of a stream’s latest ratings are kept'),
  idleIds: z
    .int()
    .min(0)
    .max(1e8)
    .default(500_000)
    .describe('How many users, and how many items, are kept without a rating in the window'),
  refreshEvery: duration().prefault('5s').describe('How often the served copy of a stream’s model is refreshed'),
});

export type RatingsConfig = z.output<typeof ratings>;

export const ratingsOf = (config: PipelineConfig): RatingsConfig => config.ratings ?? ratings.parse({});

/** Moves `training.epochs` to `ratings.epochs`, because NOMAD reads its source once and makes its passes in memory. */
function withOwnEpochs(settings: RawSettings): RawSettings {
  const { model, training, ratings } = settings as Record<string, RawSettings | undefined>;
  if (model?.type !== 'nomad' || training?.epochs === undefined) return settings;
  const { epochs, ...others } = training;
  return { ...settings, training: others, ratings: { ...ratings, epochs } };
}

declare module '../../training/settings/pipeline.js' {
  interface PipelineConfig {
    ratings?: RatingsConfig;
  }
}

function rules(config: PipelineConfig): Rule[] {
  const { model, input, shards, training } = config;
  const { minLearningRate = 0 } = ratingsOf(config);
  const { optimizer, learningRate = DEFAULT_LEARNING_RATE, l2 = 0 } = model;
  return [
    peerAddressesRule(config),
    [(model.loss ?? 'squared') !== 'squared', `model.loss: nomad has squared loss, not ${model.loss}; drop it`],
    [
      optimizer.learningRate ||
        optimizer.l1 ||
        optimizer.l2 ||
        optimizer.halfLife ||
        optimizer.factors ||
        optimizer.type !== plainOptimizerName(),
      'model.optimizer: is for online models; nomad has model.learningRate and model.l2',
    ],
    [minLearningRate > learningRate, 'ratings.minLearningRate: must not be above model.learningRate'],
    [learningRate * l2 >= 1, 'model.l2: one step would wipe the factors out; lower it, or model.learningRate'],
    [input.weight, 'input.weight: nomad weights all ratings equally; drop it'],
    [input.positive, 'input.positive: nomad takes numbers as ratings; drop it'],
    [input.crosses.length > 0, 'input.crosses: nomad reads only a user, an item and a rating; drop them'],
    [shards.addresses, 'shards.addresses: nomad has no shards; its processes are named in peers'],
    [learningRate > 1, 'model.learningRate: nomad takes at most 1'],
    [training.validation, 'training.validation: nomad scores --test after each epoch; use that'],
    [
      !isDeepStrictEqual(config.refit, solverSections.refit.parse(undefined)),
      'refit: nomad learns as ratings come; see ratings.window and ratings.refreshEvery',
    ],
  ];
}

export const settings: ComponentSettings = {
  sections: () => ({
    ratings: ratings
      .optional()
      .describe(
        'For `model.type: nomad`; see [ratings](nomad.md). `input.label` is the rating. Rates and penalties ' +
          'are for ratings scaled to a deviation of 1',
      ),
  }),
  sharedModelKeys: { l2: 'from the noise', learningRate: '0.05, and up to 0.2 on sparse files,', rank: '100' },
  prepare: withOwnEpochs,
  rules,
};
