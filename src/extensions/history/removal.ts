import { isSettling } from '../../parameter-server/settling/mark.js';
import type { RunContext, RunningExtension } from '../../training/interfaces/run-context.js';
import { HISTORY_SECTION } from './aggregates/state/snapshot.js';

/** The aggregates of a removed feature are kept for this long, in case it was removed by mistake. */
export const REMOVED_KEPT_MS = 3_600_000;

/** Frees the history that the shards still hold for a pipeline whose `history` section has been removed. */
export function dropRemovedHistory({ shards, onClose }: RunContext): RunningExtension {
  const drop = async (): Promise<void> => {
    const cluster = shards?.cluster;
    if (!cluster?.statuses.some(({ sections }) => sections.includes(HISTORY_SECTION))) return;
    if (isSettling(cluster.statuses)) return;
    const { ShardedHistory } = await import('./aggregates/sharded.js');
    await new ShardedHistory(cluster.shards).retain([]);
  };
  // If a shard is away, the next interval tries again.
  const timer = setInterval(() => drop().catch(() => {}), REMOVED_KEPT_MS).unref();
  onClose(() => clearInterval(timer));
  return {
    async conclude({ hasSourceEnded }) {
      if (hasSourceEnded) await drop();
      return {};
    },
  };
}
