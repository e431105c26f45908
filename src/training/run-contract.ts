import type { Log } from '../base/log.js';
import type { WireBytes } from '../parameter-server/rpc/traffic-meter.js';
import type { Layout } from '../records/spec.js';
import type { BadRecord, Source } from '../records/stream/source.js';
import type { ModelSource } from '../serving/predictor.js';
import type { Server } from '../serving/server.js';
import type { SolverFigures } from './monitoring/solver-figures.js';
import type { ModelSummary } from './monitoring/standings.js';
import type { Totals, TotalsSummary } from './monitoring/totals.js';
import type { TestFigures } from './scoring/test-figures.js';
import type { ValidationSummary } from './scoring/validation.js';
import type { ShardGroup } from './shards/shard-group.js';
import type { PhaseSeconds } from './workers/batch-result.js';

/* The options and the summary of a run, whether it trains online or runs a solver. */

export interface TrainerOptions {
  /** The held-out files of `--test`. */
  test?: string[];
  /** The model file to write. */
  out?: string;
  /** The HTML page to write the evaluation to. */
  report?: string;
  /** The file to write progressive predictions to. */
  predictions?: string;
  /** Whether to serve metrics even if the settings name no address. */
  isService: boolean;
  wantsBar: boolean;
  stop: AbortSignal;
  log: Log;
  /**
   * Replaces the source in the settings. `decodedFormat` is set if a schema or the user's module decodes the records.
   */
  source?(decodedFormat: Layout['format'] | undefined): Source;
  observer?: Observer;
}

/** The notifications that a run sends to a program that embeds it. */
export interface Observer {
  /** The shards, or a solver's model, can be used from `started` until `ending`. */
  started(model: ShardGroup | ModelSource, urls: Server['urls'] | undefined): Promise<void>;
  ending(): Promise<void>;
  learned(): void;
  rejected(record: BadRecord): void;
  health(isHealthy: boolean): void;
  /** An extension's own event. */
  notice(event: { type: string }): void;
}

/** An extension adds its own fields to this type by module augmentation. */
export interface Summary extends TotalsSummary, SolverFigures {
  /** All examples that the model has learned, including those of earlier runs and other trainers. */
  modelExamples?: number;
  /** Set if the shards hold several models. */
  champion?: string;
  models?: ModelSummary[];
  wire?: WireBytes;
  test?: TestFigures;
  validation?: ValidationSummary;
  /** Pushes that missed their round, and were sent again. */
  latePushes?: number;
  /** Seconds in each phase, summed over the workers. */
  time?: PhaseSeconds;
  /** Set by a process that only lent its workers to another. */
  assisted?: true;
  /** Set if the run stopped before the end of a finite source. */
  stopped?: true;
}

export interface Run {
  readonly totals: Totals;
  run(): Promise<Summary>;
}
