import * as z from 'zod';
import { address, duration, KB, listOf, MB, paths, secret, size, tls, word } from '../../base/settings/values.js';
import { historySettings } from '../../parameter-server/checkpoints/history-settings.js';
import { inputSettings } from '../../records/settings.js';
import { servingSections } from '../../serving/settings.js';
import { peers } from './peers.js';
import { solverSections, wireFilters } from './solvers.js';
import { tests } from './tests.js';
import { training } from './training.js';

const MAX_SEGMENT_COLUMNS = 10;

const evaluation = z.strictObject({
  windowExamples: z
    .int()
    .min(1)
    .max(1e12)
    .default(100_000)
    .describe('The number of latest examples that the rolling figures cover'),
  baseline: word
    .optional()
    .describe('The column with the scores of the [model to beat](evaluation.md#the-baseline). It is never a feature'),
  top: z
    .preprocess((value) => (typeof value === 'number' ? [value] : value), z.array(z.number().gt(0).max(1)).max(10))
    .transform((shares) => [...new Set(shares)])
    .default([])
    .describe('Shares of the highest scores that each get a [precision and a recall](evaluation.md#rare-labels)'),
  by: listOf()
    .refine((columns) => columns.length <= MAX_SEGMENT_COLUMNS, `expected at most ${MAX_SEGMENT_COLUMNS} columns`)
    .transform((columns) => [...new Set(columns)])
    .default([])
    .describe('Columns whose values each get [their own figures](evaluation.md#segments)'),
  maxValues: z
    .int()
    .min(1)
    .max(200)
    .default(20)
    .describe('How many of the most common values of each column in `evaluation.by` get their own figures'),
  time: word.optional().describe('The column of [event times](metrics.md#data). Default: Kafka’s timestamp'),
  heldOut: z
    .strictObject({
      files: paths
        .refine((list) => !list.includes('-'), 'standard input cannot be read at an interval')
        .describe('Paths or globs'),
      every: duration().prefault('5m').describe('How often the held-out files are scored'),
    })
    .optional()
    .describe('Labelled files that are [scored at an interval](evaluation.md#held-out-files), and never learned'),
});

const shards = z.preprocess(
  (value) => {
    if (typeof value === 'number') return { count: value };
    return typeof value === 'string' || Array.isArray(value) ? { addresses: value } : value;
  },
  z
    .strictObject({
      count: z
        .int()
        .min(1)
        .max(64)
        .optional()
        .describe('Shards embedded in the trainer. Default: 1, or what the state has'),
      addresses: listOf(address)
        .refine((list) => list.length >= 1 && list.length <= 1024, 'expected from 1 to 1024 addresses')
        .optional()
        .describe('Shard processes, in the order of their indices'),
      tls: tls.describe('[TLS](operations.md#securing-grpc) to shard processes. Default: off'),
      token: secret.optional().describe('The token that shard processes require from their callers'),
      filters: wireFilters,
      timeout: duration()
        .optional()
        .describe('How long to wait for a missing shard. Default: `10m`; `30s` for finite input'),
    })
    .refine((value) => !(value.count && value.addresses), 'give count or addresses, not both'),
);

/**
 * `npm run generate` makes the reference in docs/pipeline.md from the descriptions, which are Markdown. One that ends
 * with ". Default: …" states a default that is filled in later, from the data or from other settings.
 */
export const coreSections = {
  name: word
    .pipe(z.string().max(200))
    .default('default')
    .describe('Labels the metrics, names the consumer group, and must match the state. Default: `default`'),
  seed: z
    .int()
    .min(0)
    .max(0xffffffff)
    .default(1)
    .describe('Seeds synthetic records, starting factors, and every sample and shuffle'),
  input: inputSettings
    .prefault({})
    .describe(
      'How records become features; see [formats](formats.md). A column is given by name, or by position ' +
        'from 1, and lists of columns take `*` as a wildcard',
    ),
  training: training
    .prefault({})
    .describe('How workers learn. [Synchronisation](synchronisation.md) explains `consistency` to `validation`'),
  shards: shards
    .prefault({})
    .describe('`shards` says where the weights are: a number, a list of addresses, or a mapping'),
  peers: peers
    .optional()
    .describe(
      'The processes of one solver’s job. Give each the same file and its own `peers.index`. They either meet at ' +
        'the shards or send messages straight to each other over gRPC, depending on the solver. They compare ' +
        'their settings as they join, and refuse to start if these differ',
    ),
  state: z
    .strictObject({
      dir: z
        .string()
        .min(1)
        .optional()
        .describe(
          'Checkpoints of embedded shards; a shard process has its own `--state`. Default: on a topic, a folder in `freshet-state` beside the pipeline file; otherwise off',
        ),
      every: duration().prefault('30s').describe('How often a shard that has changed saves'),
      keep: z.int().min(2).max(1000).default(3).describe('Checkpoints kept, besides the newest aligned one'),
      alignEvery: duration().prefault('1h').describe('The interval of aligned checkpoints'),
      history: historySettings.optional(),
    })
    .prefault({})
    .describe('`state` sets the [checkpoints](operations.md#state-and-checkpoints)'),
  memory: z
    .strictObject({
      admitAfter: z.int().min(1).max(255).default(1).describe('Examples that must hold a key before it gets a weight'),
      sketchBytes: size(KB, 1024 * MB)
        .prefault('16MB')
        .describe('The size of each shard’s count-min sketch, which counts keys for `admitAfter`'),
      expireAfter: duration(1e12)
        .optional()
        .describe('A key that no example has held for this long, while examples flowed, is dropped. Default: off'),
      max: size(MB, 2 ** 50)
        .optional()
        .describe(
          'The cap on each shard’s table, or on [a solver’s data](darlin.md#memory). Default: a share of the machine’s or the container’s memory',
        ),
    })
    .prefault({})
    .describe('`memory` [bounds the model](operations.md#bounded-memory)'),
  evaluation: evaluation.prefault({}).describe('What is measured; see [evaluation](evaluation.md)'),
  tests,
  ...solverSections,
  ...servingSections,
};
