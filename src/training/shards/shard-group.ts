import { existsSync } from 'node:fs';
import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { readSecurity } from '../../base/secrets.js';
import { holdsCheckpoints, shardFolder, shardFoldersIn } from '../../parameter-server/checkpoints/folder.js';
import { Cluster } from '../../parameter-server/client/cluster.js';
import { EmbeddedShard } from '../../parameter-server/client/embedded-shard.js';
import { ShardClient, settleAll } from '../../parameter-server/client/shard-client.js';
import { type Endpoint, openLink } from '../../parameter-server/rpc/endpoint.js';
import { createMeter, type TrafficMeter } from '../../parameter-server/rpc/traffic-meter.js';
import { defaultTableBytes } from '../../parameter-server/table/memory-budget.js';
import { sourceTraits } from '../interfaces/connector.js';
import type { ServingHold } from '../interfaces/serving-hold.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { lockState } from './state-lock.js';

/** A pipeline's shards, whether they are threads of this process or other processes. */
export interface ShardGroup {
  cluster: Cluster;
  /** Counts the bytes on the connections, if they have wire filters. */
  meter?: TrafficMeter;
  /** Set if an extension may keep the live model from callers. */
  hold?: ServingHold;
  /** Returns the endpoint of a new connection to each shard. */
  connect(): Promise<{ name: string; endpoint: Endpoint }[]>;
  close(): Promise<void>;
}

export async function openClients(connect: ShardGroup['connect']): Promise<ShardClient[]> {
  return Promise.all(
    (await connect()).map(async ({ name, endpoint }) => new ShardClient(await openLink(endpoint), name)),
  );
}

async function groupOf(connect: ShardGroup['connect'], release: () => Promise<unknown>): Promise<ShardGroup> {
  const clients = await openClients(connect);
  const close = async (): Promise<void> => {
    for (const { link } of clients) link.close();
    await release();
  };
  return { cluster: new Cluster(clients), connect, close };
}

export async function reachShards(
  { addresses = [], tls, token, filters }: PipelineConfig['shards'],
  timeout: number,
): Promise<ShardGroup> {
  const security = readSecurity(tls, token, 'shards');
  const filtering = filters ? { filters, meter: createMeter() } : undefined;
  const group = await groupOf(
    async () => addresses.map((address) => ({ name: address, endpoint: { address, security, timeout, filtering } })),
    async () => {},
  );
  return { ...group, meter: filtering?.meter };
}

/** Returns `shards.count`, or else the number of shards that the state folder holds. */
export function embeddedCount({ shards, state: { dir } }: PipelineConfig): number {
  if (!dir) return shards.count ?? 1;
  const stored = shardFoldersIn(dir);
  const indexOf = (folder: string): number => Number(/shard-(\d+)$/.exec(folder.slice(dir.length))?.[1] ?? 0);
  const count = shards.count ?? Math.max(0, ...stored.map(indexOf)) + 1;
  const expected = Array.from({ length: count }, (_, index) => shardFolder(dir, index));
  if (count === 1) expected.push(dir);
  if (stored.some((folder) => !expected.includes(folder)))
    throw usageError(
      `${dir} holds the state of another number of shards than ${count}. Set shards as it was, or convert the state with "freshet reshard".`,
    );
  return count;
}

async function embedShards(config: PipelineConfig, log: Log, stop?: AbortSignal): Promise<ShardGroup> {
  const { dir } = config.state;
  const count = embeddedCount(config);
  // The folder of a single shard process can be used as it is, and the shard then takes the lock itself.
  const isOwnFolder = dir !== undefined && existsSync(dir) && holdsCheckpoints(dir);
  const lock = dir && !isOwnFolder ? await lockState(dir, config, log, stop) : undefined;
  const memoryBudget = defaultTableBytes() / count;
  const shards = Array.from(
    { length: count },
    (_, index) =>
      new EmbeddedShard(
        {
          index,
          count,
          memoryBudget,
          module: config.model.module,
          folder: dir && (isOwnFolder ? dir : shardFolder(dir, index)),
        },
        log,
      ),
  );
  const release = (): Promise<unknown> => settleAll(shards.map((shard) => shard.close())).finally(() => lock?.close());
  const connect: ShardGroup['connect'] = () =>
    Promise.all(shards.map(async (shard, index) => ({ name: String(index), endpoint: await shard.endpoint() })));
  try {
    await settleAll(shards.map(({ opened }) => opened));
    return await groupOf(connect, release);
  } catch (error) {
    await release().catch(() => {});
    throw error;
  }
}

/** A service waits long for a shard to return. A finite run, which someone is probably watching, gives up sooner. */
export function shardTimeout(config: PipelineConfig): number {
  return config.shards.timeout ?? (sourceTraits(config).hasEnd ? 30_000 : 600_000);
}

/**
 * Connects to shard processes, or starts embedded shards. With `stop`, it may wait for a state folder that is in use.
 */
export function openShards(config: PipelineConfig, log: Log, stop?: AbortSignal): Promise<ShardGroup> {
  return config.shards.addresses ? reachShards(config.shards, shardTimeout(config)) : embedShards(config, log, stop);
}
