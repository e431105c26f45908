import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { duration, listOf, MB, size } from '../../base/settings/values.js';
import type { PipelineConfig } from './pipeline.js';

/** The model types that are fitted to a whole data set, with a data flow of their own. */
export const SOLVER_TYPES = ['darlin', 'nomad', 'gbdt'] as const;
export type SolverType = (typeof SOLVER_TYPES)[number];

export const isSolverType = (type: string): type is SolverType => (SOLVER_TYPES as readonly string[]).includes(type);

/** Keys of the `model` section that several solvers have, and the types that have each. */
export const commonSolverSettings = {
  l1: z
    .number()
    .min(0)
    .max(1e9)
    .optional()
    .describe('A solver’s L1 penalty, against the summed loss or on leaves. Default: 1 for `darlin`; 0 for `gbdt`'),
  l2: z
    .number()
    .min(0)
    .max(1e9)
    .optional()
    .describe(
      'A solver’s L2 penalty, on leaves or at each update of factors. Default: 1 for `gbdt`; from the noise ' +
        'for `nomad`',
    ),
  learningRate: z
    .number()
    .min(1e-9)
    .max(1000)
    .optional()
    .describe(
      'The share of a tree’s step that is kept, or the step of a rating’s first update. Default: 0.1 for ' +
        '`gbdt`; 0.05 for `nomad`, and up to 0.2 on sparse files',
    ),
};
const TYPES_WITH: Record<keyof typeof commonSolverSettings, string[]> = {
  l1: ['darlin', 'gbdt'],
  l2: ['gbdt', 'nomad'],
  learningRate: ['gbdt', 'nomad'],
};

/** Keys of the `model` section. Their defaults are the solver's, so that a key under the wrong type can be refused. */
export const darlinSettings = {
  maxDelay: z.int().min(0).max(64).optional().describe('darlin: Blocks that a worker may run ahead. Default: 0'),
  tolerance: z
    .number()
    .min(1e-12)
    .max(1)
    .optional()
    .describe('darlin: The relative KKT violation at which it stops. Default: 1e-6'),
  maxPasses: z
    .int()
    .min(1)
    .max(1e6)
    .optional()
    .describe('darlin: The passes after which it stops anyway. Default: 1000'),
  tailThreshold: z
    .int()
    .min(0)
    .max(254, 'the sketch counts up to 255, so at most 254')
    .optional()
    .describe('darlin: Only keys in more examples than this get a weight. Default: 0'),
  blockRatio: z
    .number()
    .min(0.1)
    .max(64)
    .optional()
    .describe('darlin: Blocks for each feature that a row has in a group. Default: 2'),
  priority: listOf().optional().describe('darlin: Columns or namespaces that are swept five times before the rest'),
  activeSet: z.boolean().optional().describe('darlin: `false` turns the KKT filter off. Default: true'),
};

/** `true` turns on all three. */
export const wireFilters = z
  .union(
    [
      z.boolean().transform((isOn) => isOn && { keyCache: true, compress: true, fixedPoint: 2 }),
      z.strictObject({
        keyCache: z.boolean().default(true).describe('A list of keys that was sent before goes as its id'),
        compress: z.boolean().default(false).describe('Deflates messages, and loses nothing'),
        fixedPoint: z.int().min(0).max(3).default(0).describe('Bytes for a gradient, randomly rounded; 0 sends floats'),
      }),
    ],
    { error: 'expected true, false, or some of keyCache, compress and fixedPoint (0 to 3 bytes)' },
  )
  .optional()
  .describe('The [wire filters](darlin.md#wire-filters) to shard processes; `true` turns on all three. Default: off');

export const solverSections = {
  solver: z
    .strictObject({
      cache: z.string().min(1).optional().describe('A folder for preprocessed data. Default: `cache` in `state.dir`'),
    })
    .prefault({})
    .describe('`solver` is for [DARLIN](darlin.md)'),
  refit: z
    .strictObject({
      every: duration().prefault('10m').describe('How often the window is fitted'),
      windowExamples: z.int().min(1).max(1e9).default(1_000_000).describe('The latest examples, which make the window'),
      windowBytes: size(MB, 2 ** 40)
        .prefault('1GB')
        .describe('The bytes of their records, at most'),
      minExamples: z.int().min(1).max(1e9).default(100).describe('The fewest that are worth a fit'),
    })
    .prefault({})
    .describe('`refit` fits `darlin` or `gbdt` to a window of an endless source, again and again'),
};

export function solverRules(config: PipelineConfig): Rule[] {
  const { model, shards, training, publish, evaluation, memory } = config;
  const isSolver = isSolverType(model.type);
  const isDarlin = model.type === 'darlin';
  const online = (setting: string, isSet: unknown): Rule => [
    isSolver && isSet,
    `${setting}: is for online models, and ${model.type} is fitted to all of its data at once`,
  ];
  const misplaced = (Object.keys(darlinSettings) as (keyof typeof darlinSettings)[]).map(
    (key): Rule => [!isDarlin && model[key] !== undefined, `model.${key}: is for model.type darlin`],
  );
  return [
    ...misplaced,
    ...Object.entries(TYPES_WITH).map(
      ([key, types]): Rule => [
        !types.includes(model.type) && model[key as keyof typeof TYPES_WITH] !== undefined,
        `model.${key}: is for model.type ${types.join(' and ')}; an online model has model.optimizer.${key}`,
      ],
    ),
    [isDarlin && (model.l1 ?? 1) < 1e-9, 'model.l1: darlin needs a penalty of at least 1e-9'],
    online('model.leaves', model.leaves),
    online('publish.predictions', publish.predictions),
    online('evaluation.heldOut', evaluation.heldOut),
    ...(['consistency', 'push', 'partition'] as const).map((key) =>
      online(`training.${key}`, !['async', 'batch', 'stream'].includes(String(training[key]))),
    ),
    online('training.validation', isDarlin && training.validation),
    online('evaluation.by', evaluation.by),
    online('model.keepNegatives', model.keepNegatives),
    online('memory.expireAfter', memory.expireAfter),
    [isDarlin && training.epochs > 1, 'training.epochs: darlin goes on to its optimum; model.maxPasses bounds it'],
    [isDarlin && (model.loss ?? 'logistic') !== 'logistic', 'model.loss: darlin solves logistic regression'],
    [
      isDarlin && shards.filters && shards.filters.fixedPoint === 1,
      'shards.filters.fixedPoint: darlin needs 2 bytes to converge',
    ],
    [isDarlin && model.normalize, 'model.normalize: darlin takes values as they are'],
    [isDarlin && model.optimizer.l1 > 0, 'model.optimizer.l1: the penalty of darlin is model.l1'],
    [isDarlin && memory.admitAfter > 1, 'memory.admitAfter: darlin drops rare keys by model.tailThreshold'],
  ];
}
