import { modelNames } from '../../config/challengers.js';
import type { PipelineConfig } from '../../config/schema.js';
import type { Log } from '../../log.js';
import { LiveShards } from '../../serving/live-shards.js';
import type { ModelSource } from '../../serving/predictor.js';
import { WatchedFile } from '../../serving/watched-file.js';
import { fileOfModel, WatchedFiles } from '../../serving/watched-files.js';
import { openClients, type ShardGroup } from '../shard-group.js';

/** A file that is not there yet is waited for, since a trainer may be about to publish it. */
export function watchModel(path: string, config: PipelineConfig, log: Log): WatchedFile | WatchedFiles {
  const watch = (file: string): WatchedFile => {
    const watched = new WatchedFile(file, log);
    watched.watch(config.serving.reloadEvery);
    return watched;
  };
  if (!config.publish.everyModel) return watch(path);
  return new WatchedFiles(
    watch(path),
    new Map(modelNames(config).map((name) => [name, watch(fileOfModel(path, name))])),
  );
}

/** Predictions have links of their own, so that they never wait behind a checkpoint or a scan. */
export async function followShards(
  shards: ShardGroup,
  { name, serving }: PipelineConfig,
  log: Log,
): Promise<LiveShards> {
  const mayDegrade = serving.onMissingShard === 'degrade';
  const standIn = (): ModelSource | undefined => shards.guard?.standIn();
  // A request may have to wait out the round before its own.
  return new LiveShards(await openClients(shards.connect), {
    name,
    mayDegrade,
    patience: serving.timeout / 2,
    log,
    standIn,
  });
}
