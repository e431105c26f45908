import { randomUUID } from 'node:crypto';
import type { PartitionEnd, Rebuild } from '../rpc/generated/shard.js';
import { type Coverage, offsetOf } from './ranges.js';
import type { ShardState } from './state.js';

/* A shard's part in a rebuild. The mark is in its checkpoints and its status, so restarts and other processes see it. */

/** A model that has lost less than a tenth of its examples, as after an ordinary crash, is as good as it was. */
export const SHARE_THAT_WILL_DO = 0.9;

export function hasReached(applied: Coverage, ends: PartitionEnd[]): boolean {
  return ends.every(({ partition, offset }) => offsetOf(applied.of(partition).watermark) >= offset);
}

function finish(state: ShardState): void {
  // Having fewer examples than the model that it replaces must not make it look like an older copy of that one.
  if (state.rebuild && state.examples < state.rebuild.examples) state.lineage = randomUUID();
  state.rebuild = undefined;
}

/** Returns whether a rebuild has ended. */
export function finishRebuildIfDone(state: ShardState): boolean {
  const { rebuild, examples, applied } = state;
  if (!rebuild) return false;
  const hasReadAll = examples >= rebuild.atLeast && hasReached(applied, rebuild.ends);
  if (examples < rebuild.examples && !hasReadAll) return false;
  finish(state);
  return true;
}

export function setRebuild(state: ShardState, rebuild: Rebuild): void {
  const current = state.rebuild;
  if (rebuild.examples === 0) finish(state);
  // A busy topic's ends would otherwise move away at each rebalance or restart.
  else if (current?.ends.length) state.rebuild = { ...current, examples: Math.max(current.examples, rebuild.examples) };
  else state.rebuild = rebuild;
  finishRebuildIfDone(state);
}

/** After a seek, reaching the end of the source no longer means having learned it. */
export function forgetRebuildEnds(state: ShardState): void {
  if (!state.rebuild) return;
  const { examples } = state.rebuild;
  state.rebuild = { examples, atLeast: Math.min(examples, state.settings.windowExamples), ends: [] };
}
