import type { Log } from '../../base/log.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import type { GuardReport } from '../../parameter-server/rpc/generated/shard.js';
import type { ShardLink } from '../../parameter-server/rpc/link.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Credit } from '../../records/stream/credit.js';
import type { BadRecord, Source } from '../../records/stream/source.js';
import type { Screen } from '../rejections/circuit-breaker.js';
import type { Validation } from '../scoring/validation.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { DispatchedBatch } from '../workers/dispatched-batch.js';
import type { Pool } from '../workers/pool.js';
import type { DealerParts } from './dispatcher.js';

/** What other parts of a trainer send with its heartbeat, and take from the shards' answers. */
export interface Heartbeat {
  guardReport(): GuardReport | undefined;
  /** Called once the shards have answered. It gives the count of examples to commit with the offsets. */
  answered(): number;
}

/** What a trainer gives its pipeline. */
export interface PipelineSetup {
  config: PipelineConfig;
  source: Source;
  cluster: Cluster;
  pool: Pool;
  credit: Credit;
  log: Log;
  /** To shard 0, for the barrier's roster alone, so that a checkpoint does not hold it up. */
  rosterLink?: ShardLink;
  validation?: Validation;
  /** Milliseconds for which a missing shard is waited. */
  shardTimeout: number;
  /** Agrees on the spec with the shards, and hands it to the workers. */
  prepare(signal: AbortSignal): Promise<ModelSpec | undefined>;
  reject(record: BadRecord): Promise<void>;
  /** Says what a worker is to find out about a batch, besides learning it. */
  survey?(batch: Batch): DispatchedBatch['survey'];
  /** Sees each batch's outcomes with its number, and may keep its credit until they have been dealt with. */
  deliver?(outcomes: BatchResult[], sequence: number): Promise<void>;
  watch?: DealerParts['watch'];
  /** Hears why learning is interrupted, or undefined once it can go on. */
  onInterruption?(reason: string | undefined): void;
  heartbeat?: Heartbeat;
  screen?: Screen;
  /** Asks for a clean stop: drain, checkpoint, commit. */
  stop: AbortSignal;
}
