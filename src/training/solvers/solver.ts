import type { Log } from '../../base/log.js';
import type { Model } from '../../learning/model.js';
import type { Endpoint } from '../../parameter-server/rpc/endpoint.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { SolverFigures } from '../monitoring/solver-figures.js';
import type { Run, TrainerOptions } from '../run-contract.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { DataSet } from './data-set.js';
import type { StreamContext } from './position-store.js';
import type { SavedProgress } from './saved-progress.js';

/*
 * The interface between a run and a solver. The run opens the source, infers the columns, handles bad records, serves
 * metrics, scores held-out files, writes and publishes the model, and refits a stream's window. A solver turns records
 * into a model. It uses its own threads, because the main thread may be answering predictions meanwhile.
 */

export interface SolverJob {
  config: PipelineConfig;
  /** Inferred from this process's first records. */
  spec: ModelSpec;
  data: DataSet;
  /** The files of `training.validation`. */
  validation?: DataSet;
  /** The records of `--test`, for a solver that scores them as it goes. The pipeline reports the bad ones. */
  test?(): AsyncIterable<Records>;
  workers: number;
  /** Bytes that the fit may take in this process. */
  memoryLimit: number;
  /** Whether the model outlives the run, so that someone could read the names of its features. */
  wantsNames: boolean;
  /** The window's last fit, or else `model.from`. */
  previous: Model | undefined;
  /** Where an unfinished fit is kept. This needs a state folder, and data with an identity. */
  saved: SavedProgress | undefined;
  /**
   * Returns the endpoint of a new connection to each shard. Embedded shards start at the first call, and keep no state.
   */
  connectShards(): Promise<{ name: string; endpoint: Endpoint }[]>;
  /** Milliseconds to wait for a shard or another process. */
  timeout: number;
  /** Shows figures on the terminal, in /metrics and on the status page. */
  report(figures: SolverFigures): void;
  log: Log;
  stop: AbortSignal;
}

export interface Fit {
  /** The model's blocks must be readable more than once. */
  model: Model;
  /** These figures are added to the run's summary. */
  figures: SolverFigures;
}

/** What a solver is given to learn from an endless source by itself. */
export interface StreamJob extends Pick<SolverJob, 'config' | 'workers' | 'memoryLimit' | 'stop'>, StreamContext {
  decoders: Decoders;
  /** The model that `model.from` names. */
  seed: Model | undefined;
  infer(): Promise<ModelSpec | undefined>;
  /** Makes a model the one that is served. */
  adopt(model: Model): Promise<void>;
  report(figures: SolverFigures): void;
  onLearned(): void;
}

export interface Solver {
  /** The settings under which the columns are inferred, where they differ from the pipeline's. */
  inferenceConfig?(config: PipelineConfig): PipelineConfig;
  /** Returns undefined if a stop comes first. The solver must leave no thread or connection open. */
  fit(job: SolverJob): Promise<Fit | undefined>;
  /**
   * Set if the solver learns from a stream as records arrive. Otherwise a window of the stream is refitted at an
   * interval.
   */
  stream?: {
    follow(job: StreamJob): Promise<Fit | undefined>;
    hasState(folder: string): boolean;
  };
  /** Returns the run of a process that only lends its workers to another, if these settings make it one. */
  assist?(config: PipelineConfig, options: TrainerOptions): Run | undefined;
}
