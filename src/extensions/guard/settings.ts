import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { duration } from '../../base/settings/values.js';
import { isSolverType } from '../../learning/model-type.js';
import { historySettings } from '../../parameter-server/checkpoints/history-settings.js';
import { traitsOf } from '../../records/loss-table.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { canHold } from './can-hold.js';

const factor = (what: string): z.ZodOptional<z.ZodNumber> =>
  z.number().gt(1).optional().describe(`The greatest factor, either way, between ${what}. Default: off`);

export const guard = z
  .strictObject({
    maxLoss: z
      .number()
      .positive()
      .optional()
      .describe('The highest mean loss: log loss, hinge loss, squared error, deviance or pinball loss. Default: off'),
    maxLossRise: z
      .number()
      .positive()
      .optional()
      .describe('The share by which the mean loss may exceed its usual level, such as 0.2. Default: off'),
    maxCalibration: factor('the predicted and the observed rate'),
    maxRateChange: factor('the mean label and its usual level'),
    windowExamples: z
      .int()
      .min(1000)
      .max(1e9)
      .default(10_000)
      .describe('How many of the latest examples the bounds are checked on'),
    snapshotEvery: duration().prefault('1m').describe('How often a snapshot is taken, to serve during a hold'),
    acceptAfter: duration(1e12)
      .prefault('12h')
      .describe('After a hold this long, a change in the data is taken as real'),
    dir: z
      .string()
      .min(1)
      .optional()
      .describe(
        'The folder for the snapshot and the hold. Each trainer needs its own. Default: `guard` in `state.dir`',
      ),
    driftThreshold: z
      .number()
      .min(5)
      .max(1000)
      .default(15)
      .describe('The threshold of the drift detector; higher is less sensitive'),
  })
  .describe('The [guard](guard.md). `{}` only watches for drift, and any of the four bounds also lets it hold serving');

export type GuardConfig = z.output<typeof guard>;

declare module '../../training/settings/pipeline.js' {
  interface PipelineConfig {
    guard?: GuardConfig;
  }
}

function rules({ guard, model }: PipelineConfig): Rule[] {
  return [
    [guard && isSolverType(model.type), `guard: is for models that learn online, and ${model.type} is a solver`],
    [
      guard?.maxCalibration && traitsOf(model.loss ?? 'logistic').predicts !== 'mean',
      'guard.maxCalibration: needs a loss that predicts a mean: logistic, squared, poisson or tweedie',
    ],
    [guard?.maxRateChange && model.loss === 'softmax', 'guard.maxRateChange: classes have no mean; drop it'],
  ];
}

export const settings: ComponentSettings = {
  sections: () => ({ guard: guard.optional() }),
  paths: /^guard\.dir$/,
  serviceOnly: ['guard'],
  rules,
  // Shard processes outlive their trainer, so the trainer's hold must be stored too.
  needsState: (config) => canHold(config.guard) && !config.guard?.dir && !sourceTraits(config).hasEnd,
  complete(config) {
    // The remedy for corrupt data is a rollback, which needs old checkpoints.
    if (config.guard) config.state.history ??= historySettings.parse({});
  },
};
