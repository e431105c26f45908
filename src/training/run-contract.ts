import type { Log } from '../base/log.js';
import type { Figures } from '../learning/evaluation/tally.js';
import type { WireBytes } from '../parameter-server/rpc/traffic-meter.js';
import type { Layout } from '../records/spec.js';
import type { BadRecord, Source } from '../records/stream/source.js';
import type { ModelSource } from '../serving/predictor.js';
import type { Server } from '../serving/server.js';
import type { SolverFigures } from './monitoring/solver-figures.js';
import type { ModelSummary } from './monitoring/standings.js';
import type { Totals, TotalsSummary } from './monitoring/totals.js';
import type { ValidationSummary } from './scoring/validation.js';
import type { ShardGroup } from './shard-group.js';
import type { Spent } from './workers/batch-result.js';

/* What every kind of run is given, and gives back: an online trainer's, and a solver's. */

export interface TrainerOptions {
  /** Held-out files, the model file to write, and the file for progressive predictions. */
  test?: string[];
  out?: string;
  predictions?: string;
  /** Whether to serve metrics even if the settings name no address. */
  isService: boolean;
  wantsBar: boolean;
  stop: AbortSignal;
  log: Log;
  /** Takes the place of the settings' source. It is told the format that the decoders give, if they give one. */
  source?(decodedFormat: Layout['format'] | undefined): Source;
  observer?: Observer;
}

/** What a program that embeds a trainer hears of it. */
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
  /** All that the model has learned, in earlier runs and from other trainers too. */
  modelExamples?: number;
  /** Set if the shards hold several models. */
  champion?: string;
  models?: ModelSummary[];
  wire?: WireBytes;
  test?: Figures;
  validation?: ValidationSummary;
  /** Pushes that missed their round, and were sent again. */
  latePushes?: number;
  /** Seconds, summed over the workers. */
  time?: Spent;
  /** Set by a process that only lent its workers to another. */
  assisted?: true;
  /** Set if a finite source was left before its end. */
  stopped?: true;
}

export interface Run {
  readonly totals: Totals;
  run(): Promise<Summary>;
}
