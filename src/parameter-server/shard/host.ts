import { lockFolder } from '../../base/lock.js';
import type { Log } from '../../base/log.js';
import { loadUserCode } from '../../learning/model-type.js';
import { CheckpointFolder } from '../checkpoints/folder.js';
import { RemovedModels } from '../checkpoints/removed-models.js';
import { defaultTableBytes } from '../table/memory-budget.js';
import { Shard } from './shard.js';

export interface ShardOptions {
  index: number;
  count: number;
  folder: string | undefined;
  /** The file of a user's update rule. */
  module?: string;
  /** The bytes that the shard's tables may grow to if `memory.max` is not set. */
  memoryBudget?: number;
}

/** Opens a shard on its state folder, which it keeps locked until it is closed. */
export async function hostShard(
  { index, count, folder, module, memoryBudget = defaultTableBytes() }: ShardOptions,
  log: Log,
): Promise<{ shard: Shard; close(): Promise<void> }> {
  await loadUserCode(module);
  const lock = folder ? await lockFolder(folder) : undefined;
  try {
    const store = folder ? new CheckpointFolder(folder, lock) : undefined;
    await store?.removeLeftovers();
    const removed = folder ? new RemovedModels(folder) : undefined;
    const shard = await Shard.open(index, count, store, log, { memoryBudget, removed });
    return { shard, close: () => shard.close().finally(() => lock?.close()) };
  } catch (error) {
    await lock?.close();
    throw error;
  }
}
