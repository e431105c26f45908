import { checkpointFailing, type Problem, shardUnavailable } from '../../base/health.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';

/** A shard answers a heartbeat at once, even while it saves, so this much silence means that it has stalled. */
const STALLED_AFTER_MS = 3000;

const PAUSED: Problem = {
  code: 'paused',
  severity: 'warning',
  cause: 'An operator has paused learning. Serving continues, and new records wait in their source.',
  remedy: 'Run "freshet resume" before retention removes the records that wait.',
};

/** Returns the problems that a trainer has seen in its shards. */
export function shardProblems(cluster: Cluster): Problem[] {
  const problems: Problem[] = [];
  const stalled = cluster.silentFor(STALLED_AFTER_MS);
  for (const [index, shard] of cluster.shards.entries()) {
    if (!shard.isUp) problems.push(shardUnavailable(shard.name, 'it cannot be reached'));
    else if (stalled.includes(shard)) problems.push(shardUnavailable(shard.name, 'it does not answer'));
    const reason = cluster.statuses[index]?.checkpointProblem;
    if (reason) problems.push(checkpointFailing(`Shard ${shard.name}`, reason));
  }
  if (cluster.statuses[0]?.paused) problems.push(PAUSED);
  return problems;
}
