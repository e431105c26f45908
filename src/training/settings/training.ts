import * as z from 'zod';
import { hasEnd, type Rule } from '../../base/settings/rules.js';
import { duration, KB, MB, paths, size } from '../../base/settings/values.js';
import type { PipelineConfig } from './pipeline.js';

const DEFAULT_MAX_AHEAD = 2;
const DEFAULT_BACKUP_WORKERS = 1;
const DEFAULT_LEASE_MS = 10_000;

const validation = z.strictObject({
  files: paths
    .refine((list) => !list.includes('-'), 'standard input cannot be read after each epoch')
    .describe('Paths or globs'),
  patience: z.int().min(1).optional().describe('Stops after this many epochs without a gain. Default: off'),
  minGain: z.number().min(0).default(0).describe('The least fall in loss that counts as a gain'),
});

export const training = z.strictObject({
  workers: z.int().min(1).max(64).optional().describe('Worker threads. Default: one a core, at most 8'),
  batchSize: z.int().min(1).max(100_000).default(10_000).describe('The most rows in a batch, which also ends at 8 MB'),
  linger: duration().prefault('50ms').describe('How long a batch from a live source waits to fill'),
  epochs: z.int().min(1).max(10_000).default(1).describe('Passes over files'),
  consistency: z
    .enum(['async', 'sync', 'bounded', 'quorum'])
    .default('async')
    .describe('How closely the workers keep in step'),
  maxAhead: z
    .int()
    .min(0)
    .max(1e6)
    .optional()
    .describe('`bounded`: the rounds that a worker may be ahead of the slowest. Default: 2'),
  backupWorkers: z
    .int()
    .min(0)
    .max(1e6)
    .optional()
    .describe('`quorum`: the slowest workers that a round closes without. Default: 1'),
  lease: duration()
    .refine((value) => value >= 100, 'expected at least 100ms')
    .optional()
    .describe('The silence after which a barrier stops waiting for a worker. Default: `10s`'),
  push: z
    .union([z.enum(['batch', 'epoch']), z.int().min(1).max(1e9)], {
      error: 'expected batch, epoch or a number of batches',
    })
    .default('batch')
    .describe('A worker pushes after each batch, each epoch, or this many batches'),
  average: z.boolean().default(false).describe('Averages the workers’ models, in place of adding their gradients'),
  localPass: z
    .boolean()
    .optional()
    .describe(
      '`false` gives plain gradients, all taken at the weights as pulled. Default: true, but for `sync` and modules',
    ),
  partition: z
    .enum(['stream', 'contiguous', 'round-robin', 'random', 'overlap'])
    .default('stream')
    .describe('How the rows of files are divided among the workers'),
  maxPartitionBytes: size(KB, 2 ** 50)
    .prefault('2GB')
    .describe('The memory for the rows of partitioned files'),
  validation: validation.optional().describe('Labelled files that are scored after each epoch'),
  slowStart: z
    .boolean()
    .default(true)
    .describe('Keeps the rows in flight [under 2%](learning.md#many-batches-in-flight) of the rows learned'),
  maxBytesInFlight: size(KB, 4096 * MB)
    .prefault('32MB')
    .describe('The source waits while this much is unacknowledged'),
});

export type TrainingConfig = z.output<typeof training>;

/** How workers keep in step, with every default filled in. */
export interface Schedule {
  consistency: TrainingConfig['consistency'];
  /** The rounds that a worker may be ahead, or the workers that a round may close without. */
  slack: number;
  leaseMs: number;
  /** Infinity for an epoch. */
  batchesPerPush: number;
  averages: boolean;
}

/** Undefined where each batch is simply pushed as soon as it is learned. */
export function scheduleOf(settings: TrainingConfig): Schedule | undefined {
  const { consistency, push, maxAhead = DEFAULT_MAX_AHEAD, backupWorkers = DEFAULT_BACKUP_WORKERS } = settings;
  const batchesPerPush = push === 'batch' ? 1 : push === 'epoch' ? Infinity : push;
  if (consistency === 'async' && batchesPerPush === 1) return undefined;
  return {
    consistency,
    batchesPerPush,
    slack: { async: 0, sync: 0, bounded: maxAhead, quorum: backupWorkers }[consistency],
    leaseMs: Math.ceil(settings.lease ?? DEFAULT_LEASE_MS),
    averages: settings.average,
  };
}

export function usesLocalPass({ training, model }: PipelineConfig): boolean {
  return training.localPass ?? (training.consistency !== 'sync' && model.type !== 'module');
}

export function trainingRules({ training, model, source, shards, publish }: PipelineConfig): Rule[] {
  const { consistency, workers, backupWorkers, partition, validation, epochs } = training;
  const isRereadable = source.files && !source.files.includes('-');
  const needs = (setting: string, mode: string): string =>
    `training.${setting}: has no effect with consistency ${consistency}; set training.consistency to ${mode}, or drop it`;
  return [
    [epochs > 1 && !isRereadable, 'training.epochs: only files can be read more than once'],
    [training.maxAhead !== undefined && consistency !== 'bounded', needs('maxAhead', 'bounded')],
    [backupWorkers !== undefined && consistency !== 'quorum', needs('backupWorkers', 'quorum')],
    [training.lease !== undefined && consistency === 'async', needs('lease', 'sync, bounded or quorum')],
    [
      // Shard processes may have other trainers, whose workers count too.
      consistency === 'quorum' &&
        !shards.addresses &&
        (backupWorkers ?? DEFAULT_BACKUP_WORKERS) >= (workers ?? Infinity),
      'training.backupWorkers: a round needs at least one worker; lower it, or raise training.workers',
    ],
    [
      training.average && consistency !== 'sync' && consistency !== 'quorum',
      'training.average: models are averaged over a round; set training.consistency to sync or quorum',
    ],
    [
      training.push === 'epoch' && !hasEnd(source),
      'training.push: an endless source has no epochs; push after a number of batches',
    ],
    [
      partition !== 'stream' && !isRereadable,
      `training.partition: ${partition} divides files, and not a stream or standard input; drop it, or read files`,
    ],
    [
      partition !== 'stream' && publish.predictions,
      'publish.predictions: needs rows in the order of their source; drop it, or training.partition',
    ],
    [
      validation && !hasEnd(source),
      'training.validation: an endless source has no epochs; evaluation.heldOut scores files at an interval',
    ],
    [
      (validation?.patience ?? 0) >= epochs && model.type !== 'gbdt',
      'training.validation.patience: could never stop the run; lower it, or raise training.epochs',
    ],
  ];
}
