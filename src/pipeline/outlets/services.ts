import type { PipelineConfig } from '../../config/schema.js';
import type { Log } from '../../log.js';
import type { Commands } from '../../serving/commands.js';
import type { ModelSource } from '../../serving/predictor.js';
import type { Publisher } from '../../serving/publisher.js';
import { Server } from '../../serving/server.js';
import { trainerStatus } from '../../telemetry/http.js';
import { Metrics } from '../../telemetry/metrics.js';
import type { PipelineView } from '../../telemetry/view.js';
import type { Outcome } from '../../workers/outcome.js';
import type { ShardGroup } from '../shard-group.js';
import { pauseCommands } from './pause.js';
import { rollbackCommands } from './rollback.js';
import { followShards, watchModel } from './served-model.js';

/** What a trainer offers while it learns: predictions, metrics, probes and its status. */
export interface Services {
  server: Server;
  observe(outcome: Outcome): void;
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
