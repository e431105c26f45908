import type { Source } from '../../records/stream/source.js';
import type { SourceContext } from '../../training/interfaces/connector.js';
import { workerCount } from '../../training/workers/pool.js';
import { DividedFiles } from './divided-files.js';
import { FileSource } from './source.js';

export async function openTrainingFiles({ config, decodedFormat, log }: SourceContext): Promise<Source> {
  const { input, training, seed } = config;
  const { epochs, partition: scheme } = training;
  const source = await FileSource.open(config.source.files ?? [], {
    input,
    epochs,
    decodedFormat,
    settings: config,
    log,
  });
  await source.estimate();
  if (scheme === 'stream') return source;
  return new DividedFiles(source, { scheme, seed, workers: workerCount(training) }, training);
}
