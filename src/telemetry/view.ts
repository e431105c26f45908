import type { Quality } from '../evaluation/window.js';
import type { Status } from '../rpc/generated/shard.js';
import type { Source } from '../sources/source.js';
import type { Totals } from './totals.js';

/** A running pipeline, as metrics, the status route and the progress display see it. */
export interface PipelineView {
  readonly name: string;
  readonly totals: Totals;
  readonly source: Source | undefined;
  /** Whether its shards answer, and nothing has interrupted learning. */
  readonly isReady: boolean;
  readonly credit: { rows: number; bytes: number };
  /** The latest word from each shard. */
  shardStatuses(): Status[];
  workerActivity(): { active: number; idle: number }[];
}

export const isReady = (view: PipelineView): boolean => view.isReady && view.source?.isConnected !== false;

/** The figures of all trainers together, which shard 0 keeps. */
export function clusterQuality(view: PipelineView): Quality | undefined {
  const quality = view.shardStatuses()[0]?.quality;
  return quality ? JSON.parse(quality) : undefined;
}
