import type { Log } from '../../../base/log.js';
import { writeLine } from '../../../base/log.js';
import type { SchemaLookup } from '../../../records/schemas/lookup.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { ThreadCalls } from '../../../runtime/threads.js';
import { WorkerGroup } from '../../../runtime/worker-group.js';
import type { TreeParentCalls, TreeThread } from '../thread.js';
import type { TrainingProblem } from './booster.js';
import { createExchangeBuffers } from './collective.js';
import { maxMessageBytes } from './parallelism.js';
import { relay } from './relay.js';
import type { IndexRange } from './shared-arrays.js';

/** This process's worker threads, and the relay that connects them to the workers of its peers. */
export class TreeThreads {
  readonly workers: ThreadCalls<TreeThread>[];
  /** Rejects if an exchange with the peers fails. The threads would otherwise wait for that exchange forever. */
  readonly failed: Promise<never>;
  private readonly group: WorkerGroup<TreeThread>;
  private onRelay = async (): Promise<void> => {};

  constructor(
    count: number,
    log: Log,
    private readonly schemas: SchemaLookup,
  ) {
    let fail: (error: unknown) => void;
    this.failed = new Promise((_, reject) => {
      fail = reject;
    });
    this.failed.catch(() => {});
    const offered: TreeParentCalls = {
      log: (line) => writeLine(log, line),
      findSchemas: schemas.find,
      relay: () => this.onRelay().catch(fail),
    };
    this.group = new WorkerGroup('gbdt', count, offered);
    this.workers = this.group.workers;
  }

  all<Result>(task: (worker: ThreadCalls<TreeThread>, index: number) => Promise<Result>): Promise<Result[]> {
    return Promise.all(this.workers.map(task));
  }

  /** Forms one collective from the threads of all processes, and has each local thread load its part of the problem. */
  async load(problem: TrainingProblem, peers: Peers, rows: number): Promise<void> {
    let workers = 0;
    const spans = (await allGather(peers, this.workers.length)).map((count): IndexRange => {
      workers += count;
      return { from: workers - count, to: workers };
    });
    const bytes = maxMessageBytes(problem.bins, rows, problem.parallelism, problem.settings.maxLeaves);
    const buffers = createExchangeBuffers(workers, spans[peers.index], bytes);
    this.onRelay = () => relay(peers, buffers, spans);
    await this.all((worker) => worker.call('load', { problem, buffers }));
  }

  async close(): Promise<void> {
    this.schemas.cancel();
    await this.group.close();
  }
}
