export const EXAMPLE_RESULTS = ['positive', 'negative', 'expired'] as const;
export const OUTCOME_RESULTS = ['matched', 'early', 'duplicate', 'late', 'unmatched', 'heartbeat', 'rejected'] as const;

export type OutcomeResult = (typeof OUTCOME_RESULTS)[number];

/** What became of the examples that this process released, and of the outcomes that it read. */
export interface JoinCounts {
  examples: Record<(typeof EXAMPLE_RESULTS)[number], number>;
  outcomes: Record<OutcomeResult, number>;
}

export interface JoinFigures extends JoinCounts {
  heldOutcomes: number;
  outcomeBytes: number;
  /** The rest is for topics. */
  waiting?: { examples: number; memoryBytes: number; diskBytes: number };
  /** Of the partitions whose oldest example waits for the outcome feed. */
  stalls?: { partition: number; overdueSeconds: number; silentSeconds: number }[];
  lag?: { topic: string; partition: number; records: number }[];
}

const zeros = <Name extends string>(names: readonly Name[]): Record<Name, number> =>
  Object.fromEntries(names.map((name) => [name, 0])) as Record<Name, number>;

export const noCounts = (): JoinCounts => ({ examples: zeros(EXAMPLE_RESULTS), outcomes: zeros(OUTCOME_RESULTS) });
