import { type MessagePort, parentPort } from 'node:worker_threads';
import { forwardingLog, type LogLine } from '../../base/log.js';
import { ThreadCalls } from '../../runtime/threads.js';
import { Outbox } from '../rpc/outbox.js';
import { servePort } from '../rpc/port.js';
import { hostShard, type ShardOptions } from './host.js';

let host: Awaited<ReturnType<typeof hostShard>> | undefined;

const offered = {
  async open(options: ShardOptions): Promise<void> {
    host = await hostShard(
      options,
      forwardingLog((line) => void parent.call('log', line)),
    );
  },
  serve(port: MessagePort): void {
    if (host) servePort(port, host.shard.connect(new Outbox()));
  },
  close: async (_: undefined): Promise<void> => host?.close(),
};

export type ShardThread = typeof offered;

const parent = new ThreadCalls<{ log(line: LogLine): void }>(parentPort as MessagePort, offered);
