import { availableParallelism } from 'node:os';
import type { Log } from '../../base/log.js';
import { writeLine } from '../../base/log.js';
import type { Endpoint } from '../../parameter-server/rpc/endpoint.js';
import { SchemaLookup } from '../../records/schemas/lookup.js';
import type { InputConfig } from '../../records/settings.js';
import { BatchMemory } from '../../records/stream/batch-memory.js';
import type { BadRecord } from '../../records/stream/source.js';
import { STEADY_MEMORY, type ThreadCalls } from '../../runtime/threads.js';
import { WorkerGroup } from '../../runtime/worker-group.js';
import type { TrainingConfig } from '../settings/training.js';
import type { BatchResult } from './batch-result.js';
import type { DispatchedBatch } from './dispatched-batch.js';
import type { Assignment } from './learner.js';
import type { PoolCalls, WorkerThread } from './thread.js';

/** Where batches go to be learned. */
export interface Pool {
  readonly size: number;
  /** Memory for a batch, of at least this size. `process` takes it over. */
  allocate(bytes: number): Uint8Array;
  /** Call it while no batch is out. */
  assign(assignment: Assignment): Promise<void>;
  process(batch: DispatchedBatch): Promise<BatchResult[]>;
  /** Has a worker send the push that it has folded its batches into. */
  flush(worker: number): Promise<BatchResult[]>;
  /** Ends the workers' waits for anything but shards, until the next `assign`. */
  cancel(): void;
}

export const workerCount = ({ workers }: TrainingConfig): number => workers ?? Math.min(8, availableParallelism());

interface Member {
  calls: ThreadCalls<WorkerThread>;
  load: number;
}

export class ThreadPool implements Pool {
  /** Takes the bad records that workers find. Their batch waits for it. */
  onRejected: (records: BadRecord[]) => Promise<void> = async () => {};
  /** Takes the progressive predictions that are to be published. Their batch waits for it too. */
  onPredicted: PoolCalls['publish'] | undefined;
  private readonly group: WorkerGroup<WorkerThread>;
  private readonly members: Member[];
  private readonly memory = new BatchMemory();
  private schemas: SchemaLookup | undefined;

  /** The threads start at once, and load while the rest of the pipeline is set up. */
  constructor(
    readonly size: number,
    private readonly log: Log,
  ) {
    const offered: PoolCalls = {
      log: (line) => writeLine(log, line),
      findSchemas: (wanted) => (this.schemas as SchemaLookup).find(wanted),
      reject: (records) => this.onRejected(records),
      publish: async (messages) => this.onPredicted?.(messages),
    };
    this.group = new WorkerGroup('workers', size, offered, STEADY_MEMORY);
    this.members = this.group.workers.map((calls) => ({ calls, load: 0 }));
  }

  /** Gives each worker links of its own. */
  async open(connect: () => Promise<{ name: string; endpoint: Endpoint }[]>, input: InputConfig): Promise<void> {
    this.schemas = new SchemaLookup(input, this.log);
    await Promise.all(
      this.members.map(async ({ calls }) => {
        const shards = await connect();
        await calls.call(
          'open',
          { shards, input },
          shards.flatMap(({ endpoint }) => ('port' in endpoint ? [endpoint.port] : [])),
        );
      }),
    );
  }

  allocate(bytes: number): Uint8Array {
    return this.memory.allocate(bytes);
  }

  async assign(assignment: Assignment): Promise<void> {
    this.schemas?.resume();
    await Promise.all(this.members.map(({ calls }) => calls.call('assign', assignment)));
  }

  async process(batch: DispatchedBatch): Promise<BatchResult[]> {
    const candidates = batch.lane === undefined ? this.members.slice(0, batch.lanes) : [this.members[batch.lane]];
    const member = candidates.reduce((best, other) => (other.load < best.load ? other : best));
    member.load++;
    const outcomes = await member.calls.call('process', batch).finally(() => member.load--);
    this.memory.recycle(batch);
    return outcomes;
  }

  flush(worker: number): Promise<BatchResult[]> {
    return this.members[worker].calls.call('flush', undefined);
  }

  cancel(): void {
    // Batches that are queued behind the waiting ones must not start to wait in their turn.
    this.schemas?.halt();
  }

  /** Milliseconds for which each worker has been busy, and idle. */
  activity(): { active: number; idle: number }[] {
    return this.group.activity();
  }

  async close(): Promise<void> {
    this.cancel();
    await this.group.close();
  }
}
