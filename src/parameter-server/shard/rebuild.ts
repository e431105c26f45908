import { type Coverage, offsetOf } from '../../records/stream/ranges.js';
import type { PartitionEnd, Rebuild } from '../rpc/generated/shard.js';
import type { ShardState } from './state.js';

/*
 * A rebuild learns a lost model again from the source. A shard records the rebuild's target in its checkpoints and its
 * status, so that it survives restarts and other processes see it.
 */

/** A model that has lost less than a tenth of its examples, as after an ordinary crash, needs no rebuild. */
export const MIN_INTACT_FRACTION = 0.9;

/**
 * A shard's progress, in examples. It includes examples that a rebuild could not learn again. Otherwise the shard would
 * always seem to be behind the other shards and the published file.
 */
export const progressOf = ({ examples, shortfall = 0 }: { examples: number; shortfall?: number }): number =>
  examples + shortfall;

export function hasReached(applied: Coverage, ends: PartitionEnd[]): boolean {
  return ends.every(({ partition, offset }) => offsetOf(applied.of(partition).watermark) >= offset);
}

function finish(state: ShardState): void {
  if (state.rebuild && progressOf(state) < state.rebuild.examples)
    state.shortfall = state.rebuild.examples - state.examples;
  state.rebuild = undefined;
}

/** Returns whether a rebuild has ended. */
export function finishRebuildIfDone(state: ShardState): boolean {
  const { rebuild, applied } = state;
  if (!rebuild) return false;
  const examples = progressOf(state);
  const hasReadAll = examples >= rebuild.atLeast && hasReached(applied, rebuild.ends);
  if (examples < rebuild.examples && !hasReadAll) return false;
  finish(state);
  return true;
}

export function setRebuild(state: ShardState, rebuild: Rebuild): void {
  const current = state.rebuild;
  if (rebuild.examples === 0) finish(state);
  // The first target offsets are kept, or on a busy topic each restart would raise them.
  else if (current?.ends.length) state.rebuild = { ...current, examples: Math.max(current.examples, rebuild.examples) };
  else state.rebuild = rebuild;
  finishRebuildIfDone(state);
}

/** After a seek, reaching the end of the source no longer means having learned it. */
export function forgetRebuildEnds(state: ShardState): void {
  if (!state.rebuild) return;
  const { examples } = state.rebuild;
  state.rebuild = {
    examples,
    atLeast: Math.min(examples, progressOf(state) + state.settings.windowExamples),
    ends: [],
  };
}
