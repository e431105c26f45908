import type { Health } from '../../base/health.js';
import type { Curves } from '../../learning/evaluation/curves.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { StrongFeature } from '../../learning/model.js';
import type { ModelStanding } from '../../parameter-server/model-set.js';
import type { Role } from '../../records/features/columns.js';
import type { Layout, Loss } from '../../records/spec.js';
import type { Panel } from '../../training/monitoring/panel.js';
import type { RejectedRecord } from '../../training/monitoring/view.js';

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

export interface ShardReport {
  index: number;
  state: 'up' | 'rebuilding' | 'missing';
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
  /** Whether the strongest features are whole columns ranked by the gain of their splits, and not weights. */
  isRankedByGain: boolean;
  /** Features as `column=value`, for the suggested record. */
  sampleFeatures: string[];
}

export interface TrainerReport {
  examples: number;
  rejected: Record<string, number>;
  latestRejected: RejectedRecord[];
  curves?: Curves;
  missing: { column: string; share: number }[];
  readsTopic: boolean;
  sliceColumn?: string;
  /** What the running extensions show. */
  panels: Panel[];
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
  /** The path is absent for a solver's own copy of its model. */
  file?: { path?: string; writtenAt?: number };
  predictions: number;
  rolling?: Figures;
  /** Set when no example has come lately, so that the rolling figures describe the past. */
  isStale: boolean;
  /** Where there are challengers. */
  contest?: { models: ModelStanding[]; confidence?: number };
  /** Absent in a process that only serves. */
  trainer?: TrainerReport;
  shards: ShardReport[];
  /** Absent until those of the model that answers have been found. */
  strongest?: StrongFeature[];
  /** When they were found, if the model has changed since. */
  rankedAt?: number;
  now: Moment;
  /** The moments after the time that the page asked for. */
  history: Moment[];
}
