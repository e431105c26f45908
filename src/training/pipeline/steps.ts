import { sleep, within } from '../../base/waiting.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Piece, Shares } from '../../records/stream/source.js';
import type { DispatchedBatch } from '../workers/dispatched-batch.js';
import type { BatchDispatcher } from './dispatcher.js';
import type { PipelineSetup } from './setup.js';

const PAUSE_CHECK_MS = 50;

/** One instruction to the dispatcher. The kinds other than `batch` are named after the methods that carry them out. */
export type Step = { kind: 'batch'; batch: DispatchedBatch; workers: number[] } | { kind: 'push' | 'rest' | 'drain' };

/** Orders batches into steps, with the pushes, pauses and validations that belong between them. */
export class StepSequencer {
  private epoch: number | undefined;

  constructor(
    private readonly dispatcher: BatchDispatcher,
    private readonly parts: Pick<PipelineSetup, 'validation' | 'cluster' | 'log'>,
    /** Ends the reading, and then what was read is not a whole epoch. */
    private readonly signal: AbortSignal,
    /** Ends the dispatching too. */
    private readonly halt: AbortSignal,
  ) {}

  /** Batches that any worker may have. After `idleMs` without one, pending pushes go as they are. */
  async *stream(batches: AsyncIterable<Batch>, idleMs: number | undefined): AsyncIterable<Step> {
    const iterator = batches[Symbol.asyncIterator]();
    try {
      while (!this.halt.aborted) {
        const coming = iterator.next();
        if (idleMs !== undefined && !(await within(idleMs, coming))) yield { kind: 'rest' };
        const { value: batch, done } = await coming;
        if (done) break;
        if (this.isPaused && !(yield* this.sitOutPause())) return;
        if (batch.epoch !== this.epoch && !(yield* this.turnTo(batch.epoch))) return;
        yield { kind: 'batch', batch, workers: [...Array(batch.lanes).keys()] };
      }
    } finally {
      await iterator.return?.();
    }
    yield* this.turnTo(Infinity);
  }

  /** For each epoch, each worker's own batches. */
  async *shares(
    epochs: AsyncIterable<Shares>,
    batchesOf: (share: AsyncIterable<Piece>) => AsyncIterable<Batch>,
  ): AsyncIterable<Step> {
    for await (const { epoch, shares } of epochs) {
      const iterators = shares.map((share) => batchesOf(share)[Symbol.asyncIterator]());
      const next = async (lane: number): Promise<Batch | undefined> => {
        const { value, done } = await iterators[lane].next();
        return done ? undefined : Object.assign(value, { lane });
      };
      const heads: (Batch | undefined)[] = [];
      for (const lane of iterators.keys()) heads.push(await next(lane));
      const unfinished = (): number[] => heads.flatMap((head, lane) => (head ? [lane] : []));
      if (unfinished().length > 0 && !(yield* this.turnTo(epoch))) return;
      for (let lanes = unfinished(); lanes.length > 0 && !this.halt.aborted; lanes = unfinished()) {
        if (this.isPaused && !(yield* this.sitOutPause())) return;
        // Replays go first, so that new rows are learned by shards that hold the same ones.
        const lane = lanes.find((at) => heads[at]?.isReplay) ?? this.dispatcher.choose(lanes);
        const batch = heads[lane] as Batch;
        heads[lane] = await next(lane);
        yield { kind: 'batch', batch, workers: unfinished() };
      }
      if (this.signal.aborted) return;
    }
    yield* this.turnTo(Infinity);
  }

  private get isPaused(): boolean {
    return this.parts.cluster.statuses[0].paused === true;
  }

  /** Settles what was dealt, waits, and says whether learning goes on. The source waits too, as it does for credit. */
  private async *sitOutPause(): AsyncGenerator<Step, boolean> {
    const { log } = this.parts;
    yield { kind: 'drain' };
    log.warn('Learning is paused. "freshet resume" lets it go on.');
    while (this.isPaused && !this.signal.aborted) await sleep(PAUSE_CHECK_MS, this.signal);
    if (!this.isPaused) log.info('Learning is resumed');
    return !this.isPaused;
  }

  /** Ends the epoch before, and says whether this one is to be learned. */
  private async *turnTo(epoch: number): AsyncGenerator<Step, boolean> {
    const { validation } = this.parts;
    this.epoch = epoch;
    yield { kind: 'push' };
    if (validation?.isDueBefore(epoch)) {
      yield { kind: 'drain' };
      if (this.signal.aborted) return false;
      await validation.run();
    }
    return validation?.begin(epoch) ?? true;
  }
}
