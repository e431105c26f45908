import type { Problem } from '../base/health.js';
import type { StrongFeature } from '../learning/model.js';
import type { Prediction } from '../learning/model-batch.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import type { Records, Rejected } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { Recommender } from './recommending.js';

/* The seam between transports and models. Nothing above it knows what kind of model answers. */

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
  /** Under softmax, the likeliest class, which the rest is about. */
  class?: string;
  /** The sum of `baseline` and all contributions: a logit, or the value itself. */
  margin: number;
  baseline: number;
  /** The largest first. */
  contributions: Contribution[];
}

export interface Scores<Result> {
  /** By record. One that is rejected, filtered or blank has none. */
  results: (Result | undefined)[];
  ids: Map<number, string>;
  rejected: Rejected[];
  filtered: number[];
  /** By record, for those that have any: the fields that the model does not know. With no other, a record is rejected. */
  unknownFields: Map<number, string[]>;
  /** The shards whose weights were taken as zero. */
  missingShards: number[];
}

/** One version of one model. It takes one call at a time, and gives up at `deadline`, on `performance.now()`'s clock. */
export interface Predictor {
  readonly name: string;
  readonly version: string;
  readonly examples: number;
  readonly spec: ModelSpec;
  /** Of a model with keyed weights. */
  readonly weights?: Weights;
  /** Of a ratings model. */
  readonly recommender?: Recommender;
  predict(records: Records, deadline?: number): Promise<Scores<Prediction>>;
  explain(records: Records, deadline?: number): Promise<Scores<Explanation>>;
}

/** Where the newest version of a model comes from: live shards, or a file that may be replaced. */
export interface ModelSource {
  /** The champion, or the model of that name if it has one. It throws a Refusal while there is nothing to answer with. */
  current(name?: string): Predictor;
  state(): ModelState;
  /** Why it cannot answer, or cannot answer from its newest model. */
  problems?(): Problem[];
  /** Looks for news at once. */
  refresh?(asksAll: boolean): Promise<void>;
  /** These two are for the status page. */
  statuses?(): (Status | undefined)[];
  strongest?(most: number): Promise<StrongFeature[]>;
  close(): Promise<void>;
}

export interface ModelState {
  /** What answers just now: the live shards, a model file, or the guard's snapshot. */
  source: 'shards' | 'file' | 'snapshot';
  missingShards?: number[];
  /** Whether a guard's snapshot answers in place of the shards. */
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
  /** What each shard holds for its keys, or undefined from one that is missing. */
  pull(keys: Int32Array[]): Promise<(Float32Array | undefined)[]>;
}
