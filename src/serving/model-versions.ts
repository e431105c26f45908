import { failure } from '../base/errors.js';
import type { Model, ShardProgress } from '../learning/model.js';
import type { Cluster } from '../parameter-server/client/cluster.js';
import { modelOnShards } from '../parameter-server/client/model-transfer.js';
import { standingsIn } from '../parameter-server/model-set.js';
import { waitsEndedIn } from '../parameter-server/settling/mark.js';
import { progressOf } from '../parameter-server/shard/rebuild.js';
import { whyUnusable } from './shard-monitor.js';

/** One version of a model, to be written to a file. */
export interface ModelVersion {
  /** Changes whenever the model does. */
  identity: string;
  model: Model;
  /** The progress of the shards that the model is read from. */
  progress?: ShardProgress;
  isSnapshot?: boolean;
}

/** Where the model to publish comes from. */
export interface ModelVersionSource {
  /** Returns undefined while there is no model to publish. */
  newest(): Promise<ModelVersion | undefined>;
  /** Whether a file that was published from another state may be replaced yet. By default it may. */
  mayReplaceOthers?(): boolean;
  close?(): void;
}

/** Reads a model from the shards, by default the champion. Takes ownership of the cluster's connections. */
export function liveModelVersions(cluster: Cluster, name?: string): ModelVersionSource {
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
      // Early labels change the weights without adding examples, which `learnedAt` shows.
      const content = cluster.statuses.map(({ boot, examples, learnedAt, keys, settings, sections }) => [
        boot,
        examples,
        learnedAt,
        keys,
        settings,
        sections,
      ]);
      // The named model may not be in the model set yet, or another trainer's settings may have removed it.
      const hasLearned = (): boolean =>
        standingsIn(cluster.statuses).some((standing) => standing.name === name && standing.examples > 0);
      if (name !== undefined && !hasLearned()) return undefined;
      const model = modelOnShards(cluster, name);
      const { lineage, generation, progress: examples } = cluster;
      const identity = JSON.stringify([model.name, content, waitsEndedIn(cluster.statuses)]);
      return { identity, model, progress: { lineage, generation, examples } };
    },
    close() {
      for (const { link } of cluster.shards) link.close();
    },
  };
}
