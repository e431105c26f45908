import { interruption } from '../../../base/errors.js';
import { scanSection } from '../../../parameter-server/client/sections.js';
import { type ShardClient, settleAll } from '../../../parameter-server/client/shard-client.js';
import type { PluginMessage } from '../../../parameter-server/rpc/generated/shard.js';
import { AggregatesReply, type AggregatesRequest, type Statistics } from './shard/generated/aggregates.js';
import { decodeValues, encodeEvents, encodeRequest } from './shard/wire.js';
import { hasKey, keyArraysOf } from './state/actions.js';
import { missingValues } from './state/aggregate-state.js';
import { ownerOf, segmentOf } from './state/segments.js';
import { HISTORY_SECTION, type HistorySnapshot, snapshotOf } from './state/snapshot.js';
import type { AggregateValues, Events, HistoryStatistics, HistoryStore } from './store.js';

type Shard = Pick<ShardClient, 'call'>;

/** Returns, for each shard, the events that have a key on it. */
function eventsByShard(events: Events, shardCount: number): Int32Array[] {
  const keyArrays = keyArraysOf(events);
  const lists = Array.from({ length: shardCount }, () => new Int32Array(events.count));
  const sizes = new Int32Array(shardCount);
  for (let event = 0; event < events.count; event++) {
    for (const keys of keyArrays) {
      if (!hasKey(keys, event)) continue;
      const shard = ownerOf(segmentOf(keys[2 * event]), shardCount);
      const isListed = sizes[shard] > 0 && lists[shard][sizes[shard] - 1] === event;
      if (!isListed) lists[shard][sizes[shard]++] = event;
    }
  }
  return lists.map((list, shard) => list.subarray(0, sizes[shard]));
}

async function send(shard: Shard, plugin: PluginMessage): Promise<PluginMessage> {
  return (await shard.call({ plugin })).plugin as PluginMessage;
}

async function ask(shard: Shard, request: AggregatesRequest): Promise<AggregatesReply> {
  return AggregatesReply.decode((await send(shard, encodeRequest(request))).body);
}

/**
 * Keeps aggregates on the shards. Each call is sent before it first waits, so calls that are in flight together are
 * applied in order. The clients must have greeted their shards.
 */
export class ShardedHistory implements HistoryStore {
  private hasLostEvents = false;

  constructor(private readonly shards: Shard[]) {}

  /**
   * Once events with an origin have failed to arrive, later ones would move the watermarks past them. So this object
   * then refuses all such events. Create a new one whenever reading resumes from the stored positions.
   */
  async observe(events: Events): Promise<AggregateValues[]> {
    if (events.origin && this.hasLostEvents)
      throw interruption('a shard has missed earlier events of history features');
    const values = events.inputs.map((input) => missingValues(input, events.count));
    const calls = eventsByShard(events, this.shards.length).map(async (chosen, index) => {
      // A shard without events still learns of a partition's new identity, so that all shards agree on it.
      if (chosen.length === 0 && !events.origin) return;
      try {
        decodeValues(await send(this.shards[index], encodeEvents('observe', events, chosen)), chosen, values);
      } catch (error) {
        this.hasLostEvents ||= events.origin !== undefined;
        throw error;
      }
    });
    await settleAll(calls);
    return values;
  }

  /** The keys of `missingShards` have missing values, and those shards are not asked. */
  async read(events: Events, missingShards: number[] = []): Promise<AggregateValues[]> {
    const values = events.inputs.map((input) => missingValues(input, events.count));
    const calls = eventsByShard(events, this.shards.length).map(async (chosen, index) => {
      if (chosen.length === 0 || missingShards.includes(index)) return;
      decodeValues(await send(this.shards[index], encodeEvents('read', events, chosen)), chosen, values);
    });
    await settleAll(calls);
    return values;
  }

  async retain(ids: string[]): Promise<void> {
    await settleAll(this.shards.map((shard) => ask(shard, { retain: { ids } })));
  }

  async statistics(): Promise<HistoryStatistics> {
    const replies = await settleAll(this.shards.map((shard) => ask(shard, { statistics: true })));
    const parts = replies.map(({ statistics }) => statistics as Statistics);
    const total = (name: Exclude<keyof Statistics, 'clock' | 'typicalTime'>): number =>
      parts.reduce((sum, part) => sum + part[name], 0);
    const latest = (name: 'clock' | 'typicalTime'): number | undefined => {
      const times = parts.flatMap((part) => part[name] ?? []);
      return times.length > 0 ? Math.max(...times) : undefined;
    };
    return {
      keys: total('keys'),
      bytes: total('bytes'),
      evicted: total('evicted'),
      clock: latest('clock'),
      typicalTime: latest('typicalTime'),
      added: total('added'),
      replayed: total('replayed'),
      tooLate: total('tooLate'),
    };
  }

  /**
   * Reports the event time that a trainer has reached, which shard 0 keeps for five seconds. Undefined withdraws it.
   * Returns the least time of the other trainers, or Infinity.
   */
  async pace(trainerId: string, time: number | undefined): Promise<number> {
    return (await ask(this.shards[0], { pace: { trainer: trainerId, time } })).othersTime as number;
  }

  /** Events may be added meanwhile, so each segment is read at a different moment. The frames have no watermarks. */
  liveFrames(): AsyncIterable<Uint8Array> {
    return { [Symbol.asyncIterator]: () => scanSection(this.shards, HISTORY_SECTION) };
  }

  async snapshot(): Promise<HistorySnapshot> {
    const frames: Uint8Array[] = [];
    for await (const frame of this.liveFrames()) frames.push(frame);
    return snapshotOf(frames);
  }
}
