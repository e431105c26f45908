import { DamagedFile, jsonOf } from '../../base/container.js';
import type { Keep, Kept, Rollback } from '../rpc/generated/shard.js';
import { type CheckpointHeader, ShardState } from '../shard/state.js';
import { assertRequest, MAX_PARTITIONS, Refused } from '../shard/validation.js';
import type { Checkpointer } from './checkpointer.js';
import type { CheckpointStore } from './folder.js';

/* A shard's part in keeping aligned checkpoints, and in going back to one. */

const LAST_TIME = Date.UTC(9999, 0);

export function keep(checkpointer: Checkpointer, { id, time, ...limits }: Keep): Promise<void> {
  assertRequest(time > 0 && time < LAST_TIME, 'the time of the checkpoint is out of range');
  return checkpointer.exclusively(async () => {
    if (checkpointer.alignment !== id) throw new Refused('BUSY', 'another aligned checkpoint has been taken since');
    await checkpointer.keep(time, limits);
  });
}

export async function listKept(store: CheckpointStore): Promise<Kept[]> {
  const kept: Kept[] = [];
  for (const [time, name] of store.kept()) {
    try {
      for await (const frame of store.read(name)) {
        kept.push({ time, examples: jsonOf<CheckpointHeader>(frame).examples });
        break;
      }
    } catch (error) {
      if (!(error instanceof DamagedFile)) throw error;
    }
  }
  return kept;
}

/** The state that a rollback gives, or undefined if it only checks. Call it within `exclusively`. */
export async function rolledBack(
  store: CheckpointStore,
  current: ShardState,
  { time, generation, onlyCheck, skip, partitions, applied }: Rollback,
): Promise<ShardState | undefined> {
  const name = store.kept().get(time);
  assertRequest(name, 'it keeps no checkpoint of that time');
  assertRequest(
    generation > current.generation && partitions.length <= MAX_PARTITIONS,
    'a rollback must raise the generation',
  );
  if (onlyCheck) return void (await store.verify(name));
  const { state } = await ShardState.read(store.read(name));
  assertRequest(
    state.index === current.index && state.count === current.count && state.settings.model === current.settings.model,
    'its checkpoint of that time is of another shard or pipeline',
  );
  state.generation = generation;
  // An operator has chosen this checkpoint as the one to serve.
  state.rebuild = undefined;
  // A partition that came later must keep its origin, or it would start at the group's offset and not be replayed.
  for (const partition of partitions)
    if (skip || state.partitions.get(partition.name)?.identity !== partition.identity) state.place(partition);
  if (!skip) return state;
  state.applied.add(applied);
  // A label join goes on from its last release, as it would have without the rollback.
  for (const release of current.releases.save() ?? [])
    if (state.partitions.has(release.partition)) state.releases.put(release);
  return state;
}
