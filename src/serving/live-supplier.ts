import { interruption, messageOf } from '../base/errors.js';
import { within } from '../base/waiting.js';
import { type ColumnSupplier, type LiveShardAccess, openSupplier } from './column-supplier.js';
import { NO_REPLY, type ShardMonitor } from './shard-monitor.js';

/** A shard that fails a call, or does not answer in time, counts as missing until the monitor hears from it again. */
function accessThrough(monitor: ShardMonitor, timeout: number): LiveShardAccess {
  const shards = monitor.shards.map((shard): LiveShardAccess['shards'][number] => ({
    async call(request) {
      try {
        const reply = await within(timeout, shard.client.call(request));
        if (reply) return reply;
        throw interruption(NO_REPLY);
      } catch (error) {
        monitor.setProblem(shard, messageOf(error));
        shard.wake.abort();
        throw error;
      }
    },
  }));
  const missing = (): number[] => {
    const indices = monitor.missing();
    monitor.assertEnoughShards(indices);
    return indices;
  };
  return { shards, missing };
}

/** Supplies columns from live shards. Most models have none, so the supplier is opened when it is first asked. */
export function liveSupplier(monitor: ShardMonitor, timeout: number): ColumnSupplier {
  let opening: Promise<ColumnSupplier> | undefined;
  const open = (): Promise<ColumnSupplier> => {
    opening ??= openSupplier(accessThrough(monitor, timeout));
    return opening;
  };
  return {
    supply: async (...request) => (await open()).supply(...request),
    async *carryOn(...request) {
      yield* (await open()).carryOn(...request);
    },
  };
}
