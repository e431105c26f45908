import { type MessagePort, parentPort } from 'node:worker_threads';
import { forwardingLog, type LogLine } from '../../base/log.js';
import { loadDecoders } from '../../records/decoders.js';
import type { FindSchemas } from '../../records/schemas/lookup.js';
import type { InputConfig } from '../../records/settings.js';
import { ThreadCalls } from '../../runtime/threads.js';
import { createWorker, type TreeWorker, type TreeWorkerOptions } from './solver/worker.js';

export interface TreeParentCalls {
  log(line: LogLine): void;
  findSchemas: FindSchemas;
  relay(_: undefined): void;
}

/** The methods that the main thread may call. `open` adds the worker's own methods, once the decoders have loaded. */
const offered = {
  async open({ input, ...options }: TreeWorkerOptions & { input: InputConfig }): Promise<void> {
    const log = forwardingLog((line) => void parent.call('log', line));
    const relay = (): void => void parent.call('relay', undefined);
    const decoders = await loadDecoders(input, log, { find: (wanted) => parent.call('findSchemas', wanted) });
    Object.assign(offered, createWorker(options, decoders, relay));
  },
};

export type TreeThread = typeof offered & TreeWorker;

const parent: ThreadCalls<TreeParentCalls> = new ThreadCalls(parentPort as MessagePort, offered);
