import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Flags } from '../../base/process.js';
import { readModel } from '../../learning/model-file.js';
import { loadDecoders } from '../../records/decoders.js';
import { type InputConfig, inputSettings, type Limits } from '../../records/settings.js';
import type { ModelSpec } from '../../records/spec.js';
import { openSupplier } from '../../serving/column-supplier.js';
import { decodeForScoring } from '../../serving/raw-records.js';
import type { ModelOnFiles } from '../../training/scoring/model-on-files.js';
import { openForScoring } from '../../training/scoring/scoring.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { loadConfig } from '../settings/load.js';
import type { Override, Settings } from '../settings/parse.js';
import { serviceOnlySettings } from '../settings/schema.js';

/** `--outcomes` takes the place of the pipeline's own outcomes. By default they name their id and time as the log does. */
function useOutcomeFiles(settings: Settings, { outcomes: files }: Flags): void {
  if (files) settings.outcomes = { key: 'id', time: 'ts', ...(settings.outcomes as Settings), source: { files } };
}

/** A pipeline file supplies only the settings for reading. Its dead letters and outputs belong to training. */
export function loadScoringConfig(patterns: string[], flags: Flags): Promise<PipelineConfig> {
  return loadConfig(
    flags.pipeline as string | undefined,
    flags,
    [
      ['source', { files: patterns }],
      ['input.deadLetters', null],
      ['state', null],
      ['training', null],
      ['serving', null],
      ...serviceOnlySettings.map((setting): Override => [setting, null]),
    ],
    (settings) => useOutcomeFiles(settings, flags),
  );
}

/** The user may override the settings that affect only reading, since a rejected record's message may advise that. */
function specForReading(spec: ModelSpec, input: InputConfig): ModelSpec {
  const { id = spec.declared.id, dayFirst = spec.declared.dayFirst, missing = spec.declared.missing } = input;
  const defaults = inputSettings.parse({}).limits;
  const given = Object.entries(input.limits).filter(([name, value]) => value !== defaults[name as keyof Limits]);
  return {
    ...spec,
    declared: { ...spec.declared, id, dayFirst, missing },
    limits: { ...spec.limits, ...Object.fromEntries(given) },
  };
}

/** Opens a model file and the files to score with it, for `predict` and `evaluate`. */
export async function openModelOnFiles(
  path: string,
  patterns: string[],
  config: PipelineConfig,
  log: Log,
): Promise<ModelOnFiles> {
  const { input } = config;
  const stored = await readModel(path);
  const spec = specForReading(stored.spec, input);
  if (spec.layout.format === 'module' && !input.module && input.format === 'auto') {
    throw usageError(
      `${path} was learned through a decode module. Name it with --pipeline or --set input.module=FILE, or give --format.`,
    );
  }
  const loaded = await loadDecoders(input, log);
  const decoders = { ...loaded, decode: decodeForScoring(loaded, spec), filtersPredictions: true };
  const supplier = spec.supplied && (await openSupplier({ sections: stored.sections, isForFiles: true }));
  const files = await openForScoring(patterns, input, decoders, log, { settings: config, supplier });
  return { model: { ...stored, spec }, patterns, files, config, decoders, supplier, log };
}
