import type { Log } from '../../base/log.js';
import { isOutOfReach } from '../../base/storage/storage.js';
import { within } from '../../base/waiting.js';
import { FallbackModelSource } from '../../serving/fallback.js';
import { LiveShards } from '../../serving/live-shards.js';
import type { ModelSource } from '../../serving/predictor.js';
import { WatchedFile } from '../../serving/watched-file.js';
import { fileOfModel, WatchedFiles } from '../../serving/watched-files.js';
import { modelNames, publishedFilesOf } from '../interfaces/extension.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { openClients, type ShardGroup } from '../shards/shard-group.js';
import { ownModelAt } from './published-model.js';

const FIRST_REFRESH_MS = 1000;

export function watchFile(path: string, config: PipelineConfig, log: Log): WatchedFile {
  const watched = new WatchedFile(path, log);
  watched.watch(config.serving.reloadEvery);
  return watched;
}

/** Watches the pipeline's published file, if there is one to fall back on. */
export async function watchPublished(config: PipelineConfig, log: Log): Promise<WatchedFile | undefined> {
  const { path } = publishedFilesOf(config);
  try {
    return path && (await ownModelAt(path, config)) ? watchFile(path, config, log) : undefined;
  } catch (error) {
    // The caller asks again for as long as it needs the file.
    if (isOutOfReach(error)) return undefined;
    throw error;
  }
}

/** Watches a model file. A missing file is not an error, since a trainer may be about to publish it. */
export function watchModel(path: string, config: PipelineConfig, log: Log): WatchedFile | WatchedFiles {
  const watch = (file: string): WatchedFile => watchFile(file, config, log);
  if (!publishedFilesOf(config).everyModel) return watch(path);
  return new WatchedFiles(
    watch(path),
    new Map(modelNames(config).map((name) => [name, watch(fileOfModel(path, name))])),
  );
}

/** Serves from the shards over separate connections, so that predictions never wait behind a checkpoint or a scan. */
export async function followShards(shards: ShardGroup, config: PipelineConfig, log: Log): Promise<ModelSource> {
  const { name, serving } = config;
  const live = new LiveShards(await openClients(shards.connect), {
    name,
    mayDegrade: serving.onMissingShard === 'degrade',
    // A request may have to wait for the previous round of pulls before its own starts.
    shardTimeout: serving.timeout / 2,
    log,
  });
  if (!shards.hold && !publishedFilesOf(config).path) return live;
  const models = new FallbackModelSource(live, { hold: shards.hold, openFile: () => watchPublished(config, log) });
  // A process that has lost its state should answer its very first request from the file.
  await within(
    FIRST_REFRESH_MS,
    live.refresh().then(() => models.refresh(false)),
  );
  return models;
}
