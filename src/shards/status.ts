import type { Status, StatusRequest } from '../rpc/generated/shard.js';
import type { Checkpointer } from './checkpointer.js';
import { offsetOf } from './ranges.js';
import type { ShardState } from './state.js';

interface Standing {
  index: number;
  count: number;
  boot: string;
  state: ShardState | undefined;
  checkpointer: Checkpointer | undefined;
  refusedPushes: number;
  isPaused: boolean;
}

/** What a shard says of itself. */
export function statusOf(standing: Standing, { full, watermarksOf }: StatusRequest): Status {
  const { index, count, boot, state, checkpointer, refusedPushes } = standing;
  const watermarks = watermarksOf.map((partition) => ({
    partition,
    applied: offsetOf(state?.applied.of(partition).watermark ?? 0n),
    durable: offsetOf(checkpointer?.durable.of(partition).watermark ?? 0n),
  }));
  return {
    index,
    count,
    boot,
    watermarks,
    generation: state?.generation ?? 0,
    persistent: checkpointer !== undefined,
    settings: full ? state?.settings : undefined,
    partitions: full && state ? [...state.partitions.values()] : [],
    applied: full && state ? state.applied.toRanges() : [],
    keys: state?.keys.table.size ?? 0,
    bytes: (state?.keys.table.bytes ?? 0) + (state?.keys.retention.sketch?.cells.length ?? 0),
    examples: state?.examples ?? 0,
    records: state?.records ?? 0,
    quality: state?.window ? JSON.stringify(state.window.quality()) : '',
    keysExpired: state?.keys.retention.expired ?? 0,
    keysEvicted: state?.keys.retention.evicted ?? 0,
    keysNotAdmitted: state?.keys.retention.notAdmitted ?? 0,
    sketchAgings: state?.keys.retention.sketch?.agings ?? 0,
    checkpoints: checkpointer?.saved ?? 0,
    checkpointFailures: checkpointer?.failures ?? 0,
    checkpointsDamaged: checkpointer?.damaged ?? 0,
    paused: standing.isPaused || undefined,
    pushesRefused: refusedPushes,
    checkpointTime: (checkpointer?.time ?? 0) / 1000,
  };
}
