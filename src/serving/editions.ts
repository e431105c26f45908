import { failure } from '../base/errors.js';
import type { Model, ShardProgress } from '../learning/model.js';
import type { Cluster } from '../parameter-server/client/cluster.js';
import { standingsIn } from '../parameter-server/model-set.js';
import { progressOf } from '../parameter-server/shard/rebuild.js';
import { whyUnusable } from './shard-monitor.js';

/** One version of a model, to be written to a file. */
export interface Edition {
  /** It changes when the model does. */
  identity: string;
  model: Model;
  /** Of the shards that it is read from. */
  progress?: ShardProgress;
  isSnapshot?: boolean;
}

/** Where the model to publish comes from. */
export interface Editions {
  /** Undefined while there is none. */
  newest(): Promise<Edition | undefined>;
  /** Whether a file that was published from another state may be replaced yet. By default it may. */
  mayReplaceOthers?(): boolean;
  close?(): void;
}

/** A model in the shards, by default the champion. It takes over the cluster's links. */
export function liveEditions(cluster: Cluster, name?: string): Editions {
  return {
    async newest() {
      // Shards answer at slightly different moments, so each one's second count is compared with the highest first count.
      await cluster.connect();
      const learned = Math.max(0, ...cluster.statuses.map(progressOf));
      if (learned === 0) return undefined;
      await cluster.connect();
      if (cluster.rebuildingTo > 0) return undefined;
      for (const status of cluster.statuses) {
        const problem = whyUnusable(status, learned);
        if (problem) throw failure(`Shard ${status.index} is not fit to publish from: ${problem}. Let it catch up.`);
      }
      const content = cluster.statuses.map(({ boot, examples, keys, settings }) => [boot, examples, keys, settings]);
      // A model that has yet to join, or has left under another trainer's settings, has nothing to publish.
      if (name !== undefined && !standingsIn(cluster.statuses).some((one) => one.name === name && one.examples > 0))
        return undefined;
      const model = cluster.model(name);
      const { lineage, generation, progress: examples } = cluster;
      return { identity: JSON.stringify([model.name, content]), model, progress: { lineage, generation, examples } };
    },
    close() {
      for (const { link } of cluster.shards) link.close();
    },
  };
}
