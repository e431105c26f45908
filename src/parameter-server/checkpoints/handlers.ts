import { isDeepStrictEqual } from 'node:util';
import { assertRequest, Refused } from '../refusal.js';
import type { Align, FilePart, Reply } from '../rpc/generated/shard.js';
import { NEWEST_ALIGNED } from '../rpc/link.js';
import type { ShardContext } from '../shard/context.js';
import { ShardState } from '../shard/state.js';
import { statusReply } from '../shard/status.js';
import { Fence } from './fence.js';
import { isAlignedName, isCheckpointName, PART_BYTES } from './folder.js';

/* Handlers of the requests that take an aligned checkpoint, or copy a checkpoint out of a shard or into it. */

export function raiseFence({ id }: { id: string }, shard: ShardContext): Reply {
  shard.requireCheckpointer();
  if (shard.fence?.isUp) throw new Refused('BUSY', 'another aligned checkpoint is under way');
  shard.fence = new Fence(id);
  return statusReply(shard);
}

export async function align({ id, ranges }: Align, shard: ShardContext): Promise<Reply> {
  const state = shard.requireState();
  const checkpointer = shard.requireCheckpointer();
  const { fence } = shard;
  if (fence?.id !== id) throw new Refused('BUSY', 'another caller holds the fence');
  fence.setTarget(ranges);
  while (fence.isUp && state.applied.holds(ranges) !== 'all') await fence.changed();
  await checkpointer.exclusively(() => {
    const isAligned = fence.isUp && isDeepStrictEqual(state.applied.toRanges(), ranges);
    // `write` takes its snapshot before it first waits, so pushes can resume at once.
    const written = isAligned
      ? checkpointer.write(state, id)
      : Promise.reject(new Refused('BUSY', 'it could not catch up in time'));
    fence.lift();
    return written;
  });
  await checkpointer.exclusively(async () => shard.removedModels?.prune());
  return {};
}

export async function download({ name, offset }: FilePart, shard: ShardContext): Promise<Reply> {
  const { store } = shard.requireCheckpointer();
  const chosen = name === NEWEST_ALIGNED ? (await store.list()).find(isAlignedName) : name || (await store.list())[0];
  assertRequest(chosen && isCheckpointName(chosen), 'it has no such checkpoint');
  const data = await store.readPart(chosen, offset);
  return { file: { name: chosen, offset, data, last: data.length < PART_BYTES } };
}

/** The last part replaces the state. */
export async function upload({ offset, data, last }: FilePart, shard: ShardContext): Promise<Reply> {
  const checkpointer = shard.requireCheckpointer();
  await checkpointer.exclusively(async () => {
    const name = await checkpointer.store.writePart(offset, data);
    if (!last) return;
    const { header, state } = await ShardState.read(checkpointer.store.read(name));
    shard.checkIsOwnCheckpoint(header);
    if (shard.state) shard.requireState(header.settings.model);
    await checkpointer.store.adoptParts();
    checkpointer.markDurable(header);
    shard.replaceState(state);
  });
  return {};
}

export async function listRemovedModels(shard: ShardContext): Promise<Reply> {
  const { generation } = shard.requireState();
  const saved = (await shard.removedModels?.list()) ?? [];
  // A model of an earlier generation may have learned rows that a rollback has since undone.
  const current = saved.filter(({ header }) => header.generation === generation);
  return { removed: { entrants: current.map(({ entry }) => entry) } };
}
