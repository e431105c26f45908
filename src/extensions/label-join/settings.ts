import * as z from 'zod';
import { quote } from '../../base/errors.js';
import type { Rule } from '../../base/settings/rules.js';
import { duration, isMapping, KB, paths, type RawSettings, size, topic, word } from '../../base/settings/values.js';
import { kafkaConnection } from '../../kafka/settings.js';
import { isBinary } from '../../learning/losses.js';
import { modelDefinitionOf } from '../../learning/model-type.js';
import { expressionRules } from '../../records/expressions/check.js';
import { foldName } from '../../records/features/column-names.js';
import { hasNumericLabels } from '../../records/loss-table.js';
import type { InputConfig } from '../../records/settings.js';
import { readingSettings } from '../../records/settings.js';
import { kafkaRightsOf } from '../../training/input/open-source.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { ambiguousKeyRule } from './derived-key.js';
import { earlyRules } from './early/rules.js';
import { sharedEncoding, sharedSourceRule } from './shared-source.js';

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
            .describe(
              'The brokers, if the outcomes are on another cluster. Default: the examples’, with their `tls` and `sasl`',
            ),
          topic: topic.describe('The topic of the outcomes'),
          from: z
            .enum(['earliest', 'latest'])
            .default('earliest')
            .describe('Where a new join starts reading the outcomes'),
        })
        .optional()
        .describe('The outcome topic, for examples on a topic'),
      files: paths
        .refine((list) => !list.includes('-'), 'standard input is for the examples')
        .optional()
        .describe('Paths or globs of the outcome files, for examples in files'),
      backfill: z
        .strictObject({
          files: paths.describe('Paths or globs of the files. Their format may differ from the topic’s'),
        })
        .optional()
        .describe('Beside `kafka`: the outcomes from before `source.backfill.until`. Default: those on the topic'),
    },
    { error: (issue) => (issue.input === undefined ? 'is required: give kafka or files' : undefined) },
  )
  .refine(
    ({ kafka, files }) => (kafka === undefined) !== (files === undefined),
    'expected exactly one of kafka and files',
  );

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
      .describe('The unit of times that are numbers, on both sides. Default: inferred from their size'),
    wait: duration(LONGEST_WINDOW).describe('How long after an example its outcome may happen'),
    learnAfter: duration(LONGEST_WINDOW)
      .optional()
      .describe(
        'How long after an example it is [learned](early-learning.md); predictions still cover all of `wait`. Default: when its window closes',
      ),
    value: word
      .optional()
      .describe(
        'A column of the outcomes. The label is its sum over the window, and 0 without outcomes. Default: yes or no',
      ),
    id: word.optional().describe('A column that identifies an outcome, so that a repeated one adds its `value` once'),
    early: duration(LONGEST_WINDOW)
      .optional()
      .describe('How long before an example its outcome may happen. Default: `wait`'),
    grace: duration(LONGEST_WINDOW)
      .optional()
      .describe('How far outcomes may be out of order; examples wait this much longer. Default: none'),
    idle: duration()
      .prefault('5s')
      .describe('If an outcome partition has no new records for this long, its watermark advances with the others'),
    keep: duration(LONGEST_WINDOW)
      .prefault('1h')
      .describe('How much longer than the window outcomes are kept, for examples that arrive late'),
    maxFuture: duration(LONGEST_WINDOW)
      .prefault('1d')
      .describe('On topics, a record dated more than this far in the future is rejected'),
    input: readingSettings
      .extend({
        key: word.optional().describe('The key column of the outcomes. Default: `outcomes.key`'),
        time: word.optional().describe('The time column of the outcomes. Default: `outcomes.time`'),
      })
      .prefault({})
      .describe('How outcomes are read; their format is detected in files, and JSON on a topic'),
    maxOutcomeBytes: size(KB, 2 ** 35)
      .prefault('512MB')
      .describe('The memory for outcomes, at 64 bytes each, or 96 with `value`'),
    maxWaitingBytes: size(KB, 2 ** 50)
      .prefault('256MB')
      .describe('The memory for waiting examples; more go to disk'),
    maxSpillBytes: size(0, 2 ** 50)
      .prefault('16GB')
      .describe('The disk space for waiting examples; more stay in the topic. 0 turns spilling off'),
    spillDir: z
      .string()
      .min(1)
      .optional()
      .describe('The folder for examples that spill to disk. Default: `state.dir`, or the temporary folder'),
  })
  .optional()
  .describe('Joins examples to labels that arrive separately; [outcomes](outcomes.md) explains the rules');

export type OutcomesConfig = NonNullable<z.output<typeof outcomes>>;

declare module '../../training/settings/pipeline.js' {
  interface PipelineConfig {
    outcomes?: OutcomesConfig;
  }
}

export type Side = 'examples' | 'outcomes';

/** The times that decide a label, in milliseconds. */
export interface JoinWindow {
  wait: number;
  early: number;
  grace: number;
  /** An outcome that lies this far before the earliest remaining example can be evicted. */
  lookback: number;
}

export function windowOf({
  wait,
  early = wait,
  grace = 0,
}: Pick<OutcomesConfig, 'wait' | 'early' | 'grace'>): JoinWindow {
  return { wait, early, grace, lookback: Math.max(wait, early) + grace + 1 };
}

/** Returns the input settings of the outcomes, which share the examples' limits. */
export function outcomeInput(config: PipelineConfig, outcomes: OutcomesConfig): InputConfig {
  const { limits, dayFirst, missing } = config.input;
  const { input, key } = outcomes;
  const columnKinds = { ignore: [], categorical: [], numeric: [], text: [], time: [], crosses: [] };
  // A header is recognised by the name of the label, and the key is the one name that outcomes must have.
  return {
    ...input,
    ...sharedEncoding(config, outcomes),
    ...columnKinds,
    limits,
    dayFirst,
    missing,
    label: input.key ?? key,
  };
}

function labelRules({ model }: PipelineConfig, { value, id, key, time, input }: OutcomesConfig): Rule[] {
  const { loss } = model;
  const keyAndTime = [input.key ?? key, input.time ?? time ?? ''].map(foldName);
  return [
    [
      !value && loss && !isBinary(loss),
      `model.loss: a join gives the labels yes and no, so ${loss} does not fit; drop it, or name the outcomes’ amount in outcomes.value`,
    ],
    [
      value && loss && !hasNumericLabels(loss),
      `model.loss: outcomes.value makes each label a sum, so ${loss} does not fit; use tweedie, poisson or squared`,
    ],
    [value && keyAndTime.includes(foldName(value)), 'outcomes.value: must not be the column of the key or of the time'],
    [id && !value, 'outcomes.id: is for outcomes.value; without it, repeated outcomes count once anyway'],
    [id && value && foldName(id) === foldName(value), 'outcomes.id: must not be the column of outcomes.value'],
  ];
}

function backfillRules({ source: { backfill } }: PipelineConfig, { source, time }: OutcomesConfig): Rule[] {
  if (!backfill) return [[source.backfill, 'outcomes.source.backfill: needs source.backfill, which says until when']];
  return [
    [
      foldName(time ?? '') !== foldName(backfill.time),
      `outcomes.time: must be ${quote(backfill.time)}, as source.backfill.time is, so that both date an example alike`,
    ],
    [
      source.kafka?.from === 'latest',
      'outcomes.source.kafka.from: latest would skip the outcomes between source.backfill.until and now; drop it',
    ],
  ];
}

function rules(config: PipelineConfig): Rule[] {
  const { outcomes, source, model, training } = config;
  if (!outcomes) return [];
  const { kafka, files } = outcomes.source;
  const { format, columns, schema, registry } = outcomeInput(config, outcomes);
  const writtenTopics = kafkaRightsOf(config).flatMap(({ operation, name }) => (operation === 'Write' ? name : []));
  const isOwn = (name: string | undefined): boolean => kafka !== undefined && !kafka.brokers && name === kafka.topic;
  return [
    [
      kafka ? !source.kafka : !sourceTraits(config).paths,
      'outcomes.source: a topic joins a topic, and files join files. Make both one kind, as with --outcomes FILE, or --set outcomes=null for labelled data',
    ],
    ...expressionRules('outcomes.input', outcomes.input),
    ambiguousKeyRule('input', config.input, outcomes.key),
    ambiguousKeyRule('outcomes.input', outcomes.input, outcomes.input.key ?? outcomes.key),
    [files && !outcomes.time, 'outcomes.time: is required for files, which have no timestamps'],
    [(source.kafka?.topic.length ?? 1) > 1, 'source.kafka.topic: outcomes are joined to one topic'],
    sharedSourceRule(config, outcomes),
    ...labelRules(config, outcomes),
    ...backfillRules(config, outcomes),
    ...earlyRules(config.model, outcomes),
    [
      [...writtenTopics, config.serving.kafka?.to].some(isOwn),
      'outcomes.source.kafka.topic: must not be a topic that this pipeline writes',
    ],
    [
      modelDefinitionOf(model.type).inferSpec,
      `outcomes: ${model.type} reads its own labels; use another model, or join upstream`,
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

/** Most sums are 0 and the rest are skewed, which Tweedie loss fits. A seed model keeps its own loss. */
function withDefaultLoss(raw: RawSettings): RawSettings {
  const model = raw.model ?? {};
  if (!isMapping(raw.outcomes) || !raw.outcomes.value || !isMapping(model) || model.from) return raw;
  return { ...raw, model: { ...model, loss: model.loss ?? 'tweedie' } };
}

export const settings: ComponentSettings = {
  sections: () => ({ outcomes }),
  paths: /^outcomes\.(spillDir|input\.(schema|module)|source\.(backfill\.)?files(\.\d+)?)$/,
  rules,
  prepare: withDefaultLoss,
  complete({ outcomes }) {
    if (!outcomes?.input.registry) return;
    outcomes.input.registry.setting = 'outcomes.input.registry';
    outcomes.input.registry.topics = outcomes.source.kafka ? [outcomes.source.kafka.topic] : [];
  },
};
