import { type MessagePort, parentPort } from 'node:worker_threads';
import type { InputConfig } from '../../config/schema.js';
import type { Records } from '../../formats/parser.js';
import { forwardingLog, type LogLine } from '../../log.js';
import { type Endpoint, openLink } from '../../rpc/endpoint.js';
import { ThreadCalls } from '../../rpc/threads.js';
import { ShardClient } from '../../shards/client.js';
import { loadDecoders } from '../../sources/decoders.js';
import type { FindSchemas } from '../../sources/schemas/lookup.js';
import type { RecordCounts } from '../../telemetry/totals.js';
import { Party } from './party.js';
import type { PassReport } from './schedule.js';
import { DarlinWorker, type Task } from './worker.js';

export interface ParentCalls {
  log(line: LogLine): void;
  findSchemas: FindSchemas;
  report(pass: PassReport): void;
}

interface Opening extends Task {
  shards: { name: string; endpoint: Endpoint }[];
  runs: string[];
  party: number;
  input: InputConfig;
}

let worker: DarlinWorker;

const offered = {
  async open({ shards, runs, party, input, ...task }: Opening): Promise<void> {
    const log = forwardingLog((line) => void parent.call('log', line));
    const clients = await Promise.all(
      shards.map(async ({ name, endpoint }) => new ShardClient(await openLink(endpoint), name)),
    );
    const decoders = await loadDecoders(input, log, { find: (wanted) => parent.call('findSchemas', wanted) });
    worker = new DarlinWorker(new Party(clients, runs, party), task, decoders, log);
  },
  recall: (_: undefined) => worker.recall(),
  read: ({ records, isKept }: { records: Records; isKept: boolean }) => worker.read(records, isKept),
  prepare: (counts: RecordCounts) => worker.prepare(counts),
  solve: ({ savedPasses, reports }: { savedPasses: number; reports: boolean }) =>
    worker.solve(savedPasses, (pass) => void (reports && parent.call('report', pass))),
};

export type DarlinThread = typeof offered;

const parent: ThreadCalls<ParentCalls> = new ThreadCalls(parentPort as MessagePort, offered);
