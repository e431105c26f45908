import { type MessagePort, parentPort } from 'node:worker_threads';
import { forwardingLog, type LogLine } from '../../base/log.js';
import { loadUserCode } from '../../learning/model-type.js';
import { ShardClient } from '../../parameter-server/client/shard-client.js';
import { type Endpoint, openLink } from '../../parameter-server/rpc/endpoint.js';
import { loadDecoders } from '../../records/decoders.js';
import { prepareKernels } from '../../records/kernel.js';
import type { FindSchemas } from '../../records/schemas/lookup.js';
import type { InputConfig } from '../../records/settings.js';
import type { BadRecord } from '../../records/stream/source.js';
import { ThreadCalls } from '../../runtime/threads.js';
import type { AskAboutColumns } from '../late-columns/revision-reader.js';
import type { BatchResult } from './batch-result.js';
import type { DispatchedBatch } from './dispatched-batch.js';
import { type Assignment, Learner } from './learner.js';
import type { PredictionMessage } from './prediction-messages.js';

/* The program of a worker thread. It exposes one `Learner` to the `ThreadPool` on the main thread. */

/** What a worker may call on the main thread. */
export interface PoolCalls {
  log(line: LogLine): void;
  findSchemas: FindSchemas;
  reject(records: BadRecord[]): Promise<void>;
  askAboutColumns: AskAboutColumns;
  publish(messages: PredictionMessage[]): Promise<void>;
}

let learner: Learner;

const offered = {
  async open({ shards, input }: { shards: { name: string; endpoint: Endpoint }[]; input: InputConfig }): Promise<void> {
    const clients = await Promise.all(
      shards.map(async ({ name, endpoint }) => new ShardClient(await openLink(endpoint), name)),
    );
    const decoders = await loadDecoders(
      input,
      forwardingLog((line) => void pool.call('log', line)),
      { find: (wanted) => pool.call('findSchemas', wanted) },
    );
    learner = new Learner(
      clients,
      decoders,
      (records) => pool.call('reject', records),
      (question) => pool.call('askAboutColumns', question),
      (messages) => pool.call('publish', messages),
    );
  },
  async assign(assignment: Assignment): Promise<void> {
    if (assignment.module) await loadUserCode(assignment.module);
    learner.assign(assignment);
  },
  process: (batch: DispatchedBatch): Promise<BatchResult[]> => learner.process(batch),
  flush: (_: undefined): Promise<BatchResult[]> => learner.flush(),
};

export type WorkerThread = typeof offered;

const pool: ThreadCalls<PoolCalls> = new ThreadCalls(parentPort as MessagePort, offered);

// Each of a learner's two workspaces needs a kernel. They load while the main thread samples the data.
prepareKernels(2);
