import type { Rows } from '../records/features/rows.js';
import type { OptimizerSettings } from './optimizers/optimizer.js';

/** A probability, a value, or each class's probability. */
export type Prediction = number | Record<string, number>;

/** What each of a row's features adds to its margin, in their order. */
export interface Attribution {
  /** Under softmax, the likeliest class, which the rest is about. */
  class?: string;
  margin: number;
  baseline: number;
  contributions: Float64Array;
}

/**
 * The steps of one batch, for every model that lives in the shards: `begin`, a `receive` from each shard, `run`, and
 * then the gradients. wire.ts describes the floats. A view is valid until the next `begin`, and is copied to be sent.
 */
export interface ModelBatch {
  readonly rows: Rows;
  /** Floats for each key, in a pull and in a push. */
  readonly width: number;
  /** Finds the distinct keys of the rows that were just parsed, and divides them among the shards. */
  begin(shardCount: number): void;
  /** Takes the place of `begin`, where a model on the same rows has just begun. */
  follow(leader: ModelBatch): void;
  viewKeys(shard: number): Int32Array;
  receive(shard: number, pulled: Float32Array): void;
  /**
   * Scores every row with the weights as pulled. With an optimiser it also finds what to push: by a pass that moves
   * local weights, damped for `concurrency` batches in flight, or without `localPass` as the plain summed gradient.
   */
  run(optimizer?: OptimizerSettings, concurrency?: number, localPass?: boolean): Float32Array;
  viewGradients(shard: number): { values: Float32Array; counts: Int32Array };
  /** What users see of a row, after `run`. */
  prediction(row: number): Prediction;
  /** These three follow a `run` without an optimiser. */
  isHeld(feature: number): boolean;
  explain(row: number): Attribution;
  /** A user's own figures, as means over the labelled rows. */
  validate?(): Record<string, number> | undefined;
}

/** Scores the rows with weights that are at hand. */
export function scoreWith(batch: ModelBatch, pull: (keys: Int32Array) => Float32Array): Float32Array {
  batch.begin(1);
  batch.receive(0, pull(batch.viewKeys(0).slice()));
  return batch.run();
}
