import type { Source } from '../../records/stream/source.js';
import type { CheckReport } from '../../training/interfaces/extension.js';

/** A trainer is `waiting` while another one learns the files. */
export const PHASES = ['files', 'waiting', 'topic'] as const;

/** What `/v1/status` shows under `backfill`. The counts are those of this process. */
export interface BackfillFigures {
  /** Absent until the trainer has asked the shards. */
  phase?: (typeof PHASES)[number];
  /** In ISO 8601. */
  until: string;
  /** The share of the files' bytes that has been read. A waiting trainer does not know it. */
  progress?: number;
  /** Whether every shard has the whole of the files in a checkpoint. */
  saved: boolean;
  /** Records that are dated on the other side of `until`. */
  leftOut: { files: number; topic: number };
  /** Records without a clear time. */
  undated: { files: number; topic: number };
  /** The known or suspected gaps that learning has gone past. */
  gaps: string[];
}

export interface Backfill {
  readonly figures: BackfillFigures;
  check(): Promise<CheckReport>;
}

/** A source that wraps one with a backfill must pass on its `backfill` property. */
export function backfillOf(source: Source | undefined): Backfill | undefined {
  return (source as { backfill?: Backfill } | undefined)?.backfill;
}

export const formatTime = (time: number): string => new Date(time).toISOString().replace('.000Z', 'Z');
