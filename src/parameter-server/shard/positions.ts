import { assertRequest } from '../refusal.js';
import type { Claim, Partition, Rebuild, Reply, Seek } from '../rpc/generated/shard.js';
import type { ShardContext } from './context.js';
import { finishRebuildIfDone, forgetRebuildEnds, setRebuild } from './rebuild.js';
import { statusReply } from './status.js';
import { MAX_PARTITIONS } from './validation.js';

/* Handlers of the requests that change a shard's positions in its source, or the positions that it must reach. */

export function claim({ partitions, elections }: Claim, shard: ShardContext): Reply {
  const state = shard.requireState();
  const added = partitions.filter(({ name }) => !state.partitions.has(name));
  assertRequest(
    state.partitions.size + added.length <= MAX_PARTITIONS,
    `it tracks at most ${MAX_PARTITIONS} partitions, or files times epochs`,
  );
  for (const partition of added) state.place(partition);
  const withNewContent = partitions.filter(({ name, identity, content }) => {
    const stored = state.partitions.get(name) as Partition;
    return content && identity === stored.identity && JSON.stringify(content) !== JSON.stringify(stored.content);
  });
  for (const { name, content } of withNewContent)
    state.partitions.set(name, { ...(state.partitions.get(name) as Partition), content });
  const newElections = (elections?.elections ?? []).filter((election) => state.applyElection(election));
  if (added.length + withNewContent.length + newElections.length > 0) shard.markDirty();
  // The last checkpoint may hold offsets that the new leader has given to other records.
  if (newElections.length > 0) shard.checkpointer?.makeDue();
  // After a crash, `from: latest` would otherwise choose a later start, and skip the records in between.
  if (added.some(({ origin }) => origin > 0)) shard.checkpointer?.makeDue();
  return statusReply(shard);
}

export async function seek({ generation, partitions }: Seek, shard: ShardContext): Promise<Reply> {
  const state = shard.requireState();
  assertRequest(
    generation > state.generation && partitions.length <= MAX_PARTITIONS,
    'a seek must raise the generation',
  );
  state.generation = generation;
  finishRebuildIfDone(state);
  forgetRebuildEnds(state);
  for (const partition of partitions) state.place(partition);
  shard.fence?.lift();
  shard.markDirty();
  if (shard.checkpointer) await shard.save();
  return {};
}

export function rebuild(target: Rebuild, shard: ShardContext): Reply {
  assertRequest(target.ends.length <= MAX_PARTITIONS, `it tracks at most ${MAX_PARTITIONS} partitions`);
  setRebuild(shard.requireState(), target);
  shard.markDirty();
  return statusReply(shard);
}
