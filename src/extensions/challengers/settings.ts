import * as z from 'zod';
import type { Rule } from '../../base/settings/rules.js';
import { crosses, isMapping, listOf, type Settings } from '../../base/settings/values.js';
import { model, modelName, modelRules } from '../../learning/settings.js';
import { treeRules } from '../../models/gbdt/settings.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { isSolverType, solverRules } from '../../training/settings/solvers.js';

const MAX_CHALLENGERS = 12;

const OWN = 'As in `input`, for this model. Default: the pipeline’s';

/** What makes an example is common to all models. These are the settings of `input` that only make features. */
const features = z.strictObject({
  ignore: listOf().optional().describe(OWN),
  categorical: listOf().optional().describe(OWN),
  numeric: listOf().optional().describe(OWN),
  text: listOf().optional().describe(OWN),
  time: listOf().optional().describe(OWN),
  crosses: crosses.optional().describe(OWN),
});

const challenger = z.strictObject({
  input: features.prefault({}).describe('A list here replaces the pipeline’s'),
  model: model.prefault({}).describe('What differs from the pipeline’s model; `null` takes an inherited setting away'),
  warmStart: z.boolean().default(false).describe('It joins with a copy of the champion’s weights'),
});

export type ChallengerConfig = z.output<typeof challenger>;

export const challengerSections = {
  challengers: z
    .record(z.string(), challenger)
    .default({})
    .describe(
      'Up to 12 [challengers](challengers.md) learn from the same examples. A name has up to 40 letters, ' +
        'digits, hyphens and underscores',
    ),
  promotion: z
    .strictObject({
      automatic: z.boolean().default(false).describe('Promotes a challenger once its lead is significant'),
      confidence: z.number().min(0.5).max(0.999999).default(0.95).describe('Of all challengers’ intervals together'),
      minGain: z.number().min(0).default(0).describe('The lead in loss that the whole interval must exceed'),
      minExamples: z.int().min(1).max(1e15).default(10_000).describe('Examples compared before a lead counts'),
      warmUp: z.int().min(0).max(1e15).default(0).describe('Examples that a model learns before it is compared'),
    })
    .prefault({})
    .describe('`promotion` says when one becomes the champion'),
};

/** A null takes an inherited setting away. */
function merged(base: unknown, own: unknown): unknown {
  if (own === undefined || !isMapping(own)) return own === undefined ? base : own;
  const inherited = isMapping(base) ? base : {};
  const entries = Object.keys({ ...inherited, ...own }).map((key) => [key, merged(inherited[key], own[key])]);
  return Object.fromEntries(entries.filter(([, value]) => value !== null && value !== undefined));
}

function inherit(base: Settings, own: unknown): unknown {
  const keepsType = !isMapping(own) || own.type === undefined || own.type === base.type;
  const lost = {
    name: null,
    from: null,
    ...(base.module !== undefined && { type: null, module: null, options: null }),
    ...(!keepsType && { rank: null, optimizer: { factors: null } }),
  };
  return merged(merged(base, lost), own ?? {});
}

/** Fills each challenger's model in from the pipeline's, before either is checked. */
export function withInheritance(settings: unknown): unknown {
  if (!isMapping(settings) || !isMapping(settings.challengers)) return settings;
  const base = isMapping(settings.model) ? settings.model : {};
  const filled = (own: unknown): unknown => (isMapping(own) ? { ...own, model: inherit(base, own.model) } : own);
  const entries = Object.entries(settings.challengers).map(([name, own]) => [name, filled(own ?? {})]);
  return { ...settings, challengers: Object.fromEntries(entries) };
}

/** The pipeline as it would be with this challenger as its only model. */
export const alone = (config: PipelineConfig, { input, model: own }: ChallengerConfig): PipelineConfig => ({
  ...config,
  input: { ...config.input, ...input },
  model: own,
});

export const mainName = ({ name, model: main }: PipelineConfig): string => main.name ?? name;

/** The pipeline's own model first. */
export const modelNames = (config: PipelineConfig): string[] => [mainName(config), ...Object.keys(config.challengers)];

function rulesFor(config: PipelineConfig, name: string, own: ChallengerConfig): Rule[] {
  const { type, from } = own.model;
  const isAllowed = type !== 'module' && !isSolverType(type);
  const common = (['loss', 'classes', 'keepNegatives', 'names'] as const).map(
    (key): Rule => [
      String(own.model[key]) !== String(config.model[key]),
      `model.${key}: is common to all models; set it for the pipeline`,
    ],
  );
  const single = alone(config, own);
  const rules: Rule[] = [
    [!isAllowed, 'model.type: a challenger is linear, fm, mvm or ffm'],
    [own.model.name, 'model.name: a challenger’s name is its key; drop this'],
    [from, 'model.from: seeds only the pipeline’s own model; warmStart copies the champion'],
    ...common,
    ...(isAllowed ? [...modelRules(single), ...solverRules(single), ...treeRules(single)] : []),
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

export function challengerRules(config: PipelineConfig): Rule[] {
  const entries = Object.entries(config.challengers);
  const { type, name } = config.model;
  if (isSolverType(type))
    return [
      [
        entries.length > 0 || name || config.publish.everyModel,
        `challengers, model.name and publish.everyModel: are for online models, and ${type} is not one`,
      ],
    ];
  return [
    [entries.length > MAX_CHALLENGERS, `challengers: expected at most ${MAX_CHALLENGERS}`],
    ...entries.flatMap(([key, own]) => rulesFor(config, key, own)),
  ];
}
