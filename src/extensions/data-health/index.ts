import type { ShardComponent } from '../../parameter-server/plugin.js';
import type { Extension } from '../../training/interfaces/extension.js';
import { shardPlugin } from './training/shard-plugin.js';

/** Profiles a sample of each column in training and in requests, and reports the columns in which they differ. */
export const dataHealth: Extension & ShardComponent = {
  kind: 'extension',
  name: 'data-health',
  shard: shardPlugin,
  isEnabled: () => true,
  async start(run) {
    if (!run.mayBeServed) return {};
    if (run.shards) return new (await import('./training/online-watch.js')).OnlineWatch(run, run.shards.cluster);
    return (await import('./training/fit-watch.js')).watchFits(run);
  },
  watchRequests: async (server) => new (await import('./serving/monitor.js')).DataMonitor(server),
};
