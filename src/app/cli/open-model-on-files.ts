import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Flags } from '../../base/process.js';
import { readModel } from '../../learning/model-file.js';
import { loadDecoders } from '../../records/decoders.js';
import { type InputConfig, inputSettings, type Limits } from '../../records/settings.js';
import type { ModelSpec } from '../../records/spec.js';
import { position } from '../../records/stream/ranges.js';
import type { Piece } from '../../records/stream/source.js';
import { openSupplier } from '../../serving/column-supplier.js';
import { decodeForScoring } from '../../serving/raw-records.js';
import { openSource } from '../../training/input/open-source.js';
import type { JoinedReading, ModelOnFiles } from '../../training/scoring/model-on-files.js';
import { openForScoring } from '../../training/scoring/scoring.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { loadConfig } from '../settings/load.js';
import type { Override } from '../settings/parse.js';
import { serviceOnlySettings } from '../settings/schema.js';
import { dropJoinOfTopics, forJoiningOnly, useOutcomeFiles } from './outcome-files.js';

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
    (settings) => {
      useOutcomeFiles(settings, flags);
      dropJoinOfTopics(settings);
    },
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
  async function* readJoined(reading: JoinedReading): AsyncIterable<Piece> {
    const source = await openSource(forJoiningOnly(config), decoders.format, log, { isDryRun: true });
    try {
      yield* source.read({
        ...reading,
        resume: async (partitions) => partitions.map(({ origin }) => position(origin)),
      });
    } finally {
      await source.close();
    }
  }
  return { model: { ...stored, spec }, patterns, files, readJoined, config, decoders, supplier, log };
}
