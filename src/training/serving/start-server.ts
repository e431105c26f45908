import type { Commands } from '../../serving/commands.js';
import type { ModelSource } from '../../serving/predictor.js';
import { Server } from '../../serving/server.js';
import type { RunContext } from '../interfaces/run-context.js';
import { Metrics } from '../monitoring/metrics.js';
import { trainerStatus } from '../monitoring/status.js';
import type { ShardGroup } from '../shards/shard-group.js';
import { pauseCommands } from './commands/pause.js';
import { rollbackCommands } from './commands/rollback.js';
import { followShards, watchModel } from './model-sources.js';

/** Opens the listeners of a process that learns: predictions, metrics, probes, status and commands. */
export async function startServer(
  run: RunContext,
  model: ShardGroup | ModelSource,
  commands: Commands,
): Promise<Server> {
  const { config, view, shards, log } = run;
  const metrics = new Metrics(view, shards?.cluster.shards ?? []);
  run.results$.subscribe((result) => metrics.observe(result));
  return Server.start(config, await servedModel(run, model), log, {
    view,
    commands: {
      ...(shards && { ...pauseCommands(shards.cluster, view), ...rollbackCommands(shards, config) }),
      ...commands,
    },
    metrics: (showsValues) => metrics.render(showsValues),
    status: (showsValues) => trainerStatus(view, showsValues),
  });
}

async function servedModel({ config, log }: RunContext, model: ShardGroup | ModelSource): Promise<ModelSource> {
  if (config.serving.model) return watchModel(config.serving.model, config, log);
  return 'cluster' in model ? followShards(model, config, log) : model;
}
