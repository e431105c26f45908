import type { Log } from '../../base/log.js';
import type { Model } from '../../learning/model-file.js';
import type { Endpoint } from '../../parameter-server/rpc/endpoint.js';
import type { Records, Rejected } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { SolverFigures } from '../monitoring/solver-figures.js';
import type { RecordCounts } from '../monitoring/totals.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import type { SavedProgress } from './saved-progress.js';

/*
 * The seam between the pipeline and a solver. The pipeline opens the source, infers the columns, deals with bad records,
 * serves metrics, scores held-out files, writes and publishes the model, and refits a stream's window. A solver turns
 * records into a model, on threads of its own: the main thread may be answering predictions meanwhile.
 */

/** What a solver made of some records. */
export interface ReadCounts {
  examples: number;
  positives: number;
  unlabelled: number;
  filtered: number;
  rejected: Rejected[];
  /** The columns that this reader has met so far, and that the first records lacked. */
  laterColumns?: string[];
}

/** The data of one fit: a finite source, or a stream's window. */
export interface DataSet {
  /** The same for the same records read in the same way. Undefined where that cannot be known, as for a pipe. */
  readonly identity: string | undefined;
  /**
   * Hands every record to `read`, in numbered batches, with a few for each lane under way. Their bytes are shared memory,
   * which is valid until `read` resolves. It fails if too many are bad or none is an example, and ends early on a stop.
   */
  feed(
    spec: ModelSpec,
    lanes: number,
    read: (records: Records, sequence: number) => Promise<ReadCounts>,
  ): Promise<RecordCounts>;
  /** Takes the place of `feed` for a solver that has kept what an earlier one gave it. */
  recall(counts: RecordCounts): void;
  /** The share that has been read, where that is known. */
  progress(): number | undefined;
}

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
  /** Where an unfinished fit is kept. It takes a state folder, and data with an identity. */
  saved: SavedProgress | undefined;
  /** The ends of a new link to each shard. Embedded shards start with the first call, and keep no state. */
  connectShards(): Promise<{ name: string; endpoint: Endpoint }[]>;
  /** Milliseconds for which a shard or another process is waited. */
  timeout: number;
  /** Shows figures on the terminal, in /metrics and on the status page. */
  report(figures: SolverFigures): void;
  log: Log;
  stop: AbortSignal;
}

export interface Fit {
  /** It must be readable more than once. */
  model: Model;
  /** They join the run's summary. */
  figures: SolverFigures;
}

export interface Solver {
  /** The settings under which the columns are inferred, where they differ from the pipeline's. */
  inferenceConfig?(config: PipelineConfig): PipelineConfig;
  /** Gives undefined if it was stopped first. It leaves no thread or link behind. */
  fit(job: SolverJob): Promise<Fit | undefined>;
}
