import { failure, interruption, usageError } from '../../base/errors.js';
import type { Reply, Request, Status, StatusRequest } from '../rpc/generated/shard.js';
import type { ShardLink } from '../rpc/link.js';

/**
 * The boot id and generation that a caller last received from a shard. The shard refuses requests with outdated ones.
 */
export interface ShardStamp {
  boot: string;
  generation: number;
}

/** Calls one shard, and turns its refusals into errors. */
export class ShardClient {
  stamp: ShardStamp = { boot: '', generation: 0 };
  /** False from when a call fails to reach the shard until the next reply. */
  isUp = true;

  constructor(
    readonly link: ShardLink,
    /** The shard's address, or its index if it is embedded. */
    readonly name: string,
  ) {}

  async call(body: Omit<Request, keyof ShardStamp>): Promise<Reply> {
    let reply: Reply | undefined;
    try {
      reply = await this.link.call({ ...this.stamp, ...body });
    } finally {
      this.isUp = reply !== undefined;
    }
    if (!reply.refusal) return reply;
    const { code, message } = reply.refusal;
    if (code === 'STALE' || code === 'OVERLAP' || code === 'BUSY')
      throw interruption(`shard ${this.name} refused a request: ${message}`);
    const text = `Shard ${this.name} refused a request: ${message.replace(/\.?$/, '.')}`;
    throw code === 'INCOMPATIBLE' ? usageError(text) : failure(text);
  }

  /** Sends a request that is answered with a status. */
  async ask(body: Omit<Request, keyof ShardStamp>): Promise<Status> {
    return (await this.call(body)).status as Status;
  }

  /** Adopts the shard's current boot id and generation. */
  async greet(): Promise<Status> {
    const status = await this.ask({ status: { full: true, watermarksOf: [] } });
    this.stamp = { boot: status.boot, generation: status.generation };
    return status;
  }

  /** Fails if the shard's boot id or generation has changed since `greet`. */
  async poll(request: StatusRequest): Promise<Status> {
    const status = await this.ask({ status: request });
    if (status.boot !== this.stamp.boot) throw interruption(`shard ${this.name} has restarted`);
    if (status.generation !== this.stamp.generation)
      throw interruption(`the positions of shard ${this.name} were reset`);
    return status;
  }
}

/** Like `Promise.all`, but it waits for every promise to settle before it fails. */
export async function settleAll<Value>(promises: Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

declare module '../../records/stream/source.js' {
  interface ReadOptions {
    /** For a source that keeps its own state on the shards. Only an online model's trainer sets it. */
    shards?: ShardClient[];
  }
}
