import type { Source } from '../../records/stream/source.js';
import type { SourceContext } from '../../training/interfaces/connector.js';
import { workerCount } from '../../training/workers/pool.js';
import { DividedFiles } from './divided-files.js';
import { listFiles } from './file-list.js';
import { TrainingFiles } from './order/training-files.js';

export async function openTrainingFiles(context: SourceContext): Promise<Source> {
  const { config, decodedFormat, log } = context;
  const { input, training, seed } = config;
  const { epochs, partition: scheme } = training;
  const files = await listFiles(config.source.files ?? []);
  // A command that shows the records needs all their columns.
  const settings = context.isDryRun ? undefined : config;
  const source = new TrainingFiles(files, { input, epochs, decodedFormat, settings, log }, context);
  await source.estimate();
  if (scheme === 'stream') return source;
  return new DividedFiles(source, { scheme, seed, workers: workerCount(training) }, training);
}
