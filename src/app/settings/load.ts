import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { messageOf, quote, usageError } from '../../base/errors.js';
import type { Flags } from '../../base/process.js';
import { requireLocal } from '../../base/storage/paths.js';
import { loadUserCode } from '../../learning/model-type.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import {
  applyOverride,
  expandEnvironment,
  type Override,
  parsePipeline,
  resolvePaths,
  type Settings,
} from './parse.js';
import { refuseTaggedExpressions } from './yaml-tags.js';

/** Flags that stand for a setting. Unless `isText` is set, the value may also be a number or YAML. */
const SHORTHANDS: [flag: string, path: string, isText: boolean][] = [
  ['format', 'input.format', true],
  ['label', 'input.label', true],
  ['only', 'input.only', true],
  ['ignore', 'input.ignore', true],
  ['categorical', 'input.categorical', true],
  ['numeric', 'input.numeric', true],
  ['model', 'model.type', true],
  ['module', 'model.module', true],
  ['loss', 'model.loss', true],
  ['workers', 'training.workers', false],
  ['shards', 'shards', false],
  ['epochs', 'training.epochs', false],
  ['seed', 'seed', false],
  ['state', 'state.dir', true],
];

async function readPipelineFile(path: string): Promise<Settings> {
  requireLocal('A pipeline file', path);
  const yaml = await import('yaml');
  let text: string;
  let settings: unknown;
  try {
    text = readFileSync(path, 'utf8').replace(/^\ufeff/, '');
    settings = yaml.parse(text, { logLevel: 'error' });
  } catch (error) {
    // The first line has the place and the cause. The rest quotes the file, which may hold a secret.
    const cause = messageOf(error).split('\n')[0].replace(/:$/, '');
    const remedy = /^(Nested mappings|Unexpected scalar)/.test(cause) ? ' Put an expression in single quotes.' : '';
    throw usageError(`Cannot read the pipeline file ${path}: ${cause}.${remedy}`, error);
  }
  if (typeof settings !== 'object' || settings === null || Array.isArray(settings)) {
    throw usageError(`${path} is not a pipeline file. It is YAML with a "source:" section; see docs/pipeline.md.`);
  }
  if (text.includes('!')) refuseTaggedExpressions(yaml, text, path);
  return resolvePaths(expandEnvironment(settings, process.env), dirname(resolve(path))) as Settings;
}

/** Parses a number, a boolean, null, or a YAML list, mapping or quoted string. Anything else is kept as text. */
async function readValue(text: string, path: string): Promise<unknown> {
  if (/^-?(0|[1-9]\d*)?\.?\d+(e[+-]?\d+)?$/i.test(text) && !/^-?0\d/.test(text)) return Number(text);
  if (!/^([[{"']|(true|false|null)$)/.test(text) || /^\[[\da-f:.]+\]:\d/i.test(text)) return text;
  const { parse } = await import('yaml');
  try {
    // To YAML a leading star is an alias, and here it is always a wildcard.
    return parse(text.replace(/([[,]\s*)(\*[^,\]\s]*)/g, '$1"$2"'), { logLevel: 'error' });
  } catch (error) {
    // The message leaves out the value, since it may hold a secret.
    throw usageError(`The value for ${quote(path)} is not valid YAML: ${messageOf(error).split('\n')[0]}`);
  }
}

async function overridesOf(flags: Flags): Promise<Override[]> {
  const overrides: Override[] = [];
  for (const [flag, path, isText] of SHORTHANDS) {
    const value = flags[flag];
    if (typeof value === 'string') overrides.push([path, isText ? value : await readValue(value, path)]);
  }
  for (const assignment of (flags.set ?? []) as string[]) {
    const equals = assignment.indexOf('=');
    if (equals < 1)
      throw usageError(`--set ${quote(assignment)} has no value. Write it as path=value, as in training.workers=4.`);
    const path = assignment.slice(0, equals);
    overrides.push([path, await readValue(assignment.slice(equals + 1), path)]);
  }
  return overrides;
}

/**
 * Loads a pipeline's settings, and the user's model code. The file is read first, and then `adapt` edits its settings,
 * `base` overrides those, and the flags override everything.
 */
export async function loadConfig(
  file: string | undefined,
  flags: Flags,
  base: Override[] = [],
  adapt?: (settings: Settings) => void,
): Promise<PipelineConfig> {
  const settings = file ? await readPipelineFile(file) : {};
  adapt?.(settings);
  for (const override of [...base, ...(await overridesOf(flags))]) applyOverride(settings, override);
  const config = parsePipeline(resolvePaths(settings, '.'), file ?? 'the flags', file && dirname(file));
  await loadUserCode(config.model.module);
  return config;
}
