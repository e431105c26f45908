import type { PipelineConfig } from '../../config/schema.js';
import { connectionFor } from '../../config/serving.js';
import { failure } from '../../errors.js';
import type { Log } from '../../log.js';
import { type Editions, liveEditions, Publisher } from '../../serving/publisher.js';
import { fileOfModel } from '../../serving/watched-files.js';
import { Cluster } from '../../shards/cluster.js';
import type { Model } from '../../storage/model-file.js';
import type { ThreadPool } from '../../workers/pool.js';
import type { Guard } from '../guard/guard.js';
import { openClients, type ShardGroup } from '../shard-group.js';

type Holder = Pick<Guard, 'edition' | 'standIn'>;

/** A large model takes longer to read than a broken feed takes to ruin it. */
async function* untilHeld(blocks: Model['blocks'], guard: Holder): AsyncIterable<Int32Array> {
  for await (const block of blocks) {
    if (guard.standIn()) throw failure('the guard began to hold while the live model was read. Its snapshot follows.');
    yield block;
  }
}

/** During a hold, the snapshot takes the place of the champion and of the model of its name. */
export function guardedEditions(live: Editions, guard: Holder, name?: string): Editions {
  const newest: Editions['newest'] = async () => {
    const held = await guard.edition();
    if (held) return (name ?? held.model.name) === held.model.name ? held : live.newest();
    const edition = await live.newest();
    return edition && { ...edition, model: { ...edition.model, blocks: untilHeld(edition.model.blocks, guard) } };
  };
  return { ...live, newest };
}

/** Its scans go over links of their own, so that the trainer's heartbeats do not wait behind them. */
async function editionsOf({ connect, guard }: ShardGroup, name?: string): Promise<Editions> {
  const live = liveEditions(new Cluster(await openClients(connect)), name);
  return guard ? guardedEditions(live, guard, name) : live;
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
