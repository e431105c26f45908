import { sleep } from '../../base/waiting.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import type { Commands } from '../../serving/commands.js';
import { isPaused, type PipelineView } from '../monitoring/view.js';

const SETTLE_MS = 10_000;

/** Shard 0 keeps the switch, so it holds for every trainer, and for one that starts later. Each hears by its heartbeat. */
export function pauseCommands(cluster: Cluster, view: PipelineView): Commands {
  async function turn(paused: boolean): Promise<void> {
    const status = await cluster.shards[0].ask({ pause: { paused } });
    // Heartbeats begin only with the first records.
    if (!view.totals.loss && cluster.statuses.length > 0) cluster.statuses[0] = status;
    const isSettled = (): boolean => isPaused(view) === paused && !(paused && view.credit.rows > 0);
    for (const end = Date.now() + SETTLE_MS; !isSettled() && Date.now() < end; ) await sleep(25);
  }
  const command = (paused: boolean, message: string): Commands[string] => ({
    run: () => turn(paused).then(() => ({ message, paused })),
  });
  return {
    pause: command(true, 'Learning is paused, and serving goes on.'),
    resume: command(false, 'Learning goes on.'),
  };
}
