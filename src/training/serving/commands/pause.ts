import { sleep } from '../../../base/waiting.js';
import type { Cluster } from '../../../parameter-server/client/cluster.js';
import type { Commands } from '../../../serving/commands.js';
import { isPaused, type PipelineView } from '../../monitoring/view.js';

const SETTLE_MS = 10_000;

/** Shard 0 stores the pause, so it applies to every trainer, even a later one. Each learns of it by its heartbeat. */
export function pauseCommands(cluster: Cluster, view: PipelineView): Commands {
  async function setPaused(paused: boolean): Promise<void> {
    const status = await cluster.shards[0].ask({ pause: { paused } });
    // Heartbeats begin only with the first records, so until then the status is updated here.
    const hasBegunLearning = view.totals.loss !== undefined;
    if (!hasBegunLearning && cluster.statuses.length > 0) cluster.statuses[0] = status;
    const isSettled = (): boolean => isPaused(view) === paused && !(paused && view.credit.rows > 0);
    const deadline = Date.now() + SETTLE_MS;
    while (!isSettled() && Date.now() < deadline) await sleep(25);
  }
  const command = (paused: boolean, message: string): Commands[string] => ({
    run: () => setPaused(paused).then(() => ({ message, paused })),
  });
  return {
    pause: command(true, 'Learning is paused, and serving continues.'),
    resume: command(false, 'Learning has resumed.'),
  };
}
