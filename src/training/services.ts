import type { Log } from '../base/log.js';
import type { Publisher } from '../extensions/publishing/publisher.js';
import type { Commands } from '../serving/commands.js';
import type { ModelSource } from '../serving/predictor.js';
import { Server } from '../serving/server.js';
import { pauseCommands } from './commands/pause.js';
import { rollbackCommands } from './commands/rollback.js';
import { Metrics } from './monitoring/metrics.js';
import { trainerStatus } from './monitoring/status.js';
import type { PipelineView } from './monitoring/view.js';
import { followShards, watchModel } from './served-model.js';
import type { PipelineConfig } from './settings/pipeline.js';
import type { ShardGroup } from './shard-group.js';
import type { BatchResult } from './workers/batch-result.js';

/** What a trainer offers while it learns: predictions, metrics, probes and its status. */
export interface Services {
  server: Server;
  observe(outcome: BatchResult): void;
  close(): Promise<void>;
}

function commandsOn(shards: ShardGroup, config: PipelineConfig, view: PipelineView): Commands {
  return { ...pauseCommands(shards.cluster, view), ...rollbackCommands(shards, config) };
}

export async function startServices(
  config: PipelineConfig,
  own: ShardGroup | ModelSource,
  view: PipelineView,
  publisher: Publisher | undefined,
  log: Log,
  commands: Commands = {},
): Promise<Services> {
  const { model } = config.serving;
  const metrics = new Metrics(view, 'cluster' in own ? own.cluster.shards : []);
  const models = model ? watchModel(model, config, log) : 'cluster' in own ? await followShards(own, config, log) : own;
  const server = await Server.start(config, models, log, {
    view,
    commands: { ...('cluster' in own && commandsOn(own, config, view)), ...commands },
    metrics: (showsValues) => metrics.render(showsValues),
    status: (showsValues) => trainerStatus(view, showsValues),
  });
  if (publisher) server.serving.metrics.watchPublisher(publisher);
  return { server, observe: (outcome) => metrics.observe(outcome), close: () => server.close() };
}
