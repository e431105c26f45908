import { type MessagePort, parentPort } from 'node:worker_threads';
import { forwardingLog, type LogLine } from '../../base/log.js';
import { ShardClient } from '../../parameter-server/client/shard-client.js';
import { type Endpoint, openLink } from '../../parameter-server/rpc/endpoint.js';
import { loadDecoders } from '../../records/decoders.js';
import type { Records } from '../../records/parser.js';
import type { FindSchemas } from '../../records/schemas/lookup.js';
import type { InputConfig } from '../../records/settings.js';
import { ThreadCalls } from '../../runtime/threads.js';
import type { RecordCounts } from '../../training/monitoring/totals.js';
import type { PassReport } from './solver/schedule.js';
import { ShardSession } from './solver/shard-session.js';
import { type DarlinTask, DarlinWorker } from './solver/worker.js';

export interface DarlinParentCalls {
  log(line: LogLine): void;
  findSchemas: FindSchemas;
  report(pass: PassReport): void;
}

interface DarlinWorkerOptions extends DarlinTask {
  shards: { name: string; endpoint: Endpoint }[];
  runs: string[];
  workerIndex: number;
  input: InputConfig;
}

let worker: DarlinWorker;

const offered = {
  async open({ shards, runs, workerIndex, input, ...task }: DarlinWorkerOptions): Promise<void> {
    const log = forwardingLog((line) => void parent.call('log', line));
    const clients = await Promise.all(
      shards.map(async ({ name, endpoint }) => new ShardClient(await openLink(endpoint), name)),
    );
    const decoders = await loadDecoders(input, log, { find: (wanted) => parent.call('findSchemas', wanted) });
    worker = new DarlinWorker(new ShardSession(clients, runs, workerIndex), task, decoders, log);
  },
  loadCache: (_: undefined) => worker.loadCache(),
  read: ({ records, isKept }: { records: Records; isKept: boolean }) => worker.read(records, isKept),
  prepare: (counts: RecordCounts) => worker.prepare(counts),
  solve: ({ savedPasses, reports }: { savedPasses: number; reports: boolean }) =>
    worker.solve(savedPasses, (pass) => {
      if (reports) void parent.call('report', pass);
    }),
};

export type DarlinThread = typeof offered;

const parent: ThreadCalls<DarlinParentCalls> = new ThreadCalls(parentPort as MessagePort, offered);
