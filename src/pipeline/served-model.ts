import type { PipelineConfig } from '../config/schema.js';
import type { Log } from '../log.js';
import { LiveShards } from '../serving/live-shards.js';
import { WatchedFile } from '../serving/watched-file.js';
import { openClients, type ShardGroup } from './shard-group.js';

/** A file that is not there yet is waited for, since a trainer may be about to publish it. */
export function watchModel(path: string, { serving }: PipelineConfig, log: Log): WatchedFile {
  const file = new WatchedFile(path, log);
  file.watch(serving.reloadEvery);
  return file;
}

/** Predictions have links of their own, so that they never wait behind a checkpoint or a scan. */
export async function followShards(
  shards: ShardGroup,
  { name, serving }: PipelineConfig,
  log: Log,
): Promise<LiveShards> {
  const mayDegrade = serving.onMissingShard === 'degrade';
  // A request may have to wait out the round before its own.
  return new LiveShards(await openClients(shards.connect), { name, mayDegrade, patience: serving.timeout / 2, log });
}
