import '../components.js';
import * as z from 'zod';
import type { Component } from '../../base/components.js';
import { componentNamed, componentsOf } from '../../base/components.js';
import type { Rule } from '../../base/settings/rules.js';
import type { RawSettings } from '../../base/settings/values.js';
import { listWithOr } from '../../base/suggest.js';
import { modelRules } from '../../learning/model-rules.js';
import { isSolverType } from '../../learning/model-type.js';
import { optimizerTypeNames, plainOptimizerName } from '../../learning/optimizers/optimizer-type.js';
import type { SharedModelKey } from '../../learning/settings.js';
import { modelSection, SHARED_MODEL_KEYS } from '../../learning/settings.js';
import { connectorOf } from '../../training/interfaces/connector.js';
import type {
  ComponentSettings,
  ConfigurableComponent,
  ModelSection,
} from '../../training/settings/component-settings.js';
import { optimizerRules } from '../../training/settings/optimizer-choice.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { coreRules } from '../../training/settings/rules.js';
import { coreSections } from '../../training/settings/sections.js';

/* Assembles the pipeline file's schema and rules from the core's sections and the components' settings. */

const models = componentsOf<ConfigurableComponent>('model');
const connectors = componentsOf<ConfigurableComponent>('connector');
const namesOf = (components: Component[]): string[] => components.map(({ name }) => name);

export const componentSettings: ComponentSettings[] = [
  ...new Set(componentsOf<ConfigurableComponent>().flatMap(({ settings }) => settings ?? [])),
];

/** The paths of the settings through which a pipeline affects callers or other systems. One-off commands drop them. */
export const serviceOnlySettings = componentSettings.flatMap(({ serviceOnly = [] }) => serviceOnly);

/** The reference lists a key under the model type that its description starts with. */
function describedKeysOf({ name, settings }: ConfigurableComponent): [string, z.ZodType][] {
  const keys = Object.entries(settings?.modelKeys ?? {}) as [string, z.ZodType][];
  return keys.map(([key, schema]) => [key, schema.describe(`${name}: ${schema.description}`)]);
}

function defaultsOf(key: SharedModelKey): string {
  return models
    .filter(({ settings }) => settings?.sharedModelKeys?.[key])
    .map(({ name, settings }) => `${settings?.sharedModelKeys?.[key]} for \`${name}\``)
    .join('; ');
}

/** Returns the rule against a setting that only other model types accept. */
function wrongTypeRule(setting: string, value: unknown, owners: Component[], type: string): Rule {
  const names = namesOf(owners);
  const message = `${setting}: is for model.type ${listWithOr(names)}, and this model is ${type}; change the type, or drop it`;
  return [value !== undefined && !names.includes(type), message];
}

function modelKeyRule({ model }: PipelineConfig, key: string): Rule {
  const owners = models.filter(({ settings }) => key in { ...settings?.modelKeys, ...settings?.sharedModelKeys });
  const [isWrong, message] = wrongTypeRule(`model.${key}`, Reflect.get(model, key), owners, model.type);
  const hasOnlineEquivalent = key in model.optimizer || key === 'learningRate';
  return [isWrong, hasOnlineEquivalent ? `${message}. An online model has model.optimizer.${key}` : message];
}

const typeKeys = Object.fromEntries(models.flatMap(describedKeysOf));

const model: ModelSection = {
  schema: modelSection({
    modelTypes: namesOf(models),
    optimizerTypes: optimizerTypeNames(),
    plainOptimizer: plainOptimizerName(),
    solverTypes: namesOf(models).filter(isSolverType),
    typeKeys,
    defaultsOf,
  }),
  typeKeys: [...SHARED_MODEL_KEYS, ...Object.keys(typeKeys)],
  rules: (config) => [
    ...model.typeKeys.map((key) => modelKeyRule(config, key)),
    ...modelRules(config),
    ...optimizerRules(config),
    ...(componentNamed<ConfigurableComponent>('model', config.model.type).settings?.rules?.(config, model) ?? []),
  ],
};

const connectorChoice = listWithOr(namesOf(connectors));
const withSourceKeys = componentsOf<ConfigurableComponent>().filter(({ settings }) => settings?.source);
const source = z
  .strictObject(Object.fromEntries(withSourceKeys.map(({ name, settings }) => [name, settings?.source])), {
    error: (issue) => (issue.input === undefined ? `is required: give ${connectorChoice}` : undefined),
  })
  .refine(
    (value) => connectors.filter(({ name }) => name in value).length === 1,
    `expected exactly one of ${connectorChoice}`,
  );

const servingKeys = Object.assign({}, ...componentSettings.map((settings) => settings.servingKeys));
const serving = coreSections.serving.unwrap().extend(servingKeys).prefault({});

export const pipelineSchema = z.strictObject({
  source: source.describe(`Where the examples come from. Give exactly one of ${connectorChoice}`),
  model: model.schema.prefault({}).describe('What is learned; see [models](models.md) and [learning](learning.md)'),
  ...coreSections,
  serving: serving.describe(coreSections.serving.description as string),
  ...Object.assign({}, ...componentSettings.map((settings) => settings.sections?.(model))),
}) as z.ZodType as z.ZodType<PipelineConfig>;

/** Lets each component rewrite the raw settings before they are validated. */
export function prepareSettings(raw: RawSettings): RawSettings {
  return componentSettings.reduce((settings, { prepare }) => prepare?.(settings, model) ?? settings, raw);
}

/** Returns every rule about combinations of settings, whether it is broken or not. */
export function rulesFor(config: PipelineConfig): Rule[] {
  const sectionRules = models.flatMap((owner) =>
    Object.keys(owner.settings?.sections?.(model) ?? {}).map((section) =>
      wrongTypeRule(section, Reflect.get(config, section), [owner], config.model.type),
    ),
  );
  const others = [connectorOf(config), ...componentsOf<ConfigurableComponent>('extension')];
  return [
    ...coreRules(config),
    ...model.rules(config),
    ...sectionRules,
    ...others.flatMap(({ settings }) => settings?.rules?.(config, model) ?? []),
  ];
}
