import { openLink } from '../../parameter-server/rpc/endpoint.js';
import type { ShardLink } from '../../parameter-server/rpc/link.js';
import type { Source } from '../../records/stream/source.js';
import { modelOutlivesRun } from '../base-run.js';
import { createProfilePlan } from '../monitoring/profile-plan.js';
import type { OrderedOutput } from '../pipeline/ordered-output.js';
import type { PipelineSetup } from '../pipeline/setup.js';
import { shardTimeout } from '../shards/shard-group.js';
import type { TrainerResources } from './resources.js';

function profilePlanOf({
  config,
  options,
  view,
  source,
  shards,
  hasListeners,
}: TrainerResources): PipelineSetup['profile'] {
  const { cluster } = shards;
  return createProfilePlan({
    config,
    source,
    wantsMetrics: hasListeners,
    wantsNames:
      config.model.names > 0 && (hasListeners || Boolean(options.report) || modelOutlivesRun(config, options)),
    shardCount: cluster.shards.length,
    learned: () => Math.max(view.totals.examples, cluster.statuses[0]?.examples ?? 0),
  });
}

async function connectToBarrier({ config, shards, scope }: TrainerResources): Promise<ShardLink | undefined> {
  if (config.training.consistency === 'async') return undefined;
  const [first] = await shards.connect();
  return scope.own(await openLink(first.endpoint));
}

function deliveryTo(predictions: OrderedOutput, source: Source): PipelineSetup['deliver'] {
  return ({ ranges: [{ partition }], places, count }, sequence) => {
    const total = source.shuffledRows?.(partition);
    // The batch's memory is reused before its results arrive.
    const shuffled = total ? { partition, total, rows: places.slice(0, count) } : undefined;
    return (results) =>
      predictions.write(results.map((result) => result.predictions ?? '').join(''), sequence, shuffled);
  };
}

/** Builds the pipeline's setup from a trainer's resources and callbacks. */
export async function pipelineSetupOf(
  resources: TrainerResources,
  callbacks: Pick<PipelineSetup, 'columns' | 'prepare' | 'screen' | 'watch' | 'onInterruption'>,
): Promise<PipelineSetup> {
  const { config, options, view, source, shards, pool, credit, stop, rejections, validation, predictions } = resources;
  return {
    ...callbacks,
    config,
    source,
    pool,
    credit,
    stop,
    validation,
    log: options.log,
    cluster: shards.cluster,
    shardTimeout: shardTimeout(config),
    barrierLink: await connectToBarrier(resources),
    heartbeat: resources.live,
    profile: profilePlanOf(resources),
    async reject(record) {
      await rejections.take([record]);
      view.totals.rejected[record.reason]++;
    },
    countFiltered: (records) => view.totals.addFiltered(records),
    deliver: predictions && deliveryTo(predictions, source),
  };
}
