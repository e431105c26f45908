import * as z from 'zod';
import {
  address,
  crosses,
  duration,
  KB,
  listOf,
  MB,
  paths,
  secret,
  size,
  tls,
  topic,
  word,
} from '../../base/settings/values.js';
import { challengerSections } from '../../extensions/challengers/settings.js';
import { guard, history } from '../../extensions/guard/settings.js';
import { outcomesSection } from '../../extensions/label-join/settings.js';
import { kafka } from '../../kafka/settings.js';
import { model } from '../../learning/settings.js';
import { ratings } from '../../models/nomad/settings.js';
import { registry } from '../../records/schemas/registry-settings.js';
import { servingSections } from '../../serving/settings.js';
import { peers } from './peers.js';
import { solverSections, wireFilters } from './solvers.js';
import { training } from './training.js';

const FORMATS = ['auto', 'csv', 'criteo', 'libsvm', 'libffm', 'vw', 'json', 'ratings', 'avro', 'protobuf'] as const;

export const simulation = z.strictObject({
  rate: z.number().positive().optional().describe('Examples a second. Default: unlimited'),
  examples: z.int().positive().optional().describe('It ends after this many. Default: endless'),
  fields: z.int().min(2).max(200).default(12).describe('Categorical fields in an example'),
  cardinality: z.int().min(2).max(1e9).default(1_000_000).describe('Values of the last field; the first has 8'),
  interactions: z.number().min(0).max(10).default(0.5).describe('The strength of the effects of pairs'),
  driftEvery: z
    .int()
    .positive()
    .optional()
    .describe('A third of the fields get new effects after every this many examples. Default: off'),
  uniqueIds: z.boolean().default(false).describe('Makes the last field new in every example'),
  seed: z
    .int()
    .min(0)
    .max(0xffffffff)
    .optional()
    .describe('Seeds the effects and the examples. Default: the pipeline’s'),
});

const source = z
  .strictObject(
    {
      kafka: kafka.optional().describe('Follows [Kafka](kafka.md) as a member of a consumer group'),
      files: paths.optional().describe('Paths or globs, in natural order; `-` is standard input'),
      simulate: z
        .preprocess((value) => (value === null ? {} : value), simulation)
        .optional()
        .describe(
          'Makes ad impressions with the label `click` and the fields `f1`, `f2` and so on, whose values follow ' +
            'Zipf’s law. Each value has an effect on the logit, and so have the pairs `f1` × `f2` up to `f7` × `f8`',
        ),
    },
    { error: (issue) => (issue.input === undefined ? 'is required: give kafka, files or simulate' : undefined) },
  )
  .refine((value) => Object.keys(value).length === 1, 'expected exactly one of kafka, files and simulate');

const input = z.strictObject({
  format: z.enum(FORMATS).default('auto').describe('The [format](formats.md#formats) of the records'),
  label: word.optional().describe('The [label](formats.md#labels-weights-and-ids) column. Default: found by its name'),
  positive: listOf().optional().describe('Label values that are positive. Default: 1, +1, true, yes'),
  negative: listOf().optional().describe('Label values that are negative. Default: all others'),
  weight: word.optional().describe('The column of example weights'),
  id: word.optional().describe('A column that is not learned, and travels with the prediction'),
  ignore: listOf().default([]).describe('Columns that give no features'),
  categorical: listOf()
    .default([])
    .describe('[Columns](formats.md#columns) that give a feature for each value. Default: inferred'),
  numeric: listOf().default([]).describe('Columns of numbers. Default: inferred'),
  text: listOf().default([]).describe('Columns to split into words. Default: inferred'),
  time: listOf().default([]).describe('Columns that give an hour and a weekday. Default: inferred'),
  crosses: crosses.default([]).describe('[Crosses](formats.md#crosses): lists of two or three columns or namespaces'),
  columns: listOf()
    .optional()
    .describe('Column names of delimited text without a header, as on Kafka. Default: the header’s'),
  header: z.boolean().optional().describe('Whether delimited files have a header. Default: detected'),
  delimiter: z
    .enum([',', ';', '\t', 'tab', '|', '::'])
    .optional()
    .describe('Between the cells of [delimited text](formats.md#delimited-text). Default: detected'),
  decimal: z.enum(['.', ',']).optional().describe('The decimal mark of delimited text. Default: detected'),
  dayFirst: z.boolean().optional().describe('Whether 01/02/2024 is in February. Default: detected'),
  missing: z
    .array(word)
    .max(100)
    .optional()
    .describe('Texts that mean "no value". Default: `NA`, `null`, `?` and the like'),
  schema: z
    .string()
    .optional()
    .describe('An [Avro or Protobuf](formats.md#avro-and-protobuf) schema file: `.avsc` or `.proto`'),
  message: z.string().optional().describe('The Protobuf message in that file. Default: the first'),
  registry: registry.optional().describe('A [schema registry](schema-registry.md), for Confluent’s wire format'),
  module: z
    .string()
    .optional()
    .describe('A [JavaScript module](formats.md#your-own-module) that exports `decode`, `filter` or both'),
  deadLetters: z
    .strictObject({
      file: z.string().optional().describe('Gets a line of JSON for each'),
      topic: topic.optional().describe('A [topic](kafka.md#dead-letters) on the source’s cluster'),
      maxBytes: size(KB, 2 ** 50)
        .prefault('1GB')
        .describe('The size at which the file moves to `FILE.1`'),
    })
    .refine((value) => !value.file !== !value.topic, 'expected exactly one of file and topic')
    .optional()
    .describe('Keeps [bad records](formats.md#bad-records) in a file or a topic. Default: off'),
  maxRejectedShare: z
    .number()
    .min(0)
    .max(1)
    .optional()
    .describe(
      'The share of bad records that fails a finite run. Above 0.9, also the share that [stops learning](health.md#a-broken-feed) from a topic. Default: 0.1; 0.5 under 100 records',
    ),
  limits: z
    .strictObject({
      recordBytes: size(64, 64 * MB)
        .prefault('8MB')
        .describe('One record'),
      features: z.int().min(1).max(1_000_000).default(250_000).describe('Features in a row, after crosses'),
      depth: z.int().min(1).max(256).default(32).describe('Levels of nesting in a record'),
      batchBytes: size(KB, 1024 * MB)
        .prefault('128MB')
        .describe('A Kafka batch or an Avro block, unpacked'),
    })
    .prefault({})
    .describe('Input past one of these is a bad record'),
});

/** The settings that say how bytes become records, which outcomes have too. */
export const readingSettings = input.pick({
  format: true,
  columns: true,
  header: true,
  delimiter: true,
  schema: true,
  message: true,
  registry: true,
  module: true,
});

const evaluation = z.strictObject({
  windowExamples: z.int().min(1).max(1e12).default(100_000).describe('The window of the rolling figures'),
  by: word
    .optional()
    .describe('A column whose values each get a [loss and a calibration](metrics.md#by-the-value-of-a-column)'),
  maxValues: z.int().min(1).max(200).default(20).describe('The commonest values of it that are told apart'),
  time: word.optional().describe('The column of [event times](metrics.md#data). Default: Kafka’s timestamp'),
  heldOut: z
    .strictObject({
      files: paths
        .refine((list) => !list.includes('-'), 'standard input cannot be read at an interval')
        .describe('Paths or globs'),
      every: duration().prefault('5m').describe('That interval'),
    })
    .optional()
    .describe('Labelled files that are [scored at an interval](metrics.md#on-held-out-files), and never learned'),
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
      token: secret.optional().describe('What shard processes ask of their callers'),
      filters: wireFilters,
      timeout: duration()
        .optional()
        .describe('How long a missing shard is waited for. Default: `10m`; `30s` for finite input'),
    })
    .refine((value) => !(value.count && value.addresses), 'give count or addresses, not both'),
);

/**
 * `npm run generate` makes the reference in docs/pipeline.md from the descriptions, which are Markdown. One that ends
 * with ". Default: …" states a default that is filled in later, from the data or from other settings.
 */
export const pipelineSchema = z.strictObject({
  name: word
    .pipe(z.string().max(200))
    .default('default')
    .describe('Labels the metrics, names the consumer group, and must match the state. Default: `default`'),
  seed: z
    .int()
    .min(0)
    .max(0xffffffff)
    .default(1)
    .describe('Seeds the simulator, starting factors, and every sample and shuffle'),
  source: source.describe('Where the examples come from: exactly one of `kafka`, `files` and `simulate`'),
  input: input
    .prefault({})
    .describe(
      'How records become features; see [formats](formats.md). A column is given by name, or by position ' +
        'from 1, and lists of columns take `*` as a wildcard',
    ),
  outcomes: outcomesSection(readingSettings),
  model: model.prefault({}).describe('What is learned; see [models](models.md) and [learning](learning.md)'),
  training: training
    .prefault({})
    .describe('How workers learn. [Synchronisation](synchronisation.md) explains `consistency` to `validation`'),
  shards: shards
    .prefault({})
    .describe('`shards` says where the weights are: a number, a list of addresses, or a mapping'),
  peers: peers
    .optional()
    .describe(
      'The processes of one solver’s job. Give each the same file and its own `peers.index`. Those of ' +
        'DARLIN meet at the shards, and listen nowhere. The others pass messages straight to each other over ' +
        'gRPC. They compare their settings as they join, and refuse to start if these differ',
    ),
  ratings: ratings
    .optional()
    .describe(
      'For `model.type: nomad`; see [ratings](nomad.md). `input.label` is the rating. Rates and penalties ' +
        'are for ratings scaled to a deviation of 1',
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
      history: history.optional(),
    })
    .prefault({})
    .describe('`state` sets the [checkpoints](operations.md#state-and-checkpoints)'),
  memory: z
    .strictObject({
      admitAfter: z.int().min(1).max(255).default(1).describe('Examples that must hold a key before it gets a weight'),
      sketchBytes: size(KB, 1024 * MB)
        .prefault('16MB')
        .describe('Each shard’s count-min sketch, which counts them'),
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
  evaluation: evaluation.prefault({}).describe('What is measured; see [metrics](metrics.md)'),
  guard: guard.optional(),
  http: z
    .strictObject({ listen: address.optional().describe('`HOST:PORT`. Default: `127.0.0.1:9464`; off for `train`') })
    .prefault({})
    .describe('`http` is for the [status page and metrics](metrics.md), and for predictions'),
  ...challengerSections,
  ...solverSections,
  ...servingSections,
});

export type PipelineConfig = z.output<typeof pipelineSchema>;
export type InputConfig = PipelineConfig['input'];
export type Limits = InputConfig['limits'];
export type SimulationConfig = z.output<typeof simulation>;
export type Format = Exclude<InputConfig['format'], 'auto'>;
