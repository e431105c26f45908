import { failure, isInterruption, messageOf, usageError } from '../../base/errors.js';
import type { Flags } from '../../base/process.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import { reachShards, type ShardGroup } from '../../training/shards/shard-group.js';
import { placeholderSource } from '../components.js';
import { loadConfig } from '../settings/load.js';
import type { Override } from '../settings/parse.js';

const COMMAND_TIMEOUT_MS = 120_000;

/** Runs a command's work on shard processes. Their addresses, TLS and token come from arguments, --pipeline and --set. */
export async function withLiveShards<Result>(
  addresses: string[],
  flags: Flags,
  work: (cluster: Cluster, shards: ShardGroup) => Promise<Result>,
): Promise<Result> {
  const pipeline = flags.pipeline as string | undefined;
  const overrides: Override[] = pipeline ? [] : [['source', placeholderSource()]];
  if (addresses.length > 0) overrides.push(['shards.addresses', addresses.join()]);
  // Here `--model` names one of the shards' models, so it must not be read as `model.type`.
  const { shards } = await loadConfig(pipeline, { ...flags, model: undefined }, overrides);
  if (!shards.addresses)
    throw usageError(
      'No shard is named. Give their addresses, or --pipeline with a file that lists them. A pipeline without shard processes keeps its model in its state folder.',
    );
  const group = await reachShards(shards, shards.timeout ?? COMMAND_TIMEOUT_MS);
  try {
    return await work(group.cluster, group);
  } catch (error) {
    if (!isInterruption(error)) throw error;
    throw failure(
      `Giving up: ${messageOf(error)}. Check that the shards run and that shards.tls matches their TLS settings.`,
      error,
    );
  } finally {
    await group.close();
  }
}
