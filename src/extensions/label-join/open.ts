import { tmpdir } from 'node:os';
import { FreshetError } from '../../base/errors.js';
import { connectionFor } from '../../kafka/pipeline.js';
import type { KafkaConfig } from '../../kafka/settings.js';
import { loadDecoders } from '../../records/decoders.js';
import { KeyTimeReader } from '../../records/key-time/reader.js';
import type { InputConfig } from '../../records/settings.js';
import type { Layout } from '../../records/spec.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Source } from '../../records/stream/source.js';
import { openFiles, type SourceContext } from '../../training/interfaces/connector.js';
import { openOutcomeFiles } from './backfill-outcomes.js';
import type { JoinContext, OutcomeFiles } from './context.js';
import { FileJoin } from './file-join.js';
import { InputCheck } from './input-check.js';
import { type OutcomesConfig, outcomeInput } from './settings.js';
import { isShared } from './shared-source.js';

/** The scale of squared loss ignores the most extreme 1% of the labels, which must not be all that are above 0. */
const MIN_SHARE_FOR_SQUARED = 0.05;

/** The readers' errors name the settings of the examples, so this rewrites them to the settings of the outcomes. */
function rethrowForOutcomes(error: unknown): never {
  if (!(error instanceof FreshetError)) throw error;
  throw new FreshetError(
    error.code,
    error.message.replace(/(?<![\w./])(source\.kafka|input)\./g, 'outcomes.$1.'),
    error,
  );
}

/** The layout depends only on the settings, so that all trainers agree whichever records they read first. */
function topicLayout({ format, columns, delimiter = ',' }: InputConfig, decoded: Layout['format'] | undefined): Layout {
  if (decoded) return { format: decoded };
  if (columns) return { format: 'csv', columns, delimiter: delimiter === 'tab' ? '\t' : delimiter };
  return { format: format === 'auto' ? 'json' : format };
}

async function openJoin(examples: Source, { config, log, keepsTimes = false }: SourceContext): Promise<Source> {
  const settings = config.outcomes as OutcomesConfig;
  const input = outcomeInput(config, settings);
  const decoders = await loadDecoders(input, log).catch(rethrowForOutcomes);
  // The workers apply the filter of the user's module to the examples.
  const exampleDecoders = { ...(await loadDecoders(config.input, log)), filter: undefined };
  const { key, time, timeUnit } = settings;
  const keyReaders = {
    examples: new KeyTimeReader({ ...config.input, key, time, timeUnit }, exampleDecoders),
    outcomes: new KeyTimeReader(
      {
        ...input,
        key: settings.input.key ?? key,
        time: settings.input.time ?? time,
        timeUnit,
        value: settings.value,
        id: settings.id,
        section: 'outcomes.input',
      },
      decoders,
    ),
  };
  const cancel = (): void => {
    for (const one of [decoders, exampleDecoders]) one.cancel();
  };
  const { maxRejectedShare } = config.input;
  const context: JoinContext = {
    settings,
    keyReaders,
    inputCheck: new InputCheck(config.input),
    cancel,
    maxRejectedShare,
    minShare: config.model.loss === 'squared' ? MIN_SHARE_FOR_SQUARED : 0,
    log,
  };
  const { files = [], kafka } = settings.source;
  if (!kafka) {
    const outcomes = await openFiles(files, { input, epochs: 1, decodedFormat: decoders.format, log });
    return new FileJoin(examples as FileSet, outcomes, context);
  }
  const [{ TopicReader }, { TopicJoin }] = await Promise.all([import('./topic-reader.js'), import('./topic-join.js')]);
  const own = config.source.kafka as KafkaConfig;
  const topics = {
    examples: new TopicReader(own, config.input, log),
    outcomes: new TopicReader({ ...own, ...connectionFor(kafka, config), topic: [kafka.topic] }, input, log),
  };
  const until = config.source.backfill?.until;
  const sharedPaths = isShared(config, settings) ? config.source.backfill?.files : undefined;
  const outcomePaths = settings.source.backfill?.files ?? sharedPaths;
  const openBackfilled = (signal: AbortSignal): Promise<OutcomeFiles> =>
    openOutcomeFiles(outcomePaths ?? [], input, decoders, context, signal).catch((error: unknown) => {
      if (!(error instanceof FreshetError)) throw error;
      throw new FreshetError(error.code, `outcomes.source.backfill.files: ${error.message}`, error);
    });
  const joined = new TopicJoin({
    ...context,
    examples,
    backfill: until === undefined ? undefined : { until, openOutcomeFiles: outcomePaths && openBackfilled },
    topics,
    keepsTimes,
    onGap: own.onGap,
    outcomeLayout: topicLayout(input, decoders.format),
    spillDir: settings.spillDir ?? config.state.dir ?? tmpdir(),
  }).asSource();
  try {
    await topics.outcomes.describe().catch(rethrowForOutcomes);
  } catch (error) {
    await joined.close();
    throw error;
  }
  return joined;
}

/** Returns a source whose pieces carry labels from `outcomes`. Closing that source also closes `examples`. */
export async function joinOutcomes(examples: Source, context: SourceContext): Promise<Source> {
  try {
    return await openJoin(examples, context);
  } catch (error) {
    await examples.close();
    throw error;
  }
}
