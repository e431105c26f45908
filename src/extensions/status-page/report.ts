import type { Health } from '../../base/health.js';
import type { BaselineFigures, ComparedCurves } from '../../learning/evaluation/baseline.js';
import type { Curves } from '../../learning/evaluation/curves.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { StrongFeature } from '../../learning/model.js';
import type { ModelStanding } from '../../parameter-server/model-set.js';
import type { ClusterBreakdown } from '../../parameter-server/shard/breakdown.js';
import type { Role } from '../../records/features/columns.js';
import type { Layout, Loss } from '../../records/spec.js';
import type { Panel, PanelCard } from '../../training/monitoring/panel.js';
import type { RejectedRecord } from '../../training/monitoring/view.js';

/* What the server sends to the status page. It is not a public API, so any release may change it. */

/** One point of the charts over time. */
export interface ChartPoint {
  /** Epoch milliseconds, as are all times here. */
  time: number;
  auc?: number;
  logloss?: number;
  rmse?: number;
  calibration?: number;
  accuracy?: number;
  deviance?: number;
  pinball?: number;
  coverage?: number;
  heldOut?: Pick<
    Figures,
    'auc' | 'logloss' | 'rmse' | 'calibration' | 'accuracy' | 'deviance' | 'pinball' | 'coverage'
  >;
  baseline?: ChartPoint['heldOut'];
  /** Each model's rolling loss minus that of the pipeline's own model. */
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
  comparedCurves?: ComparedCurves;
  readsTopic: boolean;
  /** What the running extensions show. */
  panels: Panel[];
  /** A solver's figures, formatted. */
  solver?: [name: string, text: string][];
}

export interface PageReport {
  pipeline: string;
  startedAt: number;
  health: Health;
  /** Absent until there is a model to serve. */
  model?: ModelReport;
  loss?: Loss;
  /** The path is absent for a solver's own copy of its model. */
  file?: { path?: string; writtenAt?: number };
  predictions: number;
  rolling?: Figures;
  breakdown?: ClusterBreakdown;
  heldOutBaseline?: BaselineFigures;
  /** Set when no example has arrived recently, so that the rolling figures describe the past. */
  isStale: boolean;
  /** Present if the shards hold several models. */
  comparison?: { models: ModelStanding[]; confidence?: number };
  /** Absent in a process that only serves. */
  trainer?: TrainerReport;
  shards: ShardReport[];
  /** The tables of the extensions that watch requests. */
  details: PanelCard[];
  /** Absent until the served model's features have been ranked. */
  strongest?: StrongFeature[];
  /** When the features were ranked, if the model has changed since. */
  rankedAt?: number;
  now: ChartPoint;
  /** The chart points after the time that the page asked for. */
  history: ChartPoint[];
}
