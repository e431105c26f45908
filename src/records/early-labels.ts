/*
 * A source may release an example before its label is complete. Such a source gives each record a stage, and an early
 * label: the part of the label that was known a short time after the example.
 */

export const Stage = {
  /** The example's only release, with its complete label. */
  complete: 0,
  /** The first of two releases. Its label is the early label, so it is learned and not reported. */
  early: 1,
  /** The second of two releases, with the complete label. It is reported with the score that the first had. */
  followUp: 2,
  /** The only release, where the data ends inside the example's window. The early label is learned. */
  open: 3,
  /** Like `open`, but too little is known of the delays. The label is learned as it stands. */
  takenAsComplete: 4,
} as const;

/** The lists are indexed by record. */
export interface EarlyLabels {
  /** A hash of the two delays. What was learned about one pair of delays says nothing about another. */
  seed: number;
  stages: Uint8Array;
  /** NaN for an early label that is unfinished or cannot be trusted, and so is not learned. */
  labels: Float64Array;
}

export function createEarlyLabels(seed: number, count: number): EarlyLabels {
  return { seed, stages: new Uint8Array(count), labels: new Float64Array(count) };
}

export function sliceEarlyLabels({ seed, stages, labels }: EarlyLabels, first: number, end: number): EarlyLabels {
  return { seed, stages: stages.slice(first, end), labels: labels.slice(first, end) };
}

export function copyEarlyLabels(from: EarlyLabels, first: number, end: number, to: EarlyLabels, at: number): void {
  to.stages.set(from.stages.subarray(first, end), at);
  to.labels.set(from.labels.subarray(first, end), at);
}

/** Whether this record will be released again. It is counted, as an example or as a bad record, only then. */
export const isEarly = (early: EarlyLabels | undefined, record: number): boolean =>
  early?.stages[record] === Stage.early;
