import { once } from 'node:events';
import { usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { stopSignal } from '../../../base/process.js';
import { isS3 } from '../../../base/storage/paths.js';
import { isModelFile, readModel } from '../../../learning/model-file.js';
import { isSolverType } from '../../../learning/model-type.js';
import type { ModelSource } from '../../../serving/predictor.js';
import { Server } from '../../../serving/server.js';
import { WatchedFile } from '../../../serving/watched-file.js';
import { allExtensions, publishedFilesOf } from '../../../training/interfaces/extension.js';
import { followShards, watchModel } from '../../../training/serving/model-sources.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { reachShards } from '../../../training/shards/shard-group.js';
import { placeholderSource } from '../../components.js';
import { loadConfig } from '../../settings/load.js';
import type { Override } from '../../settings/parse.js';

/** A connection to a shard that has been silent this long is reopened. */
const CONNECTION_TIMEOUT_MS = 10_000;

function overridesOf({ listen, grpc, admin, tlsCert, tlsKey, tlsCa, tokenFile, insecure }: Flags): Override[] {
  const given: Override[] = [
    ['http.listen', listen],
    ['grpc.listen', grpc],
    ['admin.listen', admin],
    ['serving.tls.cert', tlsCert],
    ['serving.tls.key', tlsKey],
    ['serving.tls.ca', tlsCa],
    ['serving.token', tokenFile && { file: tokenFile }],
    ['serving.insecure', insecure],
  ];
  return given.filter(([, value]) => value !== undefined);
}

async function fromFile(path: string, flags: Flags, log: Log): Promise<[PipelineConfig, ModelSource]> {
  const pipeline = flags.pipeline as string | undefined;
  const { name } = await readModel(path);
  const defaults: Override[] = [
    ['name', name],
    ['source', placeholderSource()],
  ];
  const config = await loadConfig(pipeline, flags, [...(pipeline ? [] : defaults), ...overridesOf(flags)]);
  const file = new WatchedFile(path, log);
  await file.load();
  file.watch(config.serving.reloadEvery);
  return [config, file];
}

async function fromPipeline(path: string, flags: Flags, log: Log): Promise<[PipelineConfig, ModelSource]> {
  if (flags.pipeline) throw usageError(`--pipeline goes with a model file, and ${path} is not one. Drop one of them.`);
  const config = await loadConfig(path, flags, overridesOf(flags));
  const { serving, shards } = config;
  const isSolver = isSolverType(config.model.type);
  // A trainer sets a hold, and other processes see it only through the file that the trainer publishes.
  const canBeHeld = allExtensions().some((extension) => extension.canHold?.(config));
  const canServeLive = shards.addresses && !isSolver && !canBeHeld;
  const file = serving.model ?? (canServeLive ? undefined : publishedFilesOf(config).path);
  if (file) return [config, watchModel(file, config, log)];
  if (isSolver) throw usageError(`A solver's model is served from a file. Set publish.file in ${path}.`);
  if (canBeHeld && shards.addresses)
    throw usageError(
      `The guard of ${path} cannot hold a server of live shards. Set publish.file, or add --set guard=null.`,
    );
  if (!shards.addresses) {
    const remedy =
      '"freshet run" answers predictions itself. For a separate server, set shards.addresses or publish.file';
    throw usageError(`The shards of ${path} are embedded in its trainer. ${remedy}.`);
  }
  return [config, await followShards(await reachShards(shards, CONNECTION_TIMEOUT_MS), config, log)];
}

export default async function serve([path]: [string], flags: Flags, log: Log): Promise<void> {
  const stop = stopSignal(log);
  // A pipeline file is never on S3, so an object that is no model file is reported as a damaged one.
  const startsAsModel = isS3(path) ? undefined : await isModelFile(path);
  const isModel = startsAsModel ?? !/\.(ya?ml|json)$/i.test(path);
  const [config, models] = await (isModel ? fromFile : fromPipeline)(path, flags, log);
  const server = await Server.start(config, models, log);
  try {
    const ended = AbortSignal.any([stop, server.failed]);
    if (!ended.aborted) await once(ended, 'abort');
    server.failed.throwIfAborted();
  } finally {
    await server.close();
  }
}
