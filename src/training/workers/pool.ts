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

/** The workers, as the pipeline uses them. */
export interface Pool {
  readonly size: number;
  /** Returns memory of at least this size for a batch. `process` recycles it. */
  allocate(bytes: number): Uint8Array;
  /** Call this only while no batch is in flight. */
  assign(assignment: Assignment): Promise<void>;
  process(batch: DispatchedBatch): Promise<BatchResult[]>;
  /** Tells a worker to send its pending push. */
  flush(worker: number): Promise<BatchResult[]>;
  /** Cancels the workers' waits for schemas, until the next `assign`. */
  cancel(): void;
}

export const workerCount = ({ workers }: TrainingConfig): number => workers ?? Math.min(8, availableParallelism());

interface WorkerHandle {
  calls: ThreadCalls<WorkerThread>;
  load: number;
}

/** Runs one `Learner` on each of its threads. The threads' side is in thread.ts. */
export class ThreadPool implements Pool {
  /** Receives the bad records that workers find. Their batch waits until this resolves. */
  onRejected: (records: BadRecord[]) => Promise<void> = async () => {};
  /** Receives the progressive predictions to publish. Their batch waits until this resolves. */
  onPredicted: PoolCalls['publish'] | undefined;
  /** Answers the workers' questions about columns under review. Their batch waits for the answer. */
  onColumnQuestion: PoolCalls['askAboutColumns'] | undefined;
  private readonly group: WorkerGroup<WorkerThread>;
  private readonly workers: WorkerHandle[];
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
      askAboutColumns: async (question) => this.onColumnQuestion?.(question),
      publish: async (messages) => this.onPredicted?.(messages),
    };
    this.group = new WorkerGroup('workers', size, offered, STEADY_MEMORY);
    this.workers = this.group.workers.map((calls) => ({ calls, load: 0 }));
  }

  /** Gives each worker its own connections to the shards. */
  async open(connect: () => Promise<{ name: string; endpoint: Endpoint }[]>, input: InputConfig): Promise<void> {
    this.schemas = new SchemaLookup(input, this.log);
    await Promise.all(
      this.workers.map(async ({ calls }) => {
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
    await Promise.all(this.workers.map(({ calls }) => calls.call('assign', assignment)));
  }

  async process(batch: DispatchedBatch): Promise<BatchResult[]> {
    const candidates =
      batch.worker === undefined ? this.workers.slice(0, batch.maxWorkers) : [this.workers[batch.worker]];
    const worker = candidates.reduce((best, other) => (other.load < best.load ? other : best));
    worker.load++;
    const results = await worker.calls.call('process', batch).finally(() => worker.load--);
    this.memory.recycle(batch);
    return results;
  }

  flush(worker: number): Promise<BatchResult[]> {
    return this.workers[worker].calls.call('flush', undefined);
  }

  cancel(): void {
    // This also fails later look-ups, so that queued batches do not start waiting in their turn.
    this.schemas?.stop();
  }

  /** Returns the milliseconds for which each worker has been busy, and idle. */
  activity(): { active: number; idle: number }[] {
    return this.group.activity();
  }

  async close(): Promise<void> {
    this.cancel();
    await this.group.close();
  }
}
