import type { Log } from '../base/log.js';
import { DividedFiles } from '../connectors/files/divided-files.js';
import { FileSource } from '../connectors/files/source.js';
import { SimulatorSource } from '../connectors/simulator/source.js';
import { RECORD_KEY } from '../extensions/label-join/settings.js';
import type { Layout } from '../records/spec.js';
import { DeadLetterFile, type DeadLetters } from '../records/stream/dead-letters.js';
import type { Source } from '../records/stream/source.js';
import { groupOf } from './settings/default-state.js';
import type { PipelineConfig } from './settings/pipeline.js';
import { isSolverType } from './settings/solvers.js';
import { workerCount } from './workers/pool.js';

export async function openSource(
  config: PipelineConfig,
  decodedFormat: Layout['format'] | undefined,
  log: Log,
): Promise<Source> {
  const examples = await openExamples(config, decodedFormat, log);
  return config.outcomes
    ? (await import('../extensions/label-join/open.js')).joinOutcomes(examples, config, log)
    : examples;
}

/** Kafka's modules load only for a Kafka source. */
async function openExamples(
  config: PipelineConfig,
  decodedFormat: Layout['format'] | undefined,
  log: Log,
): Promise<Source> {
  const { kafka, files, simulate } = config.source;
  const { input } = config;
  if (simulate) return new SimulatorSource(simulate, simulate.seed ?? config.seed);
  if (!kafka) {
    const { training, seed } = config;
    const { epochs, partition: scheme } = training;
    const source = await (await FileSource.open(files ?? [], { input, epochs, decodedFormat, log })).estimate();
    return scheme === 'stream'
      ? source
      : new DividedFiles(source, { scheme, seed, workers: workerCount(training) }, training);
  }
  const { KafkaSource } = await import('../kafka/consumer/source.js');
  const group = groupOf(config);
  const keepsTimes = config.outcomes !== undefined && config.outcomes.time === undefined;
  const keepsKeys = config.outcomes?.key === RECORD_KEY;
  const isAlone = !config.shards.addresses || isSolverType(config.model.type);
  return KafkaSource.open(kafka, {
    input,
    group,
    isAlone,
    pipeline: config.name,
    decodedFormat,
    keepsKeys,
    keepsTimes,
    log,
  });
}

export async function openDeadLetters(
  { input: { deadLetters }, source: { kafka } }: PipelineConfig,
  log: Log,
): Promise<DeadLetters | undefined> {
  if (deadLetters?.file) return new DeadLetterFile(deadLetters.file, deadLetters.maxBytes);
  if (!deadLetters?.topic || !kafka) return undefined;
  const { deadLetterTopic } = await import('../kafka/dead-letter-topic.js');
  return deadLetterTopic(kafka, deadLetters.topic, log);
}
