import * as z from 'zod';
import { duration, KB, MB, paths, size } from '../../base/settings/values.js';

const validation = z.strictObject({
  files: paths
    .refine((list) => !list.includes('-'), 'standard input cannot be read after each epoch')
    .describe('Paths or globs'),
  patience: z.int().min(1).optional().describe('Stops after this many epochs without a gain. Default: off'),
  minGain: z.number().min(0).default(0).describe('The least fall in loss that counts as a gain'),
});

export const training = z.strictObject({
  workers: z.int().min(1).max(64).optional().describe('Worker threads. Default: one a core, at most 8'),
  batchSize: z
    .int()
    .min(1)
    .max(100_000)
    .default(10_000)
    .describe(
      'The most rows in a batch, which also ends at 3 MB. Above the default, that limit rises in proportion, up to 8 MB',
    ),
  linger: duration().prefault('50ms').describe('How long a batch from a live source waits to fill'),
  epochs: z.int().min(1).max(10_000).default(1).describe('Passes over files'),
  shuffle: z
    .boolean()
    .optional()
    .describe('Whether the rows of files are [shuffled](files.md#order). Default: only if they are sorted by label'),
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
    .describe('Reading pauses while this many bytes of batches are unacknowledged'),
});

export type TrainingConfig = z.output<typeof training>;
