import { type MessagePort, parentPort } from 'node:worker_threads';
import type { InputConfig } from '../config/schema.js';
import { prepareKernels } from '../kernel/kernel.js';
import { forwardingLog, type LogLine } from '../log.js';
import { type Endpoint, openLink } from '../rpc/endpoint.js';
import { ThreadCalls } from '../rpc/threads.js';
import type { Published } from '../serving/progressive.js';
import { ShardClient } from '../shards/client.js';
import { loadDecoders } from '../sources/decoders.js';
import type { FindSchemas } from '../sources/schemas/lookup.js';
import type { BadRecord } from '../sources/source.js';
import { loadModelModule } from '../storage/model-module.js';
import type { Batch } from './batch.js';
import { type Assignment, Learner } from './learner.js';
import type { Outcome } from './outcome.js';

export interface PoolCalls {
  log(line: LogLine): void;
  findSchemas: FindSchemas;
  reject(records: BadRecord[]): Promise<void>;
  publish(messages: Published[]): Promise<void>;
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
      (messages) => pool.call('publish', messages),
    );
  },
  async assign(assignment: Assignment): Promise<void> {
    if (assignment.module) await loadModelModule(assignment.module);
    learner.assign(assignment);
  },
  process: (batch: Batch): Promise<Outcome[]> => learner.process(batch),
  flush: (_: undefined): Promise<Outcome[]> => learner.flush(),
};

export type WorkerThread = typeof offered;

const pool: ThreadCalls<PoolCalls> = new ThreadCalls(parentPort as MessagePort, offered);

// One for each of a learner's benches, while the main thread looks at the data.
prepareKernels(2);
