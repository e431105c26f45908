import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { duration, KB, paths, size, topic, word } from '../../base/settings/values.js';
import { kafkaConnection } from '../../kafka/settings.js';
import { isBinary } from '../../learning/losses.js';
import { isSolverType } from '../../learning/model-type.js';
import type { InputConfig } from '../../records/settings.js';
import { readingSettings } from '../../records/settings.js';
import { sourceTraits } from '../../training/connector.js';
import { kafkaRightsOf } from '../../training/open-source.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

const HOUR = 3_600_000;
const LONGEST_WINDOW = 366 * 24 * HOUR;

const source = z
  .strictObject(
    {
      kafka: z
        .strictObject({
          ...kafkaConnection,
          brokers: kafkaConnection.brokers
            .optional()
            .describe('Where it is on another cluster. Default: the examples’, with their `tls` and `sasl`'),
          topic: topic.describe('The topic of the outcomes'),
          from: z.enum(['earliest', 'latest']).default('earliest').describe('Where a new join starts to read it'),
        })
        .optional()
        .describe('For examples on a topic'),
      files: paths
        .refine((list) => !list.includes('-'), 'standard input is for the examples')
        .optional()
        .describe('For examples in files: paths or globs'),
    },
    { error: (issue) => (issue.input === undefined ? 'is required: give kafka or files' : undefined) },
  )
  .refine((value) => Object.keys(value).length === 1, 'expected exactly one of kafka and files');

const outcomes = z
  .strictObject({
    source: source.describe('Where the outcomes come from: `kafka` or `files`'),
    key: word.describe(
      'The column that an example and its outcomes share; `_key` is the key of a Kafka record, and `tag` the tag of VW text',
    ),
    time: word
      .optional()
      .describe('The column of event times, as epoch numbers or ISO 8601. Default: Kafka’s timestamp'),
    timeUnit: z
      .enum(['s', 'ms', 'us', 'ns'])
      .optional()
      .describe('The unit of times that are numbers, on both sides. Default: told by their size'),
    wait: duration(LONGEST_WINDOW).describe('How long after an example its outcome may happen'),
    early: duration(LONGEST_WINDOW).optional().describe('How long before it. Default: as `wait`'),
    grace: duration(LONGEST_WINDOW)
      .optional()
      .describe('How far outcomes may be out of order; examples wait this much longer. Default: none'),
    idle: duration().prefault('5s').describe('How long a partition stays read to its end before it is passed over'),
    keep: duration(LONGEST_WINDOW)
      .prefault('1h')
      .describe('How long outcomes are kept past their use, for examples that come late'),
    maxFuture: duration(LONGEST_WINDOW)
      .prefault('1d')
      .describe('On topics, a record from further in the future is rejected'),
    input: readingSettings
      .extend({
        key: word.optional().describe('Where the outcomes name their key otherwise. Default: `outcomes.key`'),
        time: word.optional().describe('Where they name their time otherwise. Default: `outcomes.time`'),
      })
      .prefault({})
      .describe('How outcomes are read; their format is detected in files, and JSON on a topic'),
    maxOutcomeBytes: size(KB, 2 ** 35)
      .prefault('512MB')
      .describe('The memory for outcomes, at 64 bytes each'),
    maxWaitingBytes: size(KB, 2 ** 50)
      .prefault('256MB')
      .describe('The memory for waiting examples; more go to disk'),
    maxSpillBytes: size(0, 2 ** 50)
      .prefault('16GB')
      .describe('The disk for waiting examples; more stay in the topic, as all do with 0'),
    spillDir: z
      .string()
      .min(1)
      .optional()
      .describe('The folder on that disk. Default: `state.dir`, or the temporary folder'),
  })
  .optional()
  .describe('For labels that arrive apart from their examples; [outcomes](outcomes.md) explains the rules');

export type OutcomesConfig = NonNullable<z.output<typeof outcomes>>;

declare module '../../training/settings/pipeline.js' {
  interface PipelineConfig {
    outcomes?: OutcomesConfig;
  }
}

/** The times that decide a label, in milliseconds. */
export interface JoinWindow {
  wait: number;
  early: number;
  grace: number;
  /** How far before the earliest example to come an outcome must lie, to be of no more use. */
  reach: number;
}

export function windowOf({
  wait,
  early = wait,
  grace = 0,
}: Pick<OutcomesConfig, 'wait' | 'early' | 'grace'>): JoinWindow {
  return { wait, early, grace, reach: Math.max(wait, early) + grace + 1 };
}

/** How the outcomes are read: by their own settings, within the limits of the examples. */
export function outcomeInput({ limits, dayFirst, missing }: InputConfig, { input, key }: OutcomesConfig): InputConfig {
  const columnKinds = { ignore: [], categorical: [], numeric: [], text: [], time: [], crosses: [] };
  // A header is recognised by the name of the label, and the key is the one name that outcomes must have.
  return { ...input, ...columnKinds, limits, dayFirst, missing, label: input.key ?? key };
}

function rules(config: PipelineConfig): Rule[] {
  const { outcomes, source, model, training } = config;
  if (!outcomes) return [];
  const { kafka, files } = outcomes.source;
  const { format, columns, schema, registry } = outcomes.input;
  const writtenTopics = kafkaRightsOf(config).flatMap(({ operation, name }) => (operation === 'Write' ? name : []));
  const isOwn = (name: string | undefined): boolean => kafka !== undefined && !kafka.brokers && name === kafka.topic;
  return [
    [
      kafka ? !source.kafka : !sourceTraits(config).paths,
      'outcomes.source: a topic joins a topic, and files join files. Make both one kind, or --set outcomes=null for labelled data',
    ],
    [files && !outcomes.time, 'outcomes.time: is required for files, which have no timestamps'],
    [(source.kafka?.topic.length ?? 1) > 1, 'source.kafka.topic: outcomes are joined to one topic'],
    [
      kafka &&
        source.kafka?.topic.includes(kafka.topic) &&
        String(kafka.brokers ?? source.kafka.brokers) === String(source.kafka.brokers),
      'outcomes.source.kafka.topic: must not be the topic of the examples',
    ],
    [
      [...writtenTopics, config.serving.kafka?.to].some(isOwn),
      'outcomes.source.kafka.topic: must not be a topic that this pipeline writes',
    ],
    [isSolverType(model.type), `outcomes: ${model.type} takes labelled data; use an online model, or join upstream`],
    [
      model.loss && !isBinary(model.loss),
      `model.loss: a join gives the labels yes and no, and reads no amount or class from an outcome, so ${model.loss} does not fit; drop it, or join upstream`,
    ],
    [training.partition !== 'stream', 'training.partition: a join needs the rows in their order; drop it'],
    [
      kafka && ['criteo', 'ratings'].includes(format),
      `outcomes.input.format: ${format} has no key and time; use csv with outcomes.input.columns`,
    ],
    [
      kafka && format === 'csv' && !columns,
      'outcomes.input.columns: is required for csv on a topic, which has no header',
    ],
    [
      (format === 'protobuf' || (format === 'avro' && kafka)) && !schema && !registry,
      `outcomes.input.format: ${format} needs outcomes.input.schema or outcomes.input.registry`,
    ],
  ];
}

export const settings: ComponentSettings = {
  sections: () => ({ outcomes }),
  paths: /^outcomes\.(spillDir|input\.(schema|module)|source\.files(\.\d+)?)$/,
  rules,
  complete({ outcomes }) {
    if (!outcomes?.input.registry) return;
    outcomes.input.registry.setting = 'outcomes.input.registry';
    outcomes.input.registry.topics = outcomes.source.kafka ? [outcomes.source.kafka.topic] : [];
  },
};
