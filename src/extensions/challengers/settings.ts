import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { crosses, isMapping, listOf, type RawSettings, word } from '../../base/settings/values.js';
import { listWithOr } from '../../base/suggest.js';
import { columnsNamedBy, type NamedColumn } from '../../learning/inference/named-columns.js';
import { onlineOnly } from '../../learning/model-rules.js';
import { isSolverType } from '../../learning/model-type.js';
import { modelName } from '../../learning/settings.js';
import { expressionRules } from '../../records/expressions/check.js';
import { foldName } from '../../records/features/column-names.js';
import { supports, typesSupporting } from '../../records/model-input.js';
import { derivations, type InputConfig } from '../../records/settings.js';
import { mainName } from '../../training/interfaces/extension.js';
import type { ComponentSettings, ModelSection } from '../../training/settings/component-settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

const MAX_CHALLENGERS = 12;

const COLUMN_LIST_HELP = 'As in `input`, for this model. Default: the pipeline’s';

/** The settings of `input` that only shape features. Those that decide what an example is are common to all models. */
const features = z.strictObject({
  only: listOf().optional().describe(COLUMN_LIST_HELP),
  ignore: listOf().optional().describe(COLUMN_LIST_HELP),
  categorical: listOf().optional().describe(COLUMN_LIST_HELP),
  numeric: listOf().optional().describe(COLUMN_LIST_HELP),
  text: listOf().optional().describe(COLUMN_LIST_HELP),
  time: listOf().optional().describe(COLUMN_LIST_HELP),
  crosses: crosses.optional().describe(COLUMN_LIST_HELP),
  derive: derivations
    .optional()
    .describe('Derived columns that join the pipeline’s, or replace those of the same name'),
  filter: word
    .optional()
    .describe('Narrows the pipeline’s examples to those that this model learns and is compared on'),
});

const challenger = (model: ModelSection) =>
  z.strictObject({
    input: features.prefault({}).describe('Each list here replaces the pipeline’s list of the same name'),
    model: model.schema
      .prefault({})
      .describe('What differs from the pipeline’s model; `null` removes an inherited setting'),
    warmStart: z.boolean().default(false).describe('The challenger starts from a copy of the champion’s weights'),
  });

export type ChallengerConfig = z.output<ReturnType<typeof challenger>>;

const sections = (model: ModelSection) => ({
  challengers: z
    .record(z.string(), challenger(model))
    .default({})
    .describe(
      'Up to 12 [challengers](challengers.md) learn from the same examples. A name has up to 40 letters, ' +
        'digits, hyphens and underscores',
    ),
  promotion: z
    .strictObject({
      automatic: z.boolean().default(false).describe('Promotes a challenger once its lead is significant'),
      confidence: z
        .number()
        .min(0.5)
        .max(0.999999)
        .default(0.95)
        .describe('The joint confidence level of all challengers’ intervals'),
      minGain: z.number().min(0).default(0).describe('The lead in loss that the whole interval must exceed'),
      minExamples: z.int().min(1).max(1e15).default(10_000).describe('Examples compared before a lead counts'),
      warmUp: z.int().min(0).max(1e15).default(0).describe('Examples that a model learns before it is compared'),
    })
    .prefault({})
    .describe('`promotion` says when a challenger becomes the champion'),
});

declare module '../../training/settings/pipeline.js' {
  interface PipelineConfig extends z.output<z.ZodObject<ReturnType<typeof sections>>> {}
}

/** Merges settings deeply. A null removes an inherited setting. */
function merged(base: unknown, own: unknown): unknown {
  if (own === undefined || !isMapping(own)) return own === undefined ? base : own;
  const inherited = isMapping(base) ? base : {};
  const entries = Object.keys({ ...inherited, ...own }).map((key) => [key, merged(inherited[key], own[key])]);
  return Object.fromEntries(entries.filter(([, value]) => value !== null && value !== undefined));
}

/** A challenger inherits neither the name and seed of the pipeline's model, nor keys that belong to another type. */
function inherit(base: RawSettings, own: unknown, { typeKeys }: ModelSection): unknown {
  const isInheritableType = typesSupporting('modelSet').includes(base.type as string);
  const keepsType = isInheritableType && (!isMapping(own) || (own.type ?? base.type) === base.type);
  const dropped: RawSettings = { name: null, from: null };
  if (!isInheritableType) dropped.type = null;
  if (!keepsType) {
    for (const key of typeKeys) dropped[key] = null;
    dropped.optimizer = { factors: null };
  }
  return merged(merged(base, dropped), own ?? {});
}

/** Fills each challenger's model in from the pipeline's, before either is validated. */
function withInheritance(settings: RawSettings, model: ModelSection): RawSettings {
  if (!isMapping(settings.challengers)) return settings;
  const base = isMapping(settings.model) ? settings.model : {};
  const filled = (own: unknown): unknown => (isMapping(own) ? { ...own, model: inherit(base, own.model, model) } : own);
  const entries = Object.entries(settings.challengers).map(([name, own]) => [name, filled(own ?? {})]);
  return { ...settings, challengers: Object.fromEntries(entries) };
}

/** A challenger adds to the pipeline's expressions, since those may compute the label or choose the examples. */
function combinedExpressions(
  base: InputConfig,
  own: ChallengerConfig['input'],
): Pick<InputConfig, 'filter' | 'derive'> {
  const byName = new Map([...(base.derive ?? []), ...(own.derive ?? [])].map((entry) => [foldName(entry[0]), entry]));
  // A line break ends any comment in the first filter.
  const filter = base.filter && own.filter ? `(${base.filter}\n) && (${own.filter}\n)` : (own.filter ?? base.filter);
  return { filter, derive: own.derive ? [...byName.values()] : base.derive };
}

/** Returns the pipeline's settings with this challenger as the only model. */
export const configOf = (config: PipelineConfig, { input, model: own }: ChallengerConfig): PipelineConfig => ({
  ...config,
  input: { ...config.input, ...input, ...combinedExpressions(config.input, input) },
  model: own,
});

function rulesFor(config: PipelineConfig, name: string, own: ChallengerConfig, model: ModelSection): Rule[] {
  const { type, from } = own.model;
  const isAllowed = supports(type, 'modelSet');
  const common = (['loss', 'tweediePower', 'quantile', 'classes', 'keepNegatives', 'names'] as const).map(
    (key): Rule => [
      String(own.model[key]) !== String(config.model[key]),
      `model.${key}: is common to all models; set it for the pipeline`,
    ],
  );
  const single = configOf(config, own);
  const rules: Rule[] = [
    [!isAllowed, `model.type: a challenger is ${listWithOr(typesSupporting('modelSet'))}`],
    [own.model.name, 'model.name: a challenger’s name is its key; drop this'],
    [from, 'model.from: seeds only the pipeline’s own model; warmStart copies the champion'],
    ...common,
    ...expressionRules('input', own.input),
    [
      own.input.filter && config.promotion.automatic,
      'input.filter: a lead on some examples must not promote a model that would answer for all; drop it, or promote by hand',
    ],
    ...(isAllowed ? model.rules(single) : []),
  ];
  return [
    [
      !modelName.safeParse(name).success,
      `challengers: ${JSON.stringify(name)} is no name; use up to 40 letters, digits, hyphens and underscores`,
    ],
    [name === mainName(config), `challengers.${name}: the pipeline’s own model has that name; change one of them`],
    ...rules.map(([broken, message]): Rule => [broken, `challengers.${name}.${message}`]),
  ];
}

function rules(config: PipelineConfig, model: ModelSection): Rule[] {
  const entries = Object.entries(config.challengers);
  if (isSolverType(config.model.type)) return [onlineOnly(config.model, 'challengers', entries.length > 0)];
  return [
    [entries.length > MAX_CHALLENGERS, `challengers: expected at most ${MAX_CHALLENGERS}`],
    ...entries.flatMap(([name, own]) => rulesFor(config, name, own, model)),
  ];
}

/** Leaves out the challenger's own derived columns, which the pipeline's records do not have. */
function columnsReadBy(name: string, { derive = [], filter, ...lists }: ChallengerConfig['input']): NamedColumn[] {
  const section = `challengers.${name}.input`;
  const listed = Object.entries(lists).flatMap(([list, names]) =>
    names.flat().map((column) => ({ setting: `${section}.${list}`, name: column, isOptional: list === 'ignore' })),
  );
  const expressions = derive.map(([column, expression]) => [`derive.${column}`, expression]);
  if (filter) expressions.push(['filter', filter]);
  const read = expressions.flatMap(([key, expression]) => columnsNamedBy(expression, `${section}.${key}`));
  const own = derive.map(([column]) => foldName(column));
  return [...listed, ...read].filter((column) => !own.includes(foldName(column.name)));
}

export const settings: ComponentSettings = {
  sections,
  paths: /^challengers\.[^.]+\.model\.(from|leaves)$/,
  prepare: withInheritance,
  columnsRead: ({ challengers }) =>
    Object.entries(challengers).flatMap(([name, own]) => columnsReadBy(name, own.input)),
  rules,
};
