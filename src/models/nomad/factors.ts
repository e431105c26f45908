/*  The stored form of a ratings model. These field names are part of the file formats. */

import type { IdList } from './id-table.js';

/** The factors of all users, or of all items. */
export interface FactorMatrix extends IdList {
  /** The number of ratings that each id had when the model was made. */
  counts: Int32Array;
  /** For each id, its bias followed by its factors. */
  rows: Float32Array;
}

/** A ratings model. A prediction is mean + both biases + the factors' dot product, clamped to [lowest, highest]. */
export interface Factors {
  rank: number;
  mean: number;
  lowest: number;
  highest: number;
  /** The standard deviation by which ratings were divided for learning. */
  scale: number;
  /** The RMSE on unseen ratings, as a fraction of `scale`. */
  noise: number;
  users: FactorMatrix;
  items: FactorMatrix;
  /** The items that each user has rated, concatenated, and the end of each user's list. */
  rated: { items: Int32Array; ends: Int32Array };
}

/** Returns the indices of the `limit` highest scores, in descending order. NaN scores are skipped. */
export function topIndices(scores: ArrayLike<number>, limit: number): number[] {
  const byScore = (a: number, b: number): number => scores[b] - scores[a] || a - b;
  let best: number[] = [];
  let threshold = -Infinity;
  for (let index = 0; index < scores.length; index++) {
    if (!(scores[index] > threshold)) continue;
    best.push(index);
    if (best.length < 2 * limit + 64) continue;
    best = best.sort(byScore).slice(0, limit);
    threshold = scores[best[limit - 1]];
  }
  return best.sort(byScore).slice(0, limit);
}

declare module '../../learning/model.js' {
  interface Model {
    /** A ratings model has factors instead of keyed weights. */
    factors?: Factors;
  }
}
