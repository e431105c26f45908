import { sleep, within } from '../../base/waiting.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Piece, WorkerShares } from '../../records/stream/source.js';
import type { DispatchedBatch } from '../workers/dispatched-batch.js';
import type { BatchDispatcher } from './dispatcher.js';
import type { PipelineSetup } from './setup.js';

const PAUSE_CHECK_MS = 50;

/**
 * One instruction to the dispatcher. `push` sends the pending pushes, `rest` also leaves the barrier while the source
 * is idle, and `drain` also waits for every result.
 */
export type Step = { kind: 'batch'; batch: DispatchedBatch; workers: number[] } | { kind: 'push' | 'rest' | 'drain' };

/** Orders batches into steps, with the pushes, pauses and validations that belong between them. */
export class StepSequencer {
  private epoch: number | undefined;

  constructor(
    private readonly dispatcher: BatchDispatcher,
    private readonly setup: Pick<PipelineSetup, 'validation' | 'cluster' | 'log'>,
    /** After this aborts, the rows that were read may not be a whole epoch. */
    private readonly readingEnded: AbortSignal,
    /** After this aborts, no batch is dispatched. */
    private readonly failed: AbortSignal,
  ) {}

  /**
   * Sequences batches that any worker may take. After `idleMs` without a batch, pending pushes are sent as they are.
   */
  async *stream(batches: AsyncIterable<Batch>, idleMs: number | undefined): AsyncIterable<Step> {
    const iterator = batches[Symbol.asyncIterator]();
    try {
      while (!this.failed.aborted) {
        const nextBatch = iterator.next();
        if (idleMs !== undefined && !(await within(idleMs, nextBatch))) yield { kind: 'rest' };
        const { value: batch, done } = await nextBatch;
        if (done) break;
        if (this.isPaused && !(yield* this.waitWhilePaused())) return;
        if (batch.epoch !== this.epoch && !(yield* this.startEpoch(batch.epoch))) return;
        yield { kind: 'batch', batch, workers: [...Array(batch.maxWorkers).keys()] };
      }
    } finally {
      await iterator.return?.();
    }
    // Starting an epoch that does not exist finishes the last one.
    yield* this.startEpoch(Infinity);
  }

  /** Sequences a source in which each worker has its own share of each epoch. */
  async *shares(
    epochs: AsyncIterable<WorkerShares>,
    batchesOf: (share: AsyncIterable<Piece>) => AsyncIterable<Batch>,
  ): AsyncIterable<Step> {
    for await (const { epoch, shares } of epochs) {
      const iterators = shares.map((share) => batchesOf(share)[Symbol.asyncIterator]());
      const next = async (worker: number): Promise<DispatchedBatch | undefined> => {
        const { value, done } = await iterators[worker].next();
        return done ? undefined : { ...value, worker };
      };
      const heads: (Batch | undefined)[] = [];
      for (const worker of iterators.keys()) heads.push(await next(worker));
      const unfinished = (): number[] => heads.flatMap((head, worker) => (head ? [worker] : []));
      if (unfinished().length > 0 && !(yield* this.startEpoch(epoch))) return;
      for (let workers = unfinished(); workers.length > 0 && !this.failed.aborted; workers = unfinished()) {
        if (this.isPaused && !(yield* this.waitWhilePaused())) return;
        // Replays go first, so that all shards hold the same rows before any new row is learned.
        const worker = workers.find((index) => heads[index]?.isReplay) ?? this.dispatcher.choose(workers);
        const batch = heads[worker] as Batch;
        heads[worker] = await next(worker);
        yield { kind: 'batch', batch, workers: unfinished() };
      }
      if (this.readingEnded.aborted) return;
    }
    // Starting an epoch that does not exist finishes the last one.
    yield* this.startEpoch(Infinity);
  }

  private get isPaused(): boolean {
    return this.setup.cluster.statuses[0].paused === true;
  }

  /** Drains the batches in flight, waits out the pause, and returns whether learning continues. */
  private async *waitWhilePaused(): AsyncGenerator<Step, boolean> {
    const { log } = this.setup;
    yield { kind: 'drain' };
    log.warn('Learning is paused. "freshet resume" lets it continue.');
    while (this.isPaused && !this.readingEnded.aborted) await sleep(PAUSE_CHECK_MS, this.readingEnded);
    if (!this.isPaused) log.info('Learning is resumed');
    return !this.isPaused;
  }

  /** Finishes the previous epoch, and returns whether this one should be learned. */
  private async *startEpoch(epoch: number): AsyncGenerator<Step, boolean> {
    const { validation } = this.setup;
    this.epoch = epoch;
    yield { kind: 'push' };
    if (validation?.isDueBefore(epoch)) {
      yield { kind: 'drain' };
      if (this.readingEnded.aborted) return false;
      await validation.run();
    }
    return validation?.begin(epoch) ?? true;
  }
}
