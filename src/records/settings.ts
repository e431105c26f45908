import * as z from 'zod';
import type { Rule } from '../base/settings/rules.js';
import { crosses, KB, listOf, MB, size, topic, word } from '../base/settings/values.js';
import { registry } from './schemas/registry-settings.js';

const FORMATS = ['auto', 'csv', 'criteo', 'libsvm', 'libffm', 'vw', 'json', 'ratings', 'avro', 'protobuf'] as const;

/** Names and expressions, in the order in which they were written. */
export const derivations = z.record(z.string(), word).transform((byName) => Object.entries(byName));

export const inputSettings = z.strictObject({
  format: z.enum(FORMATS).default('auto').describe('The [format](formats.md#formats) of the records'),
  label: word.optional().describe('The [label](formats.md#labels-weights-and-ids) column. Default: found by its name'),
  positive: listOf().optional().describe('Label values that are positive. Default: 1, +1, true, t, yes'),
  negative: listOf().optional().describe('Label values that are negative. Default: all others'),
  weight: word.optional().describe('The column of example weights'),
  id: word.optional().describe('A column that is not learned, and travels with the prediction'),
  only: listOf().optional().describe('The [only columns](columns.md#choosing-the-columns) to learn from. Default: all'),
  ignore: listOf().default([]).describe('Columns that give no features'),
  categorical: listOf()
    .default([])
    .describe('[Columns](formats.md#columns) that give a feature for each value. Default: inferred'),
  numeric: listOf().default([]).describe('Columns of numbers. Default: inferred'),
  text: listOf().default([]).describe('Columns to split into words. Default: inferred'),
  time: listOf().default([]).describe('Columns that give an hour and a weekday. Default: inferred'),
  crosses: crosses.default([]).describe('[Crosses](formats.md#crosses): lists of two or three columns or namespaces'),
  filter: word.optional().describe('A [condition](expressions.md#filters) that a record must meet to be learned'),
  derive: derivations
    .optional()
    .describe('[Derived columns](expressions.md#derived-columns): an expression for each name'),
  knownBefore: listOf()
    .optional()
    .describe('Inputs of a [derived label](expressions.md#derived-labels) that are known at prediction time'),
  columns: listOf()
    .optional()
    .describe('Column names of delimited text without a header, as on Kafka. Default: the header’s'),
  header: z.boolean().optional().describe('Whether delimited files have a header. Default: detected'),
  delimiter: z
    .enum([',', ';', '\t', 'tab', '|', '::'])
    .optional()
    .describe('The separator of cells in [delimited text](formats.md#delimited-text). Default: detected'),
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
  message: z.string().optional().describe('The Protobuf message in the schema file. Default: the first'),
  registry: registry.optional().describe('A [schema registry](schema-registry.md), for Confluent’s wire format'),
  module: z
    .string()
    .optional()
    .describe('A [JavaScript module](formats.md#your-own-module) that exports `decode`, `filter` or both'),
  deadLetters: z
    .strictObject({
      file: z.string().optional().describe('A file that receives one line of JSON for each bad record'),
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
        .describe('The largest size of one record'),
      features: z
        .int()
        .min(1)
        .max(1_000_000)
        .default(250_000)
        .describe('The most features in one row, including crosses'),
      depth: z.int().min(1).max(256).default(32).describe('The most levels of nesting in one record'),
      batchBytes: size(KB, 1024 * MB)
        .prefault('128MB')
        .describe('The largest size of a Kafka batch, an Avro block or a Parquet page, after decompression'),
    })
    .prefault({})
    .describe('Limits on the input. A record that exceeds a limit is rejected'),
});

/** The settings that turn bytes into records. A second source, such as that of external labels, has its own copy. */
export const readingSettings = inputSettings.pick({
  format: true,
  columns: true,
  header: true,
  delimiter: true,
  schema: true,
  message: true,
  registry: true,
  module: true,
  filter: true,
  derive: true,
});

export type InputConfig = z.output<typeof inputSettings>;
export type Limits = InputConfig['limits'];
export type Format = Exclude<InputConfig['format'], 'auto'>;

export function inputRules({ format, schema, registry, positive, negative }: InputConfig): Rule[] {
  return [
    [negative && !positive, 'input.negative: needs input.positive as well'],
    [
      (schema || registry) && !['auto', 'avro', 'protobuf'].includes(format),
      'input.format: input.schema and input.registry are for avro and protobuf',
    ],
    [format === 'protobuf' && !schema && !registry, 'input.format: protobuf needs input.schema or input.registry'],
  ];
}
