import type { Log } from '../../base/log.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import type { HoldReport } from '../../parameter-server/rpc/generated/shard.js';
import type { ShardLink } from '../../parameter-server/rpc/link.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Credit } from '../../records/stream/credit.js';
import type { BadRecord, Source } from '../../records/stream/source.js';
import type { Screen } from '../input/rejections/circuit-breaker.js';
import type { ColumnCoordinator } from '../late-columns/coordinator.js';
import type { Validation } from '../scoring/validation.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { DispatchedBatch } from '../workers/dispatched-batch.js';
import type { Pool } from '../workers/pool.js';
import type { DispatcherOptions } from './dispatcher.js';

/** What a trainer sends to the shards with each heartbeat, and what it does with their answers. */
export interface Heartbeat {
  holdReport(): HoldReport | undefined;
  /** Called once the shards have answered. Returns the count of examples to commit with the offsets. */
  onPolled(): Promise<number>;
}

/** What a trainer gives its pipeline. */
export interface PipelineSetup {
  config: PipelineConfig;
  source: Source;
  cluster: Cluster;
  pool: Pool;
  columns: Pick<ColumnCoordinator, 'track' | 'finish'>;
  credit: Credit;
  log: Log;
  /** A connection to shard 0 that carries only the barrier's roster, so that a checkpoint cannot delay the roster. */
  barrierLink?: ShardLink;
  validation?: Validation;
  /** Milliseconds to wait for a missing shard. */
  shardTimeout: number;
  /** Agrees on the spec with the shards, and sends it to the workers. */
  prepare(signal: AbortSignal): Promise<ModelSpec | undefined>;
  reject(record: BadRecord): Promise<void>;
  countFiltered?(records: number): void;
  /** Says what a worker should measure in a batch, besides learning it. */
  profile?(batch: Batch): DispatchedBatch['profile'];
  /** Sees each batch before a worker does. The returned function receives its results, and holds its credit. */
  deliver?(batch: Batch, sequence: number): (results: BatchResult[]) => Promise<void>;
  watch?: DispatcherOptions['watch'];
  /** Receives the reason for an interruption, or undefined once learning resumes. */
  onInterruption?(reason: string | undefined): void;
  heartbeat?: Heartbeat;
  screen?: Screen;
  /** Asks for a clean stop: drain, checkpoint, commit. */
  stop: AbortSignal;
}
