import type { Log } from '../../../base/log.js';
import { writeLine } from '../../../base/log.js';
import type { SchemaLookup } from '../../../records/schemas/lookup.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { ThreadCalls } from '../../../runtime/threads.js';
import { WorkerGroup } from '../../../runtime/worker-group.js';
import type { ParentCalls, TreeThread } from '../thread.js';
import type { Problem } from './booster.js';
import { longestMessage } from './division.js';
import { relay } from './relay.js';
import type { Span } from './shared-arrays.js';
import { createMailroom } from './team.js';

export type Hand = ThreadCalls<TreeThread>;

/** This process's threads, and their link to those of its peers. */
export class Crew {
  readonly hands: Hand[];
  /** Rejects if an exchange with the peers fails, which leaves the threads waiting. */
  readonly broken: Promise<never>;
  private readonly group: WorkerGroup<TreeThread>;
  private onRelay = async (): Promise<void> => {};

  constructor(
    workers: number,
    log: Log,
    private readonly schemas: SchemaLookup,
  ) {
    let fail: (error: unknown) => void;
    this.broken = new Promise((_, reject) => {
      fail = reject;
    });
    this.broken.catch(() => {});
    const offered: ParentCalls = {
      log: (line) => writeLine(log, line),
      findSchemas: schemas.find,
      relay: () => this.onRelay().catch(fail),
    };
    this.group = new WorkerGroup('gbdt', workers, offered);
    this.hands = this.group.workers;
  }

  all<Result>(ask: (hand: Hand, index: number) => Promise<Result>): Promise<Result[]> {
    return Promise.all(this.hands.map(ask));
  }

  /** Makes one team of the threads of all processes, and has each take its part of the problem. */
  async load(problem: Problem, peers: Peers, rows: number): Promise<void> {
    let workers = 0;
    const spans = (await allGather(peers, this.hands.length)).map((count): Span => {
      workers += count;
      return { from: workers - count, to: workers };
    });
    const bytes = longestMessage(problem.bins, rows, problem.parallelism, problem.settings.maxLeaves);
    const room = createMailroom(workers, spans[peers.index], bytes);
    this.onRelay = () => relay(peers, room, spans);
    await this.all((hand) => hand.call('load', { problem, room }));
  }

  async close(): Promise<void> {
    this.schemas.cancel();
    await this.group.close();
  }
}
