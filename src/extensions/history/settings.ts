import * as z from 'zod';
import { quote } from '../../base/errors.js';
import type { Rule } from '../../base/settings/rules.js';
import { duration, listOf, word } from '../../base/settings/values.js';
import { externalLabelsOf } from '../../learning/inference/external-labels.js';
import { checkExpression, columnsOf } from '../../records/expressions/check.js';
import { foldName } from '../../records/features/column-names.js';
import type { Supplied } from '../../records/spec.js';
import { sourceTraits } from '../../training/interfaces/connector.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { MAX_DELAY_IN_WINDOWS } from './aggregates/store.js';
import { suppliedBy } from './history-spec.js';

const LONGEST_WINDOW = 366 * 24 * 3_600_000;
const MAX_FEATURES = 100;
const MAX_KEY_COLUMNS = 8;

const OPERATIONS = ['count', 'sum', 'mean', 'min', 'max', 'distinct', 'last', 'sinceLast', 'labelRate'] as const;
const WITH_COLUMN = ['sum', 'mean', 'min', 'max', 'distinct', 'last'];
const WITH_OPTIONAL_WINDOW = ['last', 'sinceLast'];

const feature = z.strictObject({
  by: listOf()
    .refine((columns) => columns.length >= 1 && columns.length <= MAX_KEY_COLUMNS, 'expected from 1 to 8 columns')
    .describe('The column, or the list of columns, whose values are the key'),
  op: z.enum(OPERATIONS).describe('The [operation](history.md#operations) over the key’s earlier records'),
  of: word.optional().describe('The column that the operation reads. `count`, `sinceLast` and `labelRate` take none'),
  where: word.optional().describe('An [expression](expressions.md) that a record must meet to count. Default: all do'),
  window: duration(LONGEST_WINDOW)
    .optional()
    .describe('How much time the value covers. Only `last` and `sinceLast` can do without'),
  delay: duration(LONGEST_WINDOW)
    .optional()
    .describe('How long before the record the window ends, as when labels come late. Default: none'),
});

const history = z
  .strictObject({
    time: word.optional().describe('The column of event times. Default: `outcomes.time`, or else Kafka’s timestamp'),
    timeUnit: z
      .enum(['s', 'ms', 'us', 'ns'])
      .optional()
      .describe('The unit of times that are numbers. Default: `outcomes.timeUnit`, or else inferred from their size'),
    features: z
      .record(z.string().min(1), feature)
      .describe('Up to 100 columns, by name, that are computed from earlier records with the same key'),
    derive: z
      .record(z.string().min(1), word)
      .default({})
      .describe('As `input.derive`, for expressions that read history columns'),
  })
  .optional()
  .describe('Adds columns from each key’s earlier records; [history](history.md) explains them');

export type HistoryConfig = NonNullable<z.output<typeof history>>;
export type FeatureConfig = z.output<typeof feature>;

declare module '../../training/settings/pipeline.js' {
  interface PipelineConfig {
    history?: HistoryConfig;
  }
}

function featureRules(name: string, { op, of, window, delay = 0 }: FeatureConfig, config: PipelineConfig): Rule[] {
  const place = `history.features.${name}`;
  const labelDelay = op === 'labelRate' ? (externalLabelsOf(config)?.delay ?? 0) : 0;
  const isDelayTooLong = window !== undefined && Math.max(delay, labelDelay) > MAX_DELAY_IN_WINDOWS * window;
  return [
    [WITH_COLUMN.includes(op) && !of, `${place}.of: is required for ${op}; name the column that it reads`],
    [!WITH_COLUMN.includes(op) && of, `${place}.of: ${op} reads no column; drop it, or use where to choose records`],
    [!window && !WITH_OPTIONAL_WINDOW.includes(op), `${place}.window: is required for ${op}; give one, such as 1h`],
    [
      isDelayTooLong,
      `${place}.window: the delay, or the wait for labels, is over ${MAX_DELAY_IN_WINDOWS} windows; use a longer window`,
    ],
    [
      op === 'labelRate' && config.model.loss === 'softmax',
      `${place}.op: classes have no rate; use count with a where on the label`,
    ],
  ];
}

/** History is looked up before its own columns have values, so a feature can read none of them. */
function nameRules(config: PipelineConfig): Rule[] {
  const { columns, derive, reads = [] } = suppliedBy(config) as Supplied;
  const expressions = [...reads, ...derive.map(([name, expression]) => [`history.derive.${name}`, expression])];
  const syntax = expressions.map(([setting, expression]) =>
    checkExpression(expression, setting, setting.endsWith('.where')),
  );
  if (syntax.some(([isBroken]) => isBroken)) return syntax;
  const ownNames = [...columns.map(({ name }) => name), ...derive.map(([name]) => name)].map(foldName);
  const allNames = [...(config.input.derive ?? []).map(([name]) => foldName(name)), ...ownNames];
  const repeated = allNames.find((name, at) => allNames.indexOf(name) < at);
  return [
    [repeated, `history: two columns are named ${quote(repeated ?? '')}; give one of them another name`],
    ...reads.map(([setting, expression]): Rule => {
      const own = columnsOf(expression).find((name) => ownNames.includes(foldName(name)));
      return [
        own,
        `${setting}: ${quote(own ?? '')} is a history column, which only history.derive can read; if the records have it too, give the feature another name`,
      ];
    }),
  ];
}

function rules(config: PipelineConfig): Rule[] {
  const { history, training, peers } = config;
  if (!history) return [];
  const features = Object.entries(history.features);
  const hasTime = history.time ?? externalLabelsOf(config)?.timeColumn;
  return [
    [features.length === 0, 'history.features: is empty; add a feature, or drop history'],
    [features.length > MAX_FEATURES, `history.features: expected at most ${MAX_FEATURES}`],
    [!hasTime && sourceTraits(config).paths, 'history.time: is required for files, which have no timestamps'],
    [training.partition !== 'stream', 'training.partition: history needs the rows in their order; drop it'],
    [peers, 'peers: each process would know only the history of its own rows; use one process with several workers'],
    ...features.flatMap(([name, own]) => featureRules(name, own, config)),
    ...nameRules(config),
  ];
}

export const settings: ComponentSettings = { sections: () => ({ history }), rules };
