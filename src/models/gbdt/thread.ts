import { type MessagePort, parentPort } from 'node:worker_threads';
import { forwardingLog, type LogLine } from '../../base/log.js';
import { loadDecoders } from '../../records/decoders.js';
import type { FindSchemas } from '../../records/schemas/lookup.js';
import type { InputConfig } from '../../records/settings.js';
import { ThreadCalls } from '../../runtime/threads.js';
import { createWorker, type Opening, type TreeWorker } from './solver/worker.js';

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
