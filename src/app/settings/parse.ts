import * as z from 'zod';
import { quote, usageError } from '../../base/errors.js';
import { isMapping, type RawSettings } from '../../base/settings/values.js';
import { absolutePath, requireLocal } from '../../base/storage/paths.js';
import { suggest } from '../../base/suggest.js';
import { withDefaultState } from '../../training/settings/default-state.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { componentSettings, pipelineSchema, prepareSettings, rulesFor } from './schema.js';

export type { RawSettings as Settings };
/** A dotted path into the pipeline, and the value to put there. */
export type Override = [path: string, value: unknown];

/** Settings that hold paths. In a pipeline file they are relative to that file, and in overrides to the working folder. */
const PATH_SETTINGS = [
  /^(evaluation\.heldOut|training\.validation)\.files(\.\d+)?$/,
  /^(input\.(schema|module|deadLetters\.file)|model\.(from|leaves)|serving\.model|state\.dir|solver\.cache)$/,
  /\.(tls\.(ca|cert|key)|(password|token|clientSecret)\.file)$/,
  ...componentSettings.flatMap(({ paths }) => paths ?? []),
];

/** Of those, the ones that name data files or model files, which may be on S3. */
const S3_SETTINGS = /\.files(\.\d+)?$|\bmodel\.(from|leaves)$|^serving\.model$|^publish\.file$/;

function mapStrings(value: unknown, path: string, change: (text: string, path: string) => unknown): unknown {
  const child = (key: string | number, item: unknown): unknown =>
    mapStrings(item, path ? `${path}.${key}` : String(key), change);
  if (typeof value === 'string') return change(value, path);
  if (Array.isArray(value)) return value.map((item, index) => child(index, item));
  if (!isMapping(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, child(key, item)]));
}

/** Replaces `${NAME}` and `${NAME:-default}` in values that are already parsed, so a variable can never add YAML. */
export function expandEnvironment(settings: unknown, environment: NodeJS.ProcessEnv): unknown {
  return mapStrings(settings, '', (text, path) => {
    const expanded = text.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (_, name: string, fallback?: string) => {
      const value = fallback === undefined ? environment[name] : environment[name] || fallback;
      if (value !== undefined) return value;
      throw usageError(`${path}: the environment variable ${name} is not set. Set it, or write \${${name}:-DEFAULT}.`);
    });
    if (expanded === text) return text;
    if (expanded === 'true' || expanded === 'false') return expanded === 'true';
    return Number.isFinite(Number(expanded)) && String(Number(expanded)) === expanded ? Number(expanded) : expanded;
  });
}

export function resolvePaths(settings: unknown, folder: string): unknown {
  return mapStrings(settings, '', (text, path) => {
    if (!PATH_SETTINGS.some((pattern) => pattern.test(path)) || text === '-' || text === '') return text;
    if (!S3_SETTINGS.test(path)) requireLocal(path, text);
    return absolutePath(text, folder);
  });
}

export function applyOverride(settings: RawSettings, [path, value]: Override): void {
  const keys = path.split('.');
  if (keys.some((key) => key === '' || key in Object.prototype)) throw usageError(`${quote(path)} is not a setting.`);
  const last = keys.pop() as string;
  let parent = settings;
  for (const key of keys) {
    const child = parent[key];
    if (!isMapping(child)) {
      // `shards: 2` and `shards: [ADDRESSES]` are expanded, so that overriding another key keeps their value.
      const isShorthand = key === 'shards' && child != null && last !== 'count' && last !== 'addresses';
      const longName = typeof child === 'number' ? 'count' : 'addresses';
      parent[key] = isShorthand ? { [longName]: child } : {};
    }
    parent = parent[key] as RawSettings;
  }
  if (value === null) delete parent[last];
  else parent[last] = value;
}

/** Returns the schema that editors use. It also accepts the shorthands that the parser expands before checking. */
export function jsonSchema(): z.core.JSONSchema.BaseSchema {
  return z.toJSONSchema(pipelineSchema, {
    io: 'input',
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema: node }) => {
      const { def } = zodSchema._zod;
      if (def.type !== 'pipe' || def.in._zod.def.type !== 'transform') return;
      if (node.type === 'array') node.type = ['array', 'string', 'number', 'boolean'] as never;
      else if (node.properties?.addresses) node.type = ['object', 'array', 'string', 'integer'] as never;
    },
  });
}

type SchemaNode = z.core.JSONSchema._JSONSchema | undefined;

function propertiesOf(node: SchemaNode): Record<string, SchemaNode> {
  if (typeof node !== 'object') return {};
  return node.properties ?? node.anyOf?.find((option) => option.properties)?.properties ?? {};
}

/** Returns the names of the settings in the section at this path. */
function keysAt(path: PropertyKey[]): string[] {
  let node: SchemaNode = jsonSchema();
  for (const key of path)
    node = propertiesOf(node)[String(key)] ?? (typeof node === 'object' ? node.additionalProperties : undefined);
  return Object.keys(propertiesOf(node));
}

function describeIssue(issue: z.core.$ZodIssue): string[] {
  const place = issue.path.join('.');
  if (issue.code === 'unrecognized_keys') {
    const prefix = place ? `${place}.` : '';
    return issue.keys.map((key) => `${prefix}${key}: unknown setting. ${suggest(key, keysAt(issue.path))}`);
  }
  const message = issue.message
    .replace(/^Invalid (input|option): /, '')
    .replace(/, received undefined$/, ', but it is missing');
  return [`${place || 'the pipeline'}: ${message}`];
}

function brokenRules(config: PipelineConfig): string[] {
  return rulesFor(config).flatMap(([isBroken, message]) => (isBroken ? message : []));
}

/** Checks settings and fills in the defaults. `origin` names the settings in errors, and `home` is their file's folder. */
export function parsePipeline(settings: unknown, origin: string, home = '.'): PipelineConfig {
  // Settings are parsed once, so compiling a parser for each section would only slow the start.
  const result = pipelineSchema.safeParse(isMapping(settings) ? prepareSettings(settings) : settings, {
    jitless: true,
  });
  const config = result.data && withDefaultState(result.data, home);
  const problems = config ? brokenRules(config) : (result.error?.issues ?? []).flatMap(describeIssue);
  if (config && problems.length === 0) {
    for (const { complete } of componentSettings) complete?.(config);
    return config;
  }
  // A section that inherits from `model` repeats whatever is wrong there.
  const isInherited = (problem: string): boolean =>
    problems.some((own) => own.startsWith('model') && problem.endsWith(`.${own}`));
  const lines = problems.filter((problem) => !isInherited(problem)).map((problem) => `  ${problem}`);
  throw usageError([`Invalid settings in ${origin}:`, ...lines].join('\n'));
}
