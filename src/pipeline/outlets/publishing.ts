import type { PipelineConfig } from '../../config/schema.js';
import { connectionFor } from '../../config/serving.js';
import type { Log } from '../../log.js';
import { type Editions, liveEditions, Publisher } from '../../serving/publisher.js';
import { fileOfModel } from '../../serving/watched-files.js';
import { Cluster } from '../../shards/cluster.js';
import type { ThreadPool } from '../../workers/pool.js';
import { openClients, type ShardGroup } from '../shard-group.js';

/** Its scans go over links of their own, so that the trainer's heartbeats do not wait behind them. */
async function editionsOf(shards: ShardGroup, name?: string): Promise<Editions> {
  const live = liveEditions(new Cluster(await openClients(shards.connect)), name);
  const newest: Editions['newest'] = async () => {
    const held = await shards.guard?.edition();
    return held && (name ?? held.model.name) === held.model.name ? held : live.newest();
  };
  return { ...live, newest };
}

export async function publishModel(path: string, every: number, shards: ShardGroup, log: Log): Promise<Publisher> {
  return Publisher.start(await editionsOf(shards), path, every, log);
}

/** A model's own file, beside the champion's. */
export async function publishNamed(
  path: string,
  name: string,
  every: number,
  shards: ShardGroup,
  log: Log,
): Promise<Publisher> {
  return Publisher.start(await editionsOf(shards, name), fileOfModel(path, name), every, log);
}

/** Has the workers' progressive predictions written to their topic. */
export async function publishPredictions(
  config: PipelineConfig,
  pool: ThreadPool,
  log: Log,
): Promise<{ close(): Promise<void> } | undefined> {
  const { predictions } = config.publish;
  if (!predictions) return undefined;
  const [{ TopicWriter }, { FIRST_CONTACT_MS }] = await Promise.all([
    import('../../sources/kafka/producer.js'),
    import('../../sources/kafka/client.js'),
  ]);
  const connection = connectionFor(predictions, config);
  const writer = new TopicWriter(
    connection,
    predictions.topic,
    { timeout: connection.timeout, firstTimeout: FIRST_CONTACT_MS },
    log,
  );
  pool.onPredicted = (messages) => writer.send(messages);
  return writer;
}
