/*
 * The messages between the leader (peer 0) and the workers of every process. Peers exchange these objects as they are,
 * so changing a field name or a `kind` requires a new PROTOCOL in sessions.ts.
 */

/** The parameters that all workers of a run share. */
export interface NomadTask {
  rank: number;
  seed: number;
  learningRate: number;
  decay: number;
  power: number;
  minLearningRate: number;
  /** Undefined if the penalty is derived from the noise. */
  l2: number | undefined;
  biasL2: number;
  hasBias: boolean;
  /** The initial estimate of the RMSE on unseen ratings, in normalised units. */
  noise: number;
  /** Undefined on a stream, where tokens circulate forever. `release` is the first epoch in which probes are learned. */
  epochs: { done: number; release: number; all: number; tokens: number } | undefined;
  /** Makes each worker record its visits, so that a test can replay the run serially. */
  isTraced?: boolean;
}

/** A worker's index among the workers of all processes, which are numbered process by process. */
export interface WorkerPlacement {
  worker: number;
  workers: number;
  /** The index of the first worker in this process, and the number of workers in it. */
  firstLocal: number;
  locals: number;
}

/** Statistics of the ratings in the window. */
export interface RatingStats {
  mean: number;
  scale: number;
  lowest: number;
  highest: number;
  /** The mean number of ratings for each user, and for each item. */
  perUser: number;
  perItem: number;
  /** The sequence number of the oldest rating. */
  oldest: number;
}

/**
 * How a worker uses a rating:
 * - `kept`: learned from the first visit on.
 * - `fresh`: predicted first, and then kept, replacing any older rating of the same user and item.
 * - `probe`: held out for the first epochs, to measure the noise.
 * - `test`: only scored.
 */
export type RatingPurpose = 'kept' | 'fresh' | 'probe' | 'test';

/** Data that the leader sends to one worker. */
export type WorkerInput =
  /** The current statistics of the ratings. */
  | { kind: 'outline'; outline: RatingStats }
  | { kind: 'users'; users: Int32Array; rows: Float32Array }
  /** The number of ratings that each item will have at this worker. */
  | { kind: 'reserve'; counts: Int32Array }
  | { kind: 'ratings'; purpose: RatingPurpose; deliveries: Int32Array };

/** An epoch's sums of squared errors (`train`, `test`) in normalised units, and its counts of ratings (`trained`, `tested`). */
export interface EpochSums {
  epoch: number;
  train: number;
  trained: number;
  test: number;
  tested: number;
}

/** A worker's work since its last report. */
export interface WorkerReport {
  worker: number;
  visits: number;
  updates: number;
  noise: number;
  /** The prediction, rating and weight of each fresh rating. */
  scores: Float32Array;
  epochs: EpochSums[];
}

/** A copy of the tokens and user rows that a worker holds. */
export interface WorkerSnapshot {
  tokens: Int32Array;
  users: Int32Array;
  rows: Float32Array;
  /** The item and hop count of each visit, if the task is traced. */
  trace: number[];
}

export type PeerMessage =
  // From the leader.
  | { kind: 'start'; task: NomadTask }
  | { kind: 'order'; worker: number; order: WorkerInput }
  | { kind: 'ping' }
  | { kind: 'run' }
  /** Pauses the workers. With `wantsHoldings`, each also sends its snapshot. */
  | { kind: 'halt'; wantsHoldings: boolean }
  // Between any two peers.
  | { kind: 'tokens'; tokens: Int32Array }
  /** The sender will send no more tokens until the next `run`. */
  | { kind: 'marker' }
  | { kind: 'end'; ending: RunEnding }
  // To the leader.
  | { kind: 'report'; report: WorkerReport }
  /** One worker's snapshot, in answer to `halt`. */
  | { kind: 'holding'; holding: WorkerSnapshot }
  | { kind: 'done' };

/** How a run ended, as the leader tells the other peers. */
export interface RunEnding {
  /** The error with which the leader failed. */
  problem?: string;
  wasStopped?: boolean;
}
