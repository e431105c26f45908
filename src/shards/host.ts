import type { Log } from '../log.js';
import { CheckpointFolder } from '../storage/checkpoint-folder.js';
import { lockFolder } from '../storage/lock.js';
import { loadModelModule } from '../storage/model-module.js';
import { Shard } from './shard.js';

export interface ShardPlace {
  index: number;
  count: number;
  folder: string | undefined;
  /** The file of a user's update rule. */
  module?: string;
}

/** Opens a shard on its state folder, which it keeps locked until it is closed. */
export async function hostShard(
  { index, count, folder, module }: ShardPlace,
  log: Log,
): Promise<{ shard: Shard; close(): Promise<void> }> {
  await loadModelModule(module);
  const unlock = folder ? await lockFolder(folder) : undefined;
  try {
    const store = folder ? new CheckpointFolder(folder) : undefined;
    await store?.removeLeftovers();
    const shard = await Shard.open(index, count, store, log);
    return { shard, close: () => shard.close().finally(unlock) };
  } catch (error) {
    await unlock?.();
    throw error;
  }
}
