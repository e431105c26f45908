import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { duration } from '../../base/settings/values.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { isSolverType } from '../../training/settings/solvers.js';

const kept = (usual: number, what: string): z.ZodDefault<z.ZodInt> =>
  z.int().min(0).max(1000).default(usual).describe(what);

export const history = z
  .strictObject({
    latest: kept(3, 'The latest aligned checkpoints'),
    hourly: kept(24, 'The first of each of this many hours'),
    daily: kept(7, 'The first of each of this many days, in UTC'),
  })
  .describe('The checkpoints that are kept for a [rollback](guard.md#rolling-back). Default: off; on with `guard`');

const factor = (what: string): z.ZodOptional<z.ZodNumber> =>
  z.number().gt(1).optional().describe(`The greatest factor, either way, between ${what}. Default: off`);

export const guard = z
  .strictObject({
    maxLoss: z
      .number()
      .positive()
      .optional()
      .describe('The highest mean loss: log loss, hinge loss or squared error. Default: off'),
    maxLossRise: z
      .number()
      .positive()
      .optional()
      .describe('The share by which it may exceed its usual level, such as 0.2. Default: off'),
    maxCalibration: factor('the predicted and the observed rate'),
    maxRateChange: factor('the mean label and its usual level'),
    windowExamples: z.int().min(1000).max(1e9).default(10_000).describe('The latest examples, which are judged'),
    snapshotEvery: duration().prefault('1m').describe('How often a snapshot is taken to hold on'),
    acceptAfter: duration(1e12).prefault('12h').describe('After so long a hold, a change in the data is taken as real'),
    dir: z
      .string()
      .min(1)
      .optional()
      .describe('Keeps the snapshot and the hold; one for each trainer. Default: `guard` in `state.dir`'),
    driftThreshold: z.number().min(5).max(1000).default(15).describe('The detector’s; a higher one is less sensitive'),
  })
  .describe('The [guard](guard.md). `{}` only watches for drift, and any of the four bounds also lets it hold serving');

export type GuardConfig = z.output<typeof guard>;
export type HistoryConfig = z.output<typeof history>;

export const canHold = (settings: GuardConfig | undefined): boolean =>
  (settings?.maxLoss ?? settings?.maxLossRise ?? settings?.maxCalibration ?? settings?.maxRateChange) !== undefined;

export function historyOf(config: PipelineConfig): HistoryConfig | undefined {
  return config.state.history ?? (config.guard && history.parse({}));
}

export function guardRules({ guard, model, state, shards }: PipelineConfig): Rule[] {
  return [
    [guard && isSolverType(model.type), `guard: is for models that learn online, and ${model.type} is a solver`],
    [state.history && isSolverType(model.type), 'state.history: is for models that learn online'],
    [state.history && !state.dir && !shards.addresses, 'state.history: needs state.dir, or shard processes with state'],
    [
      guard?.maxCalibration && !['logistic', 'squared'].includes(model.loss ?? 'logistic'),
      'guard.maxCalibration: needs the logistic or the squared loss',
    ],
    [guard?.maxRateChange && model.loss === 'softmax', 'guard.maxRateChange: classes have no mean; drop it'],
  ];
}
