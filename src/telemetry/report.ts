import type { Curves } from '../evaluation/curves.js';
import type { Figures } from '../evaluation/tally.js';
import type { Role } from '../features/columns.js';
import type { Layout, Loss } from '../features/spec.js';
import type { Health } from '../health.js';
import type { ModelStanding } from '../shards/lineup.js';
import type { StrongFeature } from '../storage/strongest.js';
import type { GuardStatus } from './guard-view.js';

/* What the status page is sent. It is between the page and its own server, so it may change with any release. */

/** One point of the charts over time. */
export interface Moment {
  /** Epoch milliseconds, as are all times here. */
  time: number;
  auc?: number;
  logloss?: number;
  rmse?: number;
  calibration?: number;
  accuracy?: number;
  heldOut?: Pick<Figures, 'auc' | 'logloss' | 'rmse' | 'calibration' | 'accuracy'>;
  /** By how much each model's rolling loss is above that of the pipeline's own. */
  gaps?: [model: string, gap: number][];
  examplesPerSecond?: number;
  predictionsPerSecond?: number;
  lagRecords?: number;
  lagSeconds?: number;
}

export interface RejectedRecord {
  time: number;
  place: string;
  reason: string;
  message: string;
  excerpt: string;
}

export interface ShardReport {
  index: number;
  isMissing: boolean;
  keys?: number;
  bytes?: number;
  examples?: number;
  checkpointTime?: number;
}

export interface ModelReport {
  type: string;
  loss: Loss;
  format: Layout['format'];
  examples: number;
  version: string;
  columns: { name: string; role: Role; center: number }[];
}

export interface TrainerReport {
  examples: number;
  rejected: Record<string, number>;
  latestRejected: RejectedRecord[];
  curves?: Curves;
  missing: { column: string; share: number }[];
  isPaused: boolean;
  guard?: GuardStatus;
  sliceColumn?: string;
  /** Of a label join on topics: the examples that wait, and the longest silence of the outcomes that they wait for. */
  waiting?: { examples: number; silentSeconds: number };
  /** A solver's figures, by their names. */
  solver?: [name: string, text: string][];
  slices: (Figures & { value: string })[];
}

export interface Report {
  pipeline: string;
  startedAt: number;
  health: Health;
  /** Absent until there is one to answer from. */
  model?: ModelReport;
  loss?: Loss;
  file?: { writtenAt?: number; problem?: string };
  predictions: number;
  rolling?: Figures;
  /** Where there are challengers. */
  contest?: { models: ModelStanding[]; confidence?: number };
  /** Absent in a process that only serves. */
  trainer?: TrainerReport;
  shards: ShardReport[];
  strongest: StrongFeature[];
  now: Moment;
  /** The moments after the time that the page asked for. */
  history: Moment[];
}
