import type { Log } from '../../base/log.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import type { ModelEntry, ModelSet, Settings } from '../../parameter-server/rpc/generated/shard.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { Source } from '../../records/stream/source.js';
import type { RejectedCount } from '../rejections/problem.js';
import type { PipelineConfig } from '../settings/pipeline.js';
export interface Setting {
  config: PipelineConfig;
  source: Source;
  decoders: LoadedDecoders;
  log: Log;
  /** Hears why a sample was of no use, in place of the log. */
  onUnusable?(problem: string): void;
  /** Hears how many records have been of no use so far, and undefined once the search is over. */
  onRejected?(count: RejectedCount | undefined): void;
}

/** Decides which models the shards are to hold, for a pipeline that learns several from the same batches. */
export interface ModelSetPlanner {
  /** Returns the stored model that the pipeline's `input` and `model` describe. */
  mainEntry(config: PipelineConfig, stored: Settings): ModelEntry;
  /** `settings` are those of the pipeline's own model. It returns undefined if the signal ends a wait for records. */
  plan(
    setting: Setting,
    shards: Pick<Cluster, 'reign' | 'generation' | 'isPersistent' | 'removedModels'>,
    stored: Settings,
    settings: Settings,
    signal: AbortSignal,
  ): Promise<ModelSet | undefined>;
}
