/** Some rows of one partition of the examples. */
export interface RowPositions {
  /** As the source names it. The store knows which names are those of an example's two releases. */
  partition: string;
  offsets: Float64Array;
  /** Each row's index within its record. */
  rows: Float64Array;
}

export interface RecalledScores {
  margins: Float32Array[];
  /** None of the margins is older than this, in epoch milliseconds. It is 0 if none is known. */
  scoredAt: number;
}

/**
 * Keeps each example's margins from its early release until its label is complete. A list of margins is indexed by
 * model and then by row, where the rows of all the positions follow each other. NaN is a margin that is not known.
 */
export interface EarlyScores {
  hold(positions: RowPositions[], modelIds: number[], margins: Float32Array[]): Promise<void>;
  recall(positions: RowPositions[], modelIds: number[]): Promise<RecalledScores>;
}
