import type { Rows } from '../records/features/rows.js';
import type { OptimizerSettings } from './optimizers/optimizer.js';

/** A probability, a value, or each class's probability. */
export type Prediction = number | Record<string, number>;

/** What each feature of a row adds to its margin, in the order of the features. */
export interface Attribution {
  /** Under softmax, the likeliest class. The other fields describe that class's logit. */
  class?: string;
  margin: number;
  baseline: number;
  contributions: Float64Array;
}

/** What a run over a batch's rows is for. */
export interface PassOptions {
  /** Whether the rows come from files, so that the model may be served long after its last row. */
  isBacktest?: boolean;
  /** Scores each row with the local pass's weights, just before they learn it. This needs an optimiser and a local pass. */
  scoresLocally?: boolean;
  /** Whether another run over the same rows computes the push. */
  isOnlyForScores?: boolean;
  /** Whether the model has learned these rows before. */
  isLaterEpoch?: boolean;
}

/**
 * One batch of an online model. Call `begin`, then `receive` for each shard, then `run`, and then `viewGradients`.
 * key-layout.ts describes the floats. A view is valid until the next `begin`, so copy it before sending it.
 */
export interface ModelBatch {
  readonly rows: Rows;
  /** Floats for each key, in a pull and in a push. */
  readonly width: number;
  /** The blend state of a model that learns in lanes. Set it to the pulled state before `run`, and push it afterwards. */
  readonly blend?: Float32Array;
  /** Finds the distinct keys of the rows that were just parsed, and divides them among the shards. */
  begin(shardCount: number): void;
  /** Replaces `begin` when another model has just begun on the same rows, and reuses that model's keys. */
  follow(leader: ModelBatch): void;
  viewKeys(shard: number): Int32Array;
  receive(shard: number, pulled: Float32Array): void;
  /**
   * Scores every row with the weights as pulled. With an optimiser, it also computes what to push. A local pass updates
   * a copy of the weights row by row, damped for `concurrency` batches in flight. Without `localPass`, the push is the
   * plain summed gradient.
   */
  run(optimizer?: OptimizerSettings, concurrency?: number, localPass?: boolean, options?: PassOptions): Float32Array;
  viewGradients(shard: number): { values: Float32Array; counts: Int32Array };
  /** Returns a row's prediction. Call it after `run`. */
  prediction(row: number): Prediction;
  /** This method and the next three must follow a `run` without an optimiser. */
  isLearned(feature: number): boolean;
  uncertainty(row: number): number;
  explain(row: number): Attribution;
  /** Returns the figures of a user's validation function, as means over the labelled rows. */
  validate?(): Record<string, number> | undefined;
}

/** Scores the rows with weights that are in this thread. */
export function scoreWith(batch: ModelBatch, pull: (keys: Int32Array) => Float32Array): Float32Array {
  batch.begin(1);
  batch.receive(0, pull(batch.viewKeys(0).slice()));
  return batch.run();
}
