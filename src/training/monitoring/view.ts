import type { DefineMetric } from '../../base/metrics.js';
import type { BaselineFigures } from '../../learning/evaluation/baseline.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { Quality } from '../../learning/evaluation/window.js';
import type { TrafficMeter } from '../../parameter-server/rpc/traffic-meter.js';
import type { ClusterBreakdown } from '../../parameter-server/shard/breakdown.js';
import type { Loss } from '../../records/spec.js';
import type { Source } from '../../records/stream/source.js';
import type { MonitoredTrainer } from '../../serving/health-monitor.js';
import type { WithheldColumns } from '../late-columns/report.js';
import type { DataWatch } from './data-watch.js';
import type { Panel } from './panel.js';
import type { RefitView, SolverFigures } from './solver-figures.js';
import type { Totals } from './totals.js';

/** The last scoring of the held-out files, and its time in epoch seconds. */
export interface HeldOutView {
  readonly figures: Figures | undefined;
  readonly baseline: BaselineFigures | undefined;
  readonly time: number | undefined;
  readonly failures: number;
}

/** What a started extension adds to `/metrics`, to `/v1/status` and to the status page. */
export interface ExtensionView {
  defineMetrics?(define: DefineMetric): void;
  status?(): object;
  panel?(loss: Loss | undefined): Panel | undefined;
}

export interface RejectedRecord {
  time: number;
  place: string;
  reason: string;
  message: string;
  excerpt: string;
}

/** A running pipeline, as metrics, the status route and the progress display see it. */
export interface PipelineView extends MonitoredTrainer {
  readonly name: string;
  readonly totals: Totals;
  readonly source: Source | undefined;
  readonly credit: { rows: number; bytes: number };
  readonly data?: DataWatch;
  readonly rejections?: { readonly latest: RejectedRecord[] };
  readonly heldOut?: HeldOutView;
  readonly extensions: ExtensionView[];
  readonly solver?: SolverFigures;
  readonly refit?: RefitView;
  /** Counts the bytes on shard connections that have filters. */
  readonly meter?: TrafficMeter;
  withheldColumns(): WithheldColumns | undefined;
  workerActivity(): { active: number; idle: number }[];
}

export const isPaused = (view: PipelineView): boolean => view.shardStatuses()[0]?.paused === true;

/** Returns the quality over all trainers, which shard 0 keeps. A solver has one trainer, and keeps its own. */
export function clusterQuality(view: PipelineView): Quality | undefined {
  if (view.solver) return view.totals.quality();
  const quality = view.shardStatuses()[0]?.quality;
  return quality ? JSON.parse(quality) : undefined;
}

/**
 * Returns the comparison with the baseline and the figures by segment, over all trainers. Shard 0 keeps them, unless
 * they could only be this trainer's own.
 */
export function clusterBreakdown(view: PipelineView): ClusterBreakdown | undefined {
  const json = view.shardStatuses()[0]?.breakdown;
  if (json) return JSON.parse(json);
  const { rollingBreakdown: rolling, breakdown } = view.totals;
  return rolling && breakdown && { rolling: rolling.figures(), cumulative: breakdown.baselineFigures() };
}
