import { assertRequest, Refused } from '../refusal.js';
import type { Keep, Kept, Reply, Rollback } from '../rpc/generated/shard.js';
import type { ShardContext } from '../shard/context.js';
import { ShardState } from '../shard/state.js';
import { MAX_PARTITIONS } from '../shard/validation.js';
import { readHeader } from './checkpointer.js';

/* Handlers of the requests about the history, which holds the aligned checkpoints that a rollback can return to. */

const LATEST_VALID_TIME = Date.UTC(9999, 0);

export async function addToHistory({ id, time, ...limits }: Keep, shard: ShardContext): Promise<Reply> {
  const checkpointer = shard.requireCheckpointer();
  assertRequest(time > 0 && time < LATEST_VALID_TIME, 'the time of the checkpoint is out of range');
  await checkpointer.exclusively(async () => {
    if (checkpointer.alignment !== id) throw new Refused('BUSY', 'another aligned checkpoint has been taken since');
    await checkpointer.keep(time, limits);
  });
  return {};
}

export async function listHistory(shard: ShardContext): Promise<Reply> {
  const { store } = shard.requireCheckpointer();
  const kept: Kept[] = [];
  for (const [time, name] of store.kept()) {
    const header = await readHeader(store, name);
    if (header) kept.push({ time, examples: header.examples });
  }
  return { history: { kept } };
}

export async function rollBack(rollback: Rollback, shard: ShardContext): Promise<Reply> {
  const checkpointer = shard.requireCheckpointer();
  const { store } = checkpointer;
  await checkpointer.exclusively(async () => {
    const current = shard.requireState();
    const name = store.kept().get(rollback.time);
    assertRequest(name, 'it keeps no checkpoint of that time');
    assertRequest(
      rollback.generation > current.generation && rollback.partitions.length <= MAX_PARTITIONS,
      'a rollback must raise the generation',
    );
    if (rollback.onlyCheck) return store.verify(name);
    const { state } = await ShardState.read(store.read(name));
    prepareToReplace(state, current, rollback);
    shard.replaceState(state);
    await checkpointer.write(state, `rollback-${state.generation}`);
  });
  return {};
}

/** Gives a state from the history its new generation, and the positions from which learning resumes. */
function prepareToReplace(state: ShardState, current: ShardState, rollback: Rollback): void {
  const { generation, skip, partitions, applied } = rollback;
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
  if (!skip) return;
  state.applied.add(applied);
  // The positions stay where they were, so the plugins' state that goes with them must stay too.
  state.restoreSections(current.saveSections());
}
