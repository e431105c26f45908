import type { Log } from '../../base/log.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import type { ModelEntry, ModelSet, Settings } from '../../parameter-server/rpc/generated/shard.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { Source } from '../../records/stream/source.js';
import type { RejectedCount } from '../input/rejections/problem.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/** What is needed to infer a spec from a source's first records. */
export interface InferenceContext {
  config: PipelineConfig;
  source: Source;
  decoders: LoadedDecoders;
  log: Log;
  /** Receives the reason why a sample was unusable, which is otherwise logged. */
  onUnusable?(problem: string): void;
  /** Receives the count of unusable records so far, and undefined once the search is over. */
  onRejected?(count: RejectedCount | undefined): void;
}

/** Decides which models the shards are to hold, for a pipeline that learns several from the same batches. */
export interface ModelSetPlanner {
  /** Returns the stored model that the pipeline's `input` and `model` describe. */
  mainEntry(config: PipelineConfig, stored: Settings): ModelEntry;
  /** `settings` describe the pipeline's own model. Returns undefined if the signal aborts a wait for records. */
  plan(
    context: InferenceContext,
    shards: Pick<Cluster, 'championState' | 'generation' | 'isPersistent' | 'removedModels'>,
    stored: Settings,
    settings: Settings,
    signal: AbortSignal,
  ): Promise<ModelSet | undefined>;
}
