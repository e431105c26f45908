export const EXAMPLE_RESULTS = ['positive', 'negative', 'expired'] as const;
export const OUTCOME_RESULTS = ['matched', 'early', 'duplicate', 'late', 'unmatched', 'heartbeat', 'rejected'] as const;

export type OutcomeResult = (typeof OUTCOME_RESULTS)[number];

/** Counts, by result, of the examples that this process has labelled and the outcomes that it has read. */
export interface JoinCounts {
  examples: Record<(typeof EXAMPLE_RESULTS)[number], number>;
  /** A trainer that has only some of the examples counts `elsewhere` in place of `unmatched`. */
  outcomes: Record<OutcomeResult, number> & { elsewhere?: number };
  /** The records of a topic that were released with an early label. */
  early?: number;
}

export interface JoinFigures extends JoinCounts {
  heldOutcomes: number;
  outcomeBytes: number;
  /** This field and those below exist only in a join of topics. */
  waiting?: { examples: number; memoryBytes: number; diskBytes: number };
  /** Has an entry for each partition whose oldest example is waiting for the watermark. */
  stalls?: { partition: number; overdueSeconds: number; silentSeconds: number }[];
  lag?: { topic: string; partition: number; records: number }[];
}

const zeros = <Name extends string>(names: readonly Name[]): Record<Name, number> =>
  Object.fromEntries(names.map((name) => [name, 0])) as Record<Name, number>;

export const noCounts = (): JoinCounts => ({ examples: zeros(EXAMPLE_RESULTS), outcomes: zeros(OUTCOME_RESULTS) });
