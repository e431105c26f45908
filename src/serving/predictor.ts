import type { Problem } from '../base/health.js';
import type { Model, StrongFeature } from '../learning/model.js';
import type { Prediction } from '../learning/model-batch.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import type { Records, Rejected } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { ColumnSupplier, SuppliedRecords } from './column-supplier.js';
import type { Recommender } from './recommender.js';

/* The interface between transports and models. A transport never knows what type of model answers. */

export type { Prediction };

export interface Contribution {
  feature: string;
  /** As the model sees it, after scaling. */
  value: number;
  weight: number;
  contribution: number;
}

export interface Explanation {
  prediction: Prediction;
  /** Under softmax, the likeliest class, which the other fields explain. */
  class?: string;
  /** The sum of `baseline` and all contributions: a logit, or the value itself. */
  margin: number;
  baseline: number;
  /** The largest first. */
  contributions: Contribution[];
  /** The values of the supplied columns that the record was scored with. */
  history?: Record<string, number | string | null>;
}

export interface Scores<Result> {
  /** Indexed by record. A rejected, filtered or blank record has no result. */
  results: (Result | undefined)[];
  ids: Map<number, string>;
  /** The records with their supplied columns, if those were looked up. */
  records?: Records;
  rejected: Rejected[];
  filtered: number[];
  /** The fields that the model does not know, by record. A record that has only such fields is rejected. */
  unknownFields: Map<number, string[]>;
  /** The shards whose weights were taken as zero. */
  missingShards: number[];
  /** Returns the values of the supplied columns that a record was scored with, if they were looked up. */
  suppliedOf?: SuppliedRecords['valuesOf'];
  /** The approximate variance of each record's score, if it was asked for and the model has keyed weights. */
  uncertainties?: number[];
}

/** One version of one model. It takes one call at a time, and gives up at `deadline`, on `performance.now()`'s clock. */
export interface Predictor {
  readonly name: string;
  readonly version: string;
  readonly examples: number;
  readonly spec: ModelSpec;
  /** What components keep with the model. It is read on demand, and may then be of a later version. */
  readonly sections?: Model['sections'];
  /** Set for a model with keyed weights. */
  readonly weights?: Weights;
  /** Set for a model with supplied columns. */
  readonly supplier?: ColumnSupplier;
  /** Set for a ratings model. */
  readonly recommender?: Recommender;
  predict(records: Records, deadline?: number, wantsUncertainties?: boolean): Promise<Scores<Prediction>>;
  explain(records: Records, deadline?: number): Promise<Scores<Explanation>>;
}

/** Where the newest version of a model comes from: live shards, or a file that may be replaced. */
export interface ModelSource {
  /** Returns the named model, or by default the champion. Throws a Refusal while there is no model to answer with. */
  current(name?: string): Predictor;
  state(): ModelState;
  /** Returns the reasons why the source cannot answer, or cannot answer from its newest model. */
  problems?(): Problem[];
  /** Polls the shards that are catching up at once. `asksAll` polls every shard, as after a change of champion. */
  refresh?(asksAll: boolean): Promise<void>;
  /** Returns the latest status of each shard, for monitoring. */
  statuses?(): (Status | undefined)[];
  strongest?(limit: number): Promise<StrongFeature[]>;
  close(): Promise<void>;
}

export interface ModelState {
  /** What answers just now: the live shards, a model file, or a snapshot. */
  source: 'shards' | 'file' | 'snapshot';
  missingShards?: number[];
  /** Whether a hold makes a snapshot answer in place of the shards. */
  held?: boolean;
  /** The path of the model file. */
  file?: string;
  /** When the file in use was written, in epoch milliseconds. */
  writtenAt?: number;
  loads?: number;
  failedLoads?: number;
  /** Why the newest file is not the one in use. */
  problem?: string;
}

/** Weights by key, in this process or in shards. */
export interface Weights {
  readonly shardCount: number;
  /** Takes the keys for each shard, and returns each shard's weights, or undefined for a missing shard. */
  pull(keys: Int32Array[]): Promise<(Float32Array | undefined)[]>;
}
