import { offsetOf } from '../../records/stream/ranges.js';
import type { ModelSetStatus, Reply, Status, StatusRequest } from '../rpc/generated/shard.js';
import type { KeyStore } from '../table/key-store.js';
import type { ShardContext } from './context.js';
import { finishRebuildIfDone } from './rebuild.js';
import { dataOf } from './sections.js';
import type { ShardState } from './state.js';

const FULL_STATUS: StatusRequest = { full: true, watermarksOf: [] };

/** Returns the champion and each model's figures, or undefined if there is no model set. */
export function modelSetStatusOf({
  settings: { lineup },
  models,
  championState,
}: ShardState): ModelSetStatus | undefined {
  if (!lineup) return undefined;
  // A Bonferroni correction: with more models, one is more likely to seem better than the champion by chance.
  const risk = (1 - lineup.confidence) / (models.length - 1);
  const standings = models.map(({ entry: { id, name, type }, keys, examples, records, window, comparison }) => ({
    id,
    name,
    type,
    examples,
    records,
    keys: keys.table.size,
    quality: window ? JSON.stringify(window.quality()) : '',
    difference: comparison ? JSON.stringify(comparison.difference(risk)) : '',
  }));
  return { reign: championState, standings };
}

/** Answers a status request. Many other requests are answered with a full status too. */
export function statusReply(shard: ShardContext, request = FULL_STATUS): Reply {
  if (request.hold) shard.holds.record(request.hold);
  if (shard.state && finishRebuildIfDone(shard.state)) shard.markDirty();
  return { status: statusOf(shard, request) };
}

function statusOf(shard: ShardContext, { full, watermarksOf }: StatusRequest): Status {
  const { index, count, boot, state, checkpointer, refusedPushes } = shard;
  const watermarks = watermarksOf.map((partition) => ({
    partition,
    applied: offsetOf(state?.applied.of(partition).watermark ?? 0n),
    durable: offsetOf(checkpointer?.durable.of(partition).watermark ?? 0n),
  }));
  const total = (read: (keys: KeyStore) => number | undefined): number =>
    (state?.models ?? []).reduce((sum, { keys }) => sum + (read(keys) ?? 0), 0);
  const laterColumns = state?.laterColumns.save();
  const window = state?.champion.window;
  const sections = state ? dataOf(state.sections) : [];
  const sectionBytes = sections.reduce((sum, [, { bytes }]) => sum + bytes, 0);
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
    keys: total(({ table }) => table.size),
    bytes: total(({ table, retention }) => table.bytes + (retention.sketch?.cells.length ?? 0)) + sectionBytes,
    sections: sections.map(([key]) => key),
    examples: state?.examples ?? 0,
    records: state?.records ?? 0,
    learnedAt: state?.learnedAt,
    lineage: state?.lineage,
    rebuildingTo: state?.rebuild?.examples,
    shortfall: state?.shortfall,
    holders: shard.holds.list(),
    quality: window ? JSON.stringify(window.quality()) : '',
    breakdown: state?.breakdown?.status(),
    laterColumns: laterColumns && { names: laterColumns },
    columnRevisions: state?.columnRevisions && { revisions: state.columnRevisions },
    modelSet: state && modelSetStatusOf(state),
    settling: state?.settling.status(),
    keysExpired: total(({ retention }) => retention.expired),
    keysEvicted: total(({ retention }) => retention.evicted),
    keysNotAdmitted: total(({ retention }) => retention.notAdmitted),
    sketchAgings: total(({ retention }) => retention.sketch?.agings),
    checkpoints: checkpointer?.saved ?? 0,
    checkpointFailures: checkpointer?.failures ?? 0,
    checkpointProblem: checkpointer?.problem,
    checkpointsDamaged: checkpointer?.damaged ?? 0,
    paused: shard.pauseSwitch.isPaused || undefined,
    pushesRefused: refusedPushes,
    checkpointTime: (checkpointer?.time ?? 0) / 1000,
  };
}
