import type { ShardClient } from '../../../parameter-server/client/shard-client.js';
import type { PluginMessage } from '../../../parameter-server/rpc/generated/shard.js';
import { shardOf } from '../../../records/features/hash.js';
import type { Solve, Solved } from '../generated/darlin.js';
import { decodeReply, encodeRequest } from '../protocol.js';

export type SolveCall = Omit<Solve, 'run' | 'worker'>;

export async function callShard(shard: ShardClient, request: Solve): Promise<Solved> {
  const { plugin } = await shard.call({ plugin: encodeRequest(request) });
  return decodeReply(plugin as PluginMessage);
}

/** One caller's connections to the shards within one run. A worker's call is answered once every worker has made it. */
export class ShardSession {
  constructor(
    readonly shards: ShardClient[],
    /** The run's id on each shard. */
    private readonly runs: string[],
    private readonly worker = 0,
  ) {}

  call(shard: number, call: SolveCall): Promise<Solved> {
    return callShard(this.shards[shard], { run: this.runs[shard], worker: this.worker, ...call });
  }

  callAll(callOf: (shard: number) => SolveCall): Promise<Solved[]> {
    return Promise.all(this.shards.map((_, shard) => this.call(shard, callOf(shard))));
  }

  /** Sends a value to every worker, and returns every worker's value in their order. */
  async exchange<Note>(note: Note): Promise<Note[]> {
    return (await this.call(0, { note: JSON.stringify(note) })).notes.map((text) => JSON.parse(text));
  }

  /** Returns the index at which each shard's part of some sorted keys starts, followed by the number of keys. */
  boundsOf(keys: Int32Array): number[] {
    const { length } = this.shards;
    const bounds = [0];
    for (let at = 0; 2 * at < keys.length; at++) while (shardOf(keys[2 * at], length) >= bounds.length) bounds.push(at);
    while (bounds.length <= length) bounds.push(keys.length / 2);
    return bounds;
  }
}

/** Allows up to `delay` unanswered calls, and processes their replies in order. */
export class ReplyQueue {
  private readonly pending: Promise<() => void>[] = [];

  /** `answered` resolves to the function that processes the reply. */
  async add(answered: Promise<() => void>, delay: number): Promise<void> {
    // The call may fail before `drain` awaits it.
    answered.catch(() => {});
    this.pending.push(answered);
    await this.drain(delay);
  }

  async drain(delay = 0): Promise<void> {
    while (this.pending.length > delay) {
      const processReply = await (this.pending.shift() as Promise<() => void>);
      processReply();
    }
  }
}
