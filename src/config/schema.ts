import * as z from 'zod';
import { challengerSections } from './challengers.js';
import { model } from './model.js';
import { outcomesSection } from './outcomes.js';
import { peers } from './peers.js';
import { ratings } from './ratings.js';
import { servingSections } from './serving.js';
import { solverSections, wireFilters } from './solvers.js';
import { training } from './training.js';
import {
  address,
  crosses,
  duration,
  kafkaConnection,
  listOf,
  paths,
  secret,
  size,
  tls,
  topic,
  word,
} from './values.js';

const KB = 1024;
const MB = 1024 * KB;

export const FORMATS = [
  'auto',
  'csv',
  'criteo',
  'libsvm',
  'libffm',
  'vw',
  'json',
  'ratings',
  'avro',
  'protobuf',
] as const;

const kafka = z.strictObject({
  ...kafkaConnection,
  topic: listOf(topic)
    .refine((list) => list.length > 0, 'expected at least one topic')
    .describe('One topic, or a list'),
  group: word.optional().describe('The consumer group; freshet-NAME by default'),
  from: z.enum(['earliest', 'latest']).default('earliest').describe('Where a partition without a position starts'),
  onGap: z.enum(['fail', 'skip']).default('fail').describe('What to do when retention has removed unread records'),
  groupTimeout: duration().prefault('15s').describe('The silence after which the group drops a trainer'),
  timeout: duration().prefault('10m').describe('How long a broker outage is waited out'),
});

export const simulation = z.strictObject({
  rate: z.number().positive().optional().describe('Examples a second; as fast as possible by default'),
  examples: z.int().positive().optional().describe('Ends after this many; endless by default'),
  fields: z.int().min(2).max(200).default(12).describe('Categorical fields in an example'),
  cardinality: z.int().min(2).max(1e9).default(1_000_000).describe('Distinct values of the widest field'),
  interactions: z.number().min(0).max(10).default(0.5).describe('Strength of the effects of pairs of fields'),
  driftEvery: z.int().positive().optional().describe('A third of the effects change after every this many examples'),
  uniqueIds: z.boolean().default(false).describe('Makes the last field new in every example'),
  seed: z.int().min(0).max(0xffffffff).optional().describe('The pipeline’s seed by default'),
});

const source = z
  .strictObject(
    {
      kafka: kafka.optional(),
      files: paths.optional().describe('Paths or globs; "-" is standard input'),
      simulate: z.preprocess((value) => (value === null ? {} : value), simulation).optional(),
    },
    { error: (issue) => (issue.input === undefined ? 'is required: give kafka, files or simulate' : undefined) },
  )
  .refine((value) => Object.keys(value).length === 1, 'expected exactly one of kafka, files and simulate');

const input = z.strictObject({
  format: z.enum(FORMATS).default('auto'),
  label: word.optional().describe('The label column, by name or by position from 1'),
  positive: listOf().optional().describe('Label values that are positive'),
  negative: listOf().optional().describe('Label values that are negative; all that are not positive by default'),
  weight: word.optional().describe('The column of example weights'),
  id: word.optional().describe('A column that travels with the prediction'),
  ignore: listOf().default([]),
  categorical: listOf().default([]),
  numeric: listOf().default([]),
  text: listOf().default([]).describe('Columns to split into words'),
  time: listOf().default([]).describe('Columns that give an hour and a weekday'),
  crosses: crosses.default([]),
  columns: listOf().optional().describe('Column names of delimited text without a header, as on Kafka'),
  header: z.boolean().optional().describe('Whether delimited files have a header; detected by default'),
  delimiter: z.enum([',', ';', '\t', 'tab', '|', '::']).optional(),
  decimal: z.enum(['.', ',']).optional().describe('The decimal mark of delimited text; detected by default'),
  dayFirst: z.boolean().optional().describe('Whether 01/02/2024 is in February; detected by default'),
  missing: z.array(word).max(100).optional().describe('Texts that mean "no value", in place of NA, null and the like'),
  schema: z.string().optional().describe('An Avro (.avsc) or Protobuf (.proto) schema file'),
  message: z.string().optional().describe('The Protobuf message in that file; the first by default'),
  registry: z
    .strictObject({
      url: z
        .url({ protocol: /^https?$/ })
        .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'give credentials as username and password'),
      username: word.optional(),
      password: secret.optional(),
      timeout: duration().prefault('1h').describe('How long a registry outage is waited out'),
    })
    .optional(),
  module: z.string().optional().describe('A JavaScript module that exports decode, filter or both'),
  deadLetters: z
    .strictObject({
      file: z.string().optional(),
      topic: topic.optional(),
      maxBytes: size(KB, 2 ** 50)
        .prefault('1GB')
        .describe('The size at which the file moves to FILE.1'),
    })
    .refine((value) => !value.file !== !value.topic, 'expected exactly one of file and topic')
    .optional(),
  maxRejectedShare: z.number().min(0).max(1).optional().describe('The share of bad records that fails a finite run'),
  limits: z
    .strictObject({
      recordBytes: size(64, 64 * MB).prefault('8MB'),
      features: z.int().min(1).max(1_000_000).default(250_000).describe('Features in a row, after crosses'),
      depth: z.int().min(1).max(256).default(32).describe('Levels of nesting in a record'),
      batchBytes: size(KB, 1024 * MB)
        .prefault('128MB')
        .describe('A Kafka record batch, decompressed'),
    })
    .prefault({}),
});

/** The settings that say how bytes become records, which outcomes have too. */
export const readingSettings = input.pick({
  ...{ format: true, columns: true, header: true, delimiter: true },
  ...{ schema: true, message: true, registry: true, module: true },
});

const evaluation = z.strictObject({
  windowExamples: z.int().min(1).max(1e12).default(100_000),
  by: word.optional().describe('A column whose values each get a loss and a calibration'),
  maxValues: z.int().min(1).max(200).default(20).describe('The commonest values of it that are told apart'),
  time: word.optional().describe('The column of event times; Kafka’s timestamp by default'),
  heldOut: z
    .strictObject({
      files: paths.refine((list) => !list.includes('-'), 'standard input cannot be read at an interval'),
      every: duration().prefault('5m'),
    })
    .optional()
    .describe('Labelled files that are scored at an interval, and never learned'),
});

const shards = z.preprocess(
  (value) => {
    if (typeof value === 'number') return { count: value };
    return typeof value === 'string' || Array.isArray(value) ? { addresses: value } : value;
  },
  z
    .strictObject({
      count: z.int().min(1).max(64).optional().describe('Shards embedded in the trainer; 1 by default'),
      addresses: listOf(address)
        .refine((list) => list.length >= 1 && list.length <= 1024, 'expected from 1 to 1024 addresses')
        .optional()
        .describe('Shard processes, in the order of their indices'),
      tls,
      token: secret.optional(),
      filters: wireFilters,
      timeout: duration().optional().describe('How long a missing shard is waited for; 10m, or 30s for finite input'),
    })
    .refine((value) => !(value.count && value.addresses), 'give count or addresses, not both'),
);

export const pipelineSchema = z.strictObject({
  name: word.pipe(z.string().max(200)).default('default'),
  seed: z.int().min(0).max(0xffffffff).default(1),
  source,
  input: input.prefault({}),
  outcomes: outcomesSection(readingSettings),
  model: model.prefault({}),
  training: training.prefault({}),
  shards: shards.prefault({}),
  peers: peers.optional(),
  ratings: ratings.optional(),
  state: z
    .strictObject({
      dir: z.string().min(1).optional().describe('Checkpoints of embedded shards; a shard process has its own --state'),
      every: duration().prefault('30s'),
      keep: z.int().min(2).max(1000).default(3).describe('Checkpoints kept, besides the newest aligned one'),
      alignEvery: duration().prefault('1h').describe('The interval of aligned checkpoints'),
    })
    .prefault({}),
  memory: z
    .strictObject({
      admitAfter: z.int().min(1).max(255).default(1).describe('Examples that must hold a key before it gets a weight'),
      sketchBytes: size(KB, 1024 * MB)
        .prefault('16MB')
        .describe('Each shard’s count-min sketch'),
      expireAfter: duration(1e12).optional().describe('A key that no example has held for this long is dropped'),
      max: size(MB, 2 ** 50)
        .optional()
        .describe('The cap on each shard’s table, or on the data that a solver holds'),
    })
    .prefault({}),
  evaluation: evaluation.prefault({}),
  http: z.strictObject({ listen: address.optional().describe('127.0.0.1:9464 for run; off for train') }).prefault({}),
  ...challengerSections,
  ...solverSections,
  ...servingSections,
});

export type PipelineConfig = z.output<typeof pipelineSchema>;
export type InputConfig = PipelineConfig['input'];
export type Limits = InputConfig['limits'];
export type KafkaConfig = z.output<typeof kafka>;
export type KafkaConnection = Pick<KafkaConfig, keyof typeof kafkaConnection>;
export type SimulationConfig = z.output<typeof simulation>;
export type Format = Exclude<InputConfig['format'], 'auto'>;
