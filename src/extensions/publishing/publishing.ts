import { failure } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Model } from '../../learning/model-file.js';
import { Cluster } from '../../parameter-server/client/cluster.js';
import { PublishedFile } from '../../serving/published-file.js';
import { connectionFor } from '../../serving/settings.js';
import { fileOfModel } from '../../serving/watched-files.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { openClients, type ShardGroup } from '../../training/shard-group.js';
import type { ThreadPool } from '../../training/workers/pool.js';
import type { Guard } from '../guard/guard.js';
import { type Editions, liveEditions, Publisher } from './publisher.js';

type Holder = Pick<Guard, 'snapshotEdition' | 'isHolding'>;

/** A large model takes longer to read than a broken feed takes to ruin it. */
async function* untilHeld(blocks: Model['blocks'], guard: Holder): AsyncIterable<Int32Array> {
  for await (const block of blocks) {
    if (guard.isHolding) throw failure('the guard began to hold while the live model was read. Its snapshot follows.');
    yield block;
  }
}

/** During a hold, the snapshot takes the place of the champion and of the model of its name. */
export function guardedEditions(live: Editions, guard: Holder, name?: string): Editions {
  const newest: Editions['newest'] = async () => {
    if (guard.isHolding) {
      const snapshot = await guard.snapshotEdition();
      return name === undefined || name === snapshot?.model.name ? snapshot : live.newest();
    }
    const edition = await live.newest();
    return edition && { ...edition, model: { ...edition.model, blocks: untilHeld(edition.model.blocks, guard) } };
  };
  return { ...live, newest };
}

export interface PublishingParts {
  config: PipelineConfig;
  shards: ShardGroup;
  log: Log;
  mayReplaceOthers(): boolean;
}

/** Publishes the champion at `path`, or with `name` that model in a file beside it. */
export async function publishModel(parts: PublishingParts, path: string, name?: string): Promise<Publisher> {
  const { config, shards, log, mayReplaceOthers } = parts;
  const file = await PublishedFile.claim(name === undefined ? path : fileOfModel(path, name), config);
  // Its scans go over links of their own, so that the trainer's heartbeats do not wait behind them.
  const live = { ...liveEditions(new Cluster(await openClients(shards.connect)), name), mayReplaceOthers };
  const editions = shards.guard ? guardedEditions(live, shards.guard, name) : live;
  return new Publisher(editions, file, config.publish.every, log);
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
    import('../../kafka/producer.js'),
    import('../../kafka/client/client.js'),
  ]);
  const connection = connectionFor(predictions, config);
  const writer = new TopicWriter(
    connection,
    predictions.topic,
    // A prediction that the topic cannot hold is left out, and its example is learned all the same.
    { timeout: connection.timeout, firstTimeout: FIRST_CONTACT_MS, shorten: () => undefined },
    log,
  );
  pool.onPredicted = (messages) => writer.send(messages);
  return writer;
}
