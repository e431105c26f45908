import { type MessagePort, parentPort } from 'node:worker_threads';
import type { InputConfig } from '../../config/schema.js';
import { forwardingLog, type LogLine } from '../../log.js';
import { ThreadCalls } from '../../rpc/threads.js';
import { loadDecoders } from '../../sources/decoders.js';
import type { FindSchemas } from '../../sources/schemas/lookup.js';
import { createWorker, type Opening, type TreeWorker } from './worker.js';

export interface ParentCalls {
  log(line: LogLine): void;
  findSchemas: FindSchemas;
  relay(_: undefined): void;
}

/** The worker's own calls join it once it is open. */
const offered = {
  async open({ input, ...opening }: Opening & { input: InputConfig }): Promise<void> {
    const log = forwardingLog((line) => void parent.call('log', line));
    const relay = (): void => void parent.call('relay', undefined);
    const decoders = await loadDecoders(input, log, { find: (wanted) => parent.call('findSchemas', wanted) });
    Object.assign(offered, createWorker(opening, decoders, relay));
  },
};

export type TreeThread = typeof offered & TreeWorker;

const parent: ThreadCalls<ParentCalls> = new ThreadCalls(parentPort as MessagePort, offered);
