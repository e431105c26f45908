/* What passes between peer 0, which leads, and the workers of every process. */

/** What every worker of a run has in common. */
export interface Task {
  rank: number;
  seed: number;
  learningRate: number;
  decay: number;
  power: number;
  minLearningRate: number;
  /** Undefined where it follows the noise. */
  l2: number | undefined;
  biasL2: number;
  hasBias: boolean;
  /** The error on unseen ratings, in the learned units, as far as it is known at the start. */
  noise: number;
  /** Undefined for a stream, whose tokens never come to rest. `release` is the epoch from which probes are learned. */
  epochs: { done: number; release: number; all: number; tokens: number } | undefined;
  /** Has each worker log its visits, from which a run can be replayed. */
  isTraced?: boolean;
}

/** A worker's place among those of all processes, which are numbered process by process. */
export interface Seat {
  worker: number;
  workers: number;
  firstLocal: number;
  locals: number;
}

/** What the kept ratings are like. */
export interface Outline {
  mean: number;
  scale: number;
  lowest: number;
  highest: number;
  /** The mean counts of ratings. */
  perUser: number;
  perItem: number;
  /** The sequence number of the oldest. */
  oldest: number;
}

/**
 * - `kept`: learned from the first visit on.
 * - `fresh`: predicted first, and then kept in the place of any older rating of the pair.
 * - `probe`: held out for some epochs, to measure the noise.
 * - `test`: only scored.
 */
export type Purpose = 'kept' | 'fresh' | 'probe' | 'test';

export type Order =
  | { kind: 'outline'; outline: Outline }
  | { kind: 'users'; users: Int32Array; rows: Float32Array }
  /** How many ratings each item will have here. */
  | { kind: 'reserve'; counts: Int32Array }
  | { kind: 'ratings'; purpose: Purpose; deliveries: Int32Array };

/** Sums of squared errors in the learned units, and the ratings behind them. */
export interface EpochSums {
  epoch: number;
  train: number;
  trained: number;
  test: number;
  tested: number;
}

/** A worker's work since its last report. */
export interface Report {
  worker: number;
  visits: number;
  updates: number;
  noise: number;
  /** The prediction, rating and weight of each fresh rating. */
  scores: Float32Array;
  epochs: EpochSums[];
}

/** Copies of all that a worker holds. */
export interface Holding {
  tokens: Int32Array;
  users: Int32Array;
  rows: Float32Array;
  /** The item and hops of each visit. */
  trace: number[];
}

export type Message =
  // From the lead
  | { kind: 'start'; task: Task }
  | { kind: 'order'; worker: number; order: Order }
  | { kind: 'ping' }
  | { kind: 'run' }
  | { kind: 'halt'; wantsHoldings: boolean }
  // Between any two
  | { kind: 'tokens'; tokens: Int32Array }
  /** No token follows until the next `run`. */
  | { kind: 'marker' }
  | { kind: 'end'; ending: Ending }
  // To the lead
  | { kind: 'report'; report: Report }
  | { kind: 'holding'; holding: Holding }
  | { kind: 'done' };

export interface Ending {
  /** Why the lead gave up. */
  problem?: string;
  wasStopped?: boolean;
}
