import type { IdList } from './id-table.js';

/** The users, or the items, of a ratings model. */
export interface Side extends IdList {
  /** The ratings that each had when the model was made. */
  counts: Int32Array;
  /** Each one's bias, and then its factors. */
  rows: Float32Array;
}

export interface FactorFacts {
  rank: number;
  mean: number;
  lowest: number;
  highest: number;
  /** The deviation by which ratings were divided while they were learned, and the share of it that was noise. */
  scale: number;
  noise: number;
}

/** A ratings model. A prediction is mean + both biases + the factors' dot product, kept between lowest and highest. */
export interface Factors extends FactorFacts {
  users: Side;
  items: Side;
  /** The items that each user has rated, end to end, and where each user's end. */
  rated: { items: Int32Array; ends: Int32Array };
}

/** The `most` indices with the highest scores, the highest first. Those that score NaN are left out. */
export function highest(scores: ArrayLike<number>, most: number): number[] {
  const byScore = (a: number, b: number): number => scores[b] - scores[a] || a - b;
  let best: number[] = [];
  let least = -Infinity;
  for (let index = 0; index < scores.length; index++) {
    if (!(scores[index] > least) || best.push(index) < 2 * most + 64) continue;
    best = best.sort(byScore).slice(0, most);
    least = scores[best[most - 1]];
  }
  return best.sort(byScore).slice(0, most);
}

declare module '../../learning/model.js' {
  interface Model {
    /** A ratings model has these, and no keys. */
    factors?: Factors;
  }
}
