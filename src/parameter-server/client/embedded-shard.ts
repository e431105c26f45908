import { MessageChannel } from 'node:worker_threads';
import { messageOf } from '../../base/errors.js';
import { type Log, type LogLine, writeLine } from '../../base/log.js';
import { STEADY_MEMORY } from '../../runtime/threads.js';
import { WorkerGroup } from '../../runtime/worker-group.js';
import type { Endpoint } from '../rpc/endpoint.js';
import type { ShardOptions } from '../shard/host.js';
import type { ShardThread } from '../shard/thread.js';

/** A shard on a thread of its own, so that the main thread stays free to move bytes. */
export class EmbeddedShard {
  /** Resolves once the shard has restored its checkpoint. */
  readonly opened: Promise<void>;
  private readonly group: WorkerGroup<ShardThread>;

  constructor(options: ShardOptions, log: Log) {
    this.group = new WorkerGroup('shard', 1, { log: (line: LogLine) => writeLine(log, line) }, STEADY_MEMORY);
    const { failed } = this.group;
    failed.addEventListener('abort', () => log.error(`Shard ${options.index} failed: ${messageOf(failed.reason)}`));
    this.opened = this.group.workers[0].call('open', options);
  }

  /** Returns the endpoint of a new connection. Wait for `opened` first. */
  async endpoint(): Promise<Endpoint> {
    const { port1, port2 } = new MessageChannel();
    await this.group.workers[0].call('serve', port1, [port1]);
    return { port: port2 };
  }

  async close(): Promise<void> {
    await this.opened.catch(() => {});
    await this.group.workers[0].call('close', undefined).finally(() => this.group.close());
  }
}
