import { MessageChannel, Worker } from 'node:worker_threads';
import { messageOf } from '../../base/errors.js';
import type { Log, LogLine } from '../../base/log.js';
import { builtFile } from '../../base/package-files.js';
import { STEADY_MEMORY, ThreadCalls } from '../../runtime/threads.js';
import type { Endpoint } from '../rpc/endpoint.js';
import type { ShardOptions } from '../shard/host.js';
import type { ShardThread } from '../shard/thread.js';

/** A shard on a thread of its own, so that the main thread stays free to move bytes. */
export class EmbeddedShard {
  /** Resolves once it has restored. */
  readonly opened: Promise<void>;
  private readonly thread = new Worker(builtFile('threads/shard.js'), STEADY_MEMORY);
  private readonly calls: ThreadCalls<ShardThread>;

  constructor(place: ShardOptions, log: Log) {
    this.calls = new ThreadCalls(this.thread, { log: ([level, message]: LogLine) => log[level](message) });
    this.thread.on('error', (error) => log.error(`Shard ${place.index} failed: ${messageOf(error)}`));
    this.opened = this.calls.call('open', place);
  }

  /** A new link's end. Call it after `opened`. */
  async endpoint(): Promise<Endpoint> {
    const { port1, port2 } = new MessageChannel();
    await this.calls.call('serve', port1, [port1]);
    return { port: port2 };
  }

  async close(): Promise<void> {
    await this.opened.catch(() => {});
    await this.calls.call('close', undefined).finally(() => this.thread.terminate());
  }
}
