import { failure, interruption, usageError } from '../../base/errors.js';
import type { Reply, Request, Status, StatusRequest } from '../rpc/generated/shard.js';
import type { ShardLink } from '../rpc/link.js';

/** What a caller last heard from a shard. A shard refuses requests that carry an older one. */
export interface Stamp {
  boot: string;
  generation: number;
}

/** Calls one shard, and turns its refusals into errors. */
export class ShardClient {
  stamp: Stamp = { boot: '', generation: 0 };
  /** False from a call that failed to reach it until the next answer. */
  isUp = true;

  constructor(
    readonly link: ShardLink,
    /** Its address, or its index if it is embedded. */
    readonly name: string,
  ) {}

  async call(body: Omit<Request, keyof Stamp>): Promise<Reply> {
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

  /** For the requests that are answered with a status. */
  async ask(body: Omit<Request, keyof Stamp>): Promise<Status> {
    return (await this.call(body)).status as Status;
  }

  /** Takes up whatever boot and generation the shard now has. */
  async greet(): Promise<Status> {
    const status = await this.ask({ status: { full: true, watermarksOf: [] } });
    this.stamp = { boot: status.boot, generation: status.generation };
    return status;
  }

  /** Fails if the shard is no longer the one that was greeted. */
  async poll(request: StatusRequest): Promise<Status> {
    const status = await this.ask({ status: request });
    if (status.boot !== this.stamp.boot) throw interruption(`shard ${this.name} has restarted`);
    if (status.generation !== this.stamp.generation)
      throw interruption(`the positions of shard ${this.name} were reset`);
    return status;
  }
}

/** Like `Promise.all`, but nothing is still under way when it fails. */
export async function settleAll<Value>(promises: Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

declare module '../../records/stream/source.js' {
  interface ReadOptions {
    /** For a source that keeps state of its own on the shards. Only an online model's trainer gives it. */
    shards?: ShardClient[];
  }
}
