import type { DefineMetric } from '../../base/metrics.js';
import { connectionFor } from '../../kafka/pipeline.js';
import { Cluster } from '../../parameter-server/client/cluster.js';
import { liveModelVersions, type ModelVersionSource } from '../../serving/model-versions.js';
import { fileOfModel } from '../../serving/watched-files.js';
import { modelNames } from '../../training/interfaces/extension.js';
import type { RunContext, RunningExtension } from '../../training/interfaces/run-context.js';
import { openClients } from '../../training/shards/shard-group.js';
import { versionsUnderHold } from './held-versions.js';
import { PublishedFile } from './published-file.js';
import { Publisher } from './publisher.js';

/** Returns the versions of the champion, or of the model called `name`. */
async function versionsOf(
  { shards, latestFit }: RunContext,
  mayReplaceOthers: () => boolean,
  name?: string,
): Promise<ModelVersionSource> {
  if (!shards) return { newest: async () => latestFit?.() };
  // Scans use connections of their own, so that the trainer's heartbeats do not wait behind them.
  const live = { ...liveModelVersions(new Cluster(await openClients(shards.connect)), name), mayReplaceOthers };
  return shards.hold ? versionsUnderHold(live, shards.hold, name) : live;
}

/** Starts one publisher for each file. The champion's comes first. */
async function startPublishers(run: RunContext, path: string): Promise<Publisher[]> {
  const { config, log } = run;
  // A trainer that has learned nothing may be waiting for its predecessor, whose published file is the better one.
  let mayReplaceOthers = false;
  run.results$.subscribe(({ examples, earlyRows = 0 }) => {
    mayReplaceOthers ||= examples + earlyRows > 0;
  });
  const publishers: Publisher[] = [];
  run.events$.subscribe(({ type }) => {
    if (type === 'modelAccepted') mayReplaceOthers = true;
    if (type === 'servedModelChanged') for (const publisher of publishers) void publisher.publishNow();
  });
  for (const name of [undefined, ...(config.publish.everyModel ? modelNames(config) : [])]) {
    const file = await PublishedFile.claim(name === undefined ? path : fileOfModel(path, name), config);
    const publisher = new Publisher(
      await versionsOf(run, () => mayReplaceOthers, name),
      file,
      config.publish.every,
      log,
    );
    run.onClose(() => publisher.close());
    publishers.push(publisher);
  }
  return publishers;
}

async function openPredictionsTopic(run: RunContext): Promise<RunningExtension['takePredictions']> {
  const { config, log } = run;
  const { predictions } = config.publish;
  if (!predictions) return undefined;
  const { TopicWriter } = await import('../../kafka/producer.js');
  const { FIRST_CONTACT_TIMEOUT_MS } = await import('../../kafka/client/client.js');
  const connection = connectionFor(predictions, config);
  // A prediction that is too large for the topic is dropped, and its example is still learned.
  const options = { timeout: connection.timeout, firstTimeout: FIRST_CONTACT_TIMEOUT_MS, shorten: () => undefined };
  const writer = new TopicWriter(connection, predictions.topic, options, log);
  run.onClose(() => writer.close());
  return (messages) => writer.send(messages);
}

function defineMetrics(publisher: Publisher, define: DefineMetric): void {
  define('publishes_total', 'Times that the model file was published', [], () => publisher.published);
  define('publish_failures_total', 'Times that the model file could not be published', [], () => publisher.failures);
  define(
    'publish_timestamp_seconds',
    'When the model file was last published',
    [],
    () => publisher.publishedAt && publisher.publishedAt / 1000,
  );
}

export async function startPublishing(run: RunContext): Promise<RunningExtension> {
  const { file } = run.config.publish;
  const takePredictions = await openPredictionsTopic(run);
  const publishers = file ? await startPublishers(run, file) : [];
  return {
    takePredictions,
    problems: () => publishers.flatMap((publisher) => publisher.problems()),
    defineMetrics(define) {
      if (file) defineMetrics(publishers[0], define);
    },
    async conclude({ wasStopped }) {
      for (const publisher of publishers) await publisher.finish(wasStopped);
      return {};
    },
  };
}
