import type { Problem } from '../../base/health.js';
import type { GuardView } from '../../extensions/guard/metrics.js';
import type { RejectedRecord } from '../../extensions/status-page/report.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { Quality } from '../../learning/evaluation/window.js';
import type { Status } from '../../parameter-server/rpc/generated/shard.js';
import type { Meter } from '../../parameter-server/rpc/traffic-meter.js';
import type { Source } from '../../records/stream/source.js';
import type { DataWatch } from './data-watch.js';
import type { RefitView, SolverFigures } from './solver-figures.js';
import type { Totals } from './totals.js';

/** The last scoring of the held-out files, and its time in epoch seconds. */
export interface HeldOutView {
  readonly figures: Figures | undefined;
  readonly time: number | undefined;
  readonly failures: number;
}

/** A running pipeline, as metrics, the status route and the progress display see it. */
export interface PipelineView {
  readonly name: string;
  readonly totals: Totals;
  readonly source: Source | undefined;
  /** Whether it starts from a model file, and so should answer before it has learned. */
  readonly hasSeed: boolean;
  readonly credit: { rows: number; bytes: number };
  readonly data?: DataWatch;
  readonly rejections?: { readonly latest: RejectedRecord[] };
  readonly heldOut?: HeldOutView;
  readonly guard?: GuardView;
  readonly solver?: SolverFigures;
  readonly refit?: RefitView;
  /** Counts the bytes of links that have filters. */
  readonly meter?: Meter;
  /** What keeps it from learning, and what else an operator should know. */
  problems(): Problem[];
  /** The latest word from each shard. */
  shardStatuses(): Status[];
  workerActivity(): { active: number; idle: number }[];
}

export const isPaused = (view: PipelineView): boolean => view.shardStatuses()[0]?.paused === true;

/** The figures of all trainers together, which shard 0 keeps. A solver's window has one trainer. */
export function clusterQuality(view: PipelineView): Quality | undefined {
  if (view.solver) return view.totals.quality();
  const quality = view.shardStatuses()[0]?.quality;
  return quality ? JSON.parse(quality) : undefined;
}
