import { Notifier } from '../../base/waiting.js';
import type { Reply, Roster } from '../../parameter-server/rpc/generated/shard.js';
import type { Credit } from '../../records/stream/credit.js';
import { barrierRulesOf } from '../settings/schedule.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { Accumulation, DispatchedBatch } from '../workers/dispatched-batch.js';
import type { Pool } from '../workers/pool.js';

export interface DispatcherOptions {
  pool: Pool;
  credit: Credit;
  /** Undefined if each batch is pushed as soon as it is learned. */
  accumulation: Accumulation | undefined;
  /** Tells the barrier on shard 0 which workers a round must wait for. */
  sendRoster(roster: Roster): Promise<Reply>;
  profile?(batch: DispatchedBatch): DispatchedBatch['profile'];
  deliver?(batch: DispatchedBatch, sequence: number): (results: BatchResult[]) => Promise<void>;
  /** Sees a batch before a worker does. The returned functions receive its results, and hold its credit. */
  watch?(batch: DispatchedBatch): ((results: BatchResult[]) => Promise<void>)[];
  /** Runs between the last replayed batch and the first new one, while no batch is in flight. */
  onCaughtUp(): Promise<unknown>;

  fail(error: unknown): void;
  /** After this aborts, no batch is dispatched. */
  failed: AbortSignal;
}

/** A batch to learn, or a pending push to send. Call `run` at once, and `end` when that has settled. */
export interface Job {
  run(): Promise<BatchResult[]>;
  end(): void;
}

/** The dispatcher's record of one worker. */
interface WorkerState {
  /** The calls that the worker has not answered yet. */
  load: number;
  /** The batches in the worker's pending push, and whether that push should take no more. */
  accumulated: number;
  isFull: boolean;
  /** The sequence numbers of the first batch since the worker's last push, and of its latest batch. */
  firstSequence: number;
  lastSequence: number;
}

/**
 * Turns batches into jobs as credit allows, decides when each worker pushes, and tells the barrier which workers are
 * busy. Under `sync`, a whole round is dispatched before any of it is pushed, so rounds depend on the data and not on
 * timing.
 */
export class BatchDispatcher {
  private readonly workers: WorkerState[];
  private readonly changes = new Notifier();
  private readonly isSync: boolean;
  private sequence = 0;
  private jobs = 0;
  private pushes = 0;
  private isReplaying = false;
  private roster: { workers: string; sent: Promise<unknown> } | undefined;

  constructor(private readonly options: DispatcherOptions) {
    this.workers = Array.from({ length: options.pool.size }, () => ({
      load: 0,
      accumulated: 0,
      isFull: false,
      firstSequence: 0,
      lastSequence: -1,
    }));
    this.isSync = options.accumulation?.schedule.consistency === 'sync';
    options.failed.addEventListener('abort', () => this.changes.notify(), { once: true });
  }

  /** Returns the one of these workers that should get the next batch. */
  choose(workers: number[]): number {
    const precedes = (a: WorkerState, b: WorkerState): boolean =>
      this.isSync ? a.accumulated < b.accumulated : (a.load - b.load || a.lastSequence - b.lastSequence) < 0;
    return workers.reduce((best, other) => (precedes(this.workers[other], this.workers[best]) ? other : best));
  }

  /** Yields the batch's job, and then any pushes that are due. Only `workers` may get later batches. */
  async *submit(batch: DispatchedBatch, workers: number[]): AsyncIterable<Job> {
    const { credit, accumulation, failed } = this.options;
    if ((accumulation || batch.worker !== undefined) && batch.isReplay !== this.isReplaying) {
      yield* this.drain();
      this.isReplaying = batch.isReplay;
      if (!batch.isReplay && !failed.aborted) await this.options.onCaughtUp();
    }
    while (!failed.aborted && !this.hasRoomFor(batch)) await this.changes.changed();
    if (failed.aborted) return;
    // Replays bypass the barrier, because shards that have already applied them must not wait for them.
    if (!accumulation || batch.isReplay) {
      yield this.learn(batch, credit.take(batch));
      return;
    }
    batch.accumulation = accumulation;
    batch.worker ??= this.choose(workers);
    const state = this.workers[batch.worker];
    state.accumulated++;
    yield this.learn(batch, credit.take(batch));
    const isComplete = ({ accumulated }: WorkerState): boolean => accumulated >= accumulation.schedule.batchesPerPush;
    // A batch that timed out before it filled shows a quiet source, and other trainers must not wait for this one.
    if (batch.hasLingered && barrierRulesOf(accumulation.schedule)) yield* this.rest();
    else if (this.isSync) {
      if (this.workers.some(({ isFull }) => isFull) || workers.every((worker) => isComplete(this.workers[worker])))
        yield* this.push();
    } else if (state.isFull || isComplete(state) || !workers.includes(batch.worker)) yield* this.push([batch.worker]);
  }

  /** Tells these workers to send their pending pushes, without waiting for the answers. */
  async *push(workers: number[] = [...this.workers.keys()]): AsyncIterable<Job> {
    const due = workers.filter((worker) => this.workers[worker].accumulated > 0);
    if (due.length === 0) return;
    await this.updateRoster(this.isSync ? due : this.busy());
    for (const worker of due) {
      const state = this.workers[worker];
      state.accumulated = 0;
      state.isFull = false;
      state.firstSequence = this.sequence;
      this.pushes++;
      yield this.job(
        () => this.call(worker, this.options.pool.flush(worker)),
        () => {
          this.pushes--;
          // A failed worker will not reach the barrier, and the others must not wait for its lease to expire.
          if (this.options.failed.aborted) void this.updateRoster(this.busy());
        },
      );
    }
  }

  /** Sends the pending pushes and leaves the barrier, while the source has no records. */
  rest(): AsyncIterable<Job> {
    return this.isSync ? this.drain() : this.push();
  }

  /** Sends the pending pushes, and ends once every dispatched batch has its result. */
  async *drain(): AsyncIterable<Job> {
    yield* this.push();
    while (this.jobs > 0) await this.changes.changed();
    await this.updateRoster([]);
  }

  private hasRoomFor(batch: DispatchedBatch): boolean {
    if (this.isSync) return this.pushes === 0 && this.options.credit.fits(batch);
    // Workers that wait at the barrier may hold all the credit, while the one that they wait for needs another batch.
    const needsAnotherBatch = ({ load, accumulated }: WorkerState): boolean => load === 0 && accumulated > 0;
    const hasBarrier = this.options.accumulation?.schedule.consistency !== 'async';
    return this.options.credit.fits(batch) || (hasBarrier && this.workers.some(needsAnotherBatch));
  }

  private learn(batch: DispatchedBatch, release: () => void): Job {
    const { pool, profile, deliver, watch } = this.options;
    const sequence = this.sequence;
    this.sequence++;
    const state = batch.worker === undefined ? undefined : this.workers[batch.worker];
    if (state) state.lastSequence = sequence;
    const learned = async (): Promise<BatchResult[]> => {
      let results: BatchResult[] = [];
      const watchers = watch?.(batch) ?? [];
      const onResults = deliver?.(batch, sequence);
      try {
        batch.profile = profile?.(batch);
        results = await (batch.worker === undefined
          ? pool.process(batch)
          : this.call(batch.worker, pool.process(batch)));
        // A batch from before the worker's last push says nothing about its next push.
        if (state && sequence >= state.firstSequence) state.isFull ||= results.some(({ isFull }) => isFull);
        return results;
      } finally {
        for (const watcher of watchers) await watcher(results);
        await onResults?.(results);
      }
    };
    return this.job(learned, release);
  }

  private call(worker: number, answer: Promise<BatchResult[]>): Promise<BatchResult[]> {
    const change = (by: number): void => {
      this.workers[worker].load += by;
      if (!this.isSync && !this.isReplaying) void this.updateRoster(this.busy());
      this.changes.notify();
    };
    change(1);
    return answer.finally(() => change(-1));
  }

  private job(run: Job['run'], onEnd: () => void): Job {
    this.jobs++;
    const end = (): void => {
      this.jobs--;
      onEnd();
      this.changes.notify();
    };
    return { run, end };
  }

  private busy(): number[] {
    return this.workers.flatMap(({ load, accumulated }, worker) => (load + accumulated > 0 ? [worker] : []));
  }

  private updateRoster(workers: number[]): Promise<unknown> | undefined {
    const { accumulation, sendRoster, fail } = this.options;
    const rules = accumulation && barrierRulesOf(accumulation.schedule);
    if (rules && this.roster?.workers !== String(workers))
      this.roster = {
        workers: String(workers),
        sent: sendRoster({ trainer: accumulation.trainerId, workers, rules }).catch(fail),
      };
    return this.roster?.sent;
  }
}
