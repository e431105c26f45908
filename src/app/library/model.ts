import { usageError } from '../../base/errors.js';
import { plainLog, SILENT_LOG } from '../../base/log.js';
import { loadUserCode } from '../../learning/model-type.js';
import { openChooser } from '../../serving/chooser.js';
import { PredictionService } from '../../serving/service.js';
import { WatchedFile } from '../../serving/watched-file.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { placeholderSource } from '../components.js';
import { LIBRARY_LIMITS, predictingWith } from './predicting.js';
import type { Model, ModelOptions } from './types.js';

/** Validates options as the sections of a pipeline that have their names. */
async function parseSections(sections: Pick<ModelOptions, 'input' | 'serving'>): Promise<PipelineConfig> {
  const { parsePipeline, resolvePaths } = await import('../settings/parse.js');
  return parsePipeline(resolvePaths({ ...sections, source: placeholderSource() }, '.'), 'the options');
}

export async function openModel(
  path: string,
  { reloadEvery, module, input, serving, log: logger = SILENT_LOG }: ModelOptions,
): Promise<Model<unknown>> {
  const log = plainLog(logger);
  if (reloadEvery !== undefined && !(reloadEvery >= 1 && reloadEvery < 2 ** 31))
    throw usageError(`reloadEvery is ${reloadEvery}. Give a number of milliseconds, such as 1000.`);
  const config = (input || serving) && (await parseSections({ input: input ?? {}, serving: serving ?? {} }));
  await loadUserCode(module);
  const file = new WatchedFile(path, log);
  await file.load();
  const chooser = config && (await openChooser(config, log));
  if (reloadEvery) file.watch(reloadEvery);
  const service = new PredictionService(file, LIBRARY_LIMITS, log, config?.input, chooser);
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
    async close() {
      await Promise.all([file.close(), chooser?.close()]);
    },
  };
}
