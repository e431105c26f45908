import { usageError } from '../../base/errors.js';
import { plainLog, SILENT_LOG } from '../../base/log.js';
import { loadUserCode } from '../../learning/model-type.js';
import type { InputConfig } from '../../records/settings.js';
import { PredictionService } from '../../serving/service.js';
import { WatchedFile } from '../../serving/watched-file.js';
import { placeholderSource } from '../components.js';
import { LIBRARY_LIMITS, predictingWith } from './predicting.js';
import type { Model, ModelOptions } from './types.js';

/** Validates the `input` option as the `input` section of a pipeline. */
async function parseInput(input: Record<string, unknown>): Promise<InputConfig> {
  const { parsePipeline, resolvePaths } = await import('../settings/parse.js');
  return parsePipeline(resolvePaths({ input, source: placeholderSource() }, '.'), 'the options').input;
}

export async function openModel(
  path: string,
  { reloadEvery, module, input, log: logger = SILENT_LOG }: ModelOptions,
): Promise<Model<unknown>> {
  const log = plainLog(logger);
  if (reloadEvery !== undefined && !(reloadEvery >= 1 && reloadEvery < 2 ** 31))
    throw usageError(`reloadEvery is ${reloadEvery}. Give a number of milliseconds, such as 1000.`);
  const inputConfig = input && (await parseInput(input));
  await loadUserCode(module);
  const file = new WatchedFile(path, log);
  await file.load();
  if (reloadEvery) file.watch(reloadEvery);
  const service = new PredictionService(file, LIBRARY_LIMITS, log, inputConfig);
  return {
    ...predictingWith(() => service),
    get name() {
      return file.current().name;
    },
    get version() {
      return file.current().version;
    },
    get ageSeconds() {
      return Math.max(0, Date.now() - (file.state().writtenAt as number)) / 1000;
    },
    close: () => file.close(),
  };
}
