import { Notifier } from '../../base/waiting.js';
import type { Reply, Roster } from '../../parameter-server/rpc/generated/shard.js';
import type { Credit } from '../../records/stream/credit.js';
import { rulesOf } from '../settings/schedule.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { DispatchedBatch, Folding } from '../workers/dispatched-batch.js';
import type { Pool } from '../workers/pool.js';

export interface DealerParts {
  pool: Pool;
  credit: Credit;
  /** Undefined where each batch is pushed as soon as it is learned. */
  folding: Folding | undefined;
  enrol(roster: Roster): Promise<Reply>;
  survey?(batch: DispatchedBatch): DispatchedBatch['survey'];
  deliver?(outcomes: BatchResult[], sequence: number): Promise<void>;
  /** Sees a batch before a worker does. What it returns gets the outcomes, and may keep the credit meanwhile. */
  watch?(batch: DispatchedBatch): ((outcomes: BatchResult[]) => Promise<void>)[];
  /** Runs between the last batch of a replay and the first new one, while no batch is out. */
  onCaughtUp(): Promise<unknown>;

  fail(error: unknown): void;
  /** After it, no batch is dealt. */
  halt: AbortSignal;
}

/** A batch to learn, or a pending push to send. Whoever is given one runs it at once, and ends it when it has settled. */
export interface Job {
  run(): Promise<BatchResult[]>;
  end(): void;
}

/** A worker, as its trainer sees it. */
interface Lane {
  /** Calls that it has yet to answer. */
  load: number;
  /** Batches in its pending push, and whether that should take no more. */
  folded: number;
  isFull: boolean;
  /** The numbers of the first batch since its last push, and of its latest. */
  firstSequence: number;
  lastSequence: number;
}

/**
 * Makes jobs of batches as credit allows, says when each worker pushes, and tells the barrier which of them have work.
 * Under `sync` it deals a whole round before any of it is pushed, so rounds depend on the data alone and not on timing.
 */
export class BatchDispatcher {
  private readonly lanes: Lane[];
  private readonly changes = new Notifier();
  private readonly isSync: boolean;
  private sequence = 0;
  private jobs = 0;
  private pushes = 0;
  private isReplaying = false;
  private roster: { workers: string; sent: Promise<unknown> } | undefined;

  constructor(private readonly parts: DealerParts) {
    this.lanes = Array.from({ length: parts.pool.size }, () => ({
      load: 0,
      folded: 0,
      isFull: false,
      firstSequence: 0,
      lastSequence: -1,
    }));
    this.isSync = parts.folding?.schedule.consistency === 'sync';
    parts.halt.addEventListener('abort', () => this.changes.notify(), { once: true });
  }

  /** Which of these workers should have the next batch. */
  choose(workers: number[]): number {
    const precedes = (a: Lane, b: Lane): boolean =>
      this.isSync ? a.folded < b.folded : (a.load - b.load || a.lastSequence - b.lastSequence) < 0;
    return workers.reduce((best, other) => (precedes(this.lanes[other], this.lanes[best]) ? other : best));
  }

  /** `workers` are those that may get later batches. */
  async *deal(batch: DispatchedBatch, workers: number[]): AsyncIterable<Job> {
    const { credit, folding, halt } = this.parts;
    if ((folding || batch.lane !== undefined) && batch.isReplay !== this.isReplaying) {
      yield* this.drain();
      this.isReplaying = batch.isReplay;
      if (!batch.isReplay && !halt.aborted) await this.parts.onCaughtUp();
    }
    while (!halt.aborted && !this.hasRoomFor(batch)) await this.changes.changed();
    if (halt.aborted) return;
    // Replays bypass the barrier: the shards that hold them already must not wait for them.
    if (!folding || batch.isReplay) return yield this.learn(batch, credit.take(batch));
    batch.folding = folding;
    batch.lane ??= this.choose(workers);
    const lane = this.lanes[batch.lane];
    lane.folded++;
    yield this.learn(batch, credit.take(batch));
    const isComplete = ({ folded }: Lane): boolean => folded >= folding.schedule.batchesPerPush;
    // Other trainers are not kept waiting for rows that have yet to be produced.
    if (batch.hasLingered && rulesOf(folding.schedule)) yield* this.rest();
    else if (this.isSync) {
      if (this.lanes.some(({ isFull }) => isFull) || workers.every((at) => isComplete(this.lanes[at])))
        yield* this.push();
    } else if (lane.isFull || isComplete(lane) || !workers.includes(batch.lane)) yield* this.push([batch.lane]);
  }

  /** Has these workers send their pending pushes. It does not wait for the answers. */
  async *push(workers: number[] = [...this.lanes.keys()]): AsyncIterable<Job> {
    const due = workers.filter((worker) => this.lanes[worker].folded > 0);
    if (due.length === 0) return;
    await this.enrol(this.isSync ? due : this.busy());
    for (const worker of due) {
      Object.assign(this.lanes[worker], { folded: 0, isFull: false, firstSequence: this.sequence });
      this.pushes++;
      yield this.job(
        () => this.call(worker, this.parts.pool.flush(worker)),
        () => {
          this.pushes--;
          // A worker that has failed will not come to the round, and the rest must not wait out its lease.
          if (this.parts.halt.aborted) void this.enrol(this.busy());
        },
      );
    }
  }

  /** For when the source has nothing just now: pushes what there is, and leaves the barrier. */
  rest(): AsyncIterable<Job> {
    return this.isSync ? this.drain() : this.push();
  }

  /** Ends once all that was dealt has its outcome. */
  async *drain(): AsyncIterable<Job> {
    yield* this.push();
    while (this.jobs > 0) await this.changes.changed();
    await this.enrol([]);
  }

  private hasRoomFor(batch: DispatchedBatch): boolean {
    if (this.isSync) return this.pushes === 0 && this.parts.credit.fits(batch);
    // Workers that wait at the barrier may hold all the credit, while the one that they wait for needs another batch.
    const isStarving = ({ load, folded }: Lane): boolean => load === 0 && folded > 0;
    const hasBarrier = this.parts.folding?.schedule.consistency !== 'async';
    return this.parts.credit.fits(batch) || (hasBarrier && this.lanes.some(isStarving));
  }

  private learn(batch: DispatchedBatch, release: () => void): Job {
    const { pool, survey, deliver, watch } = this.parts;
    const sequence = this.sequence++;
    const lane = batch.lane === undefined ? undefined : this.lanes[batch.lane];
    if (lane) lane.lastSequence = sequence;
    const learned = async (): Promise<BatchResult[]> => {
      let outcomes: BatchResult[] = [];
      const watchers = watch?.(batch) ?? [];
      try {
        batch.survey = survey?.(batch);
        outcomes = await (batch.lane === undefined ? pool.process(batch) : this.call(batch.lane, pool.process(batch)));
        // A batch from before the lane's last push says nothing of the next.
        if (lane && sequence >= lane.firstSequence) lane.isFull ||= outcomes.some(({ isFull }) => isFull);
        return outcomes;
      } finally {
        for (const watcher of watchers) await watcher(outcomes);
        await deliver?.(outcomes, sequence);
      }
    };
    return this.job(learned, release);
  }

  private call(worker: number, answer: Promise<BatchResult[]>): Promise<BatchResult[]> {
    const change = (by: number): void => {
      this.lanes[worker].load += by;
      if (!this.isSync && !this.isReplaying) void this.enrol(this.busy());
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
    return this.lanes.flatMap(({ load, folded }, worker) => (load + folded > 0 ? [worker] : []));
  }

  private enrol(workers: number[]): Promise<unknown> | undefined {
    const { folding, enrol, fail } = this.parts;
    const rules = folding && rulesOf(folding.schedule);
    if (rules && this.roster?.workers !== String(workers))
      this.roster = { workers: String(workers), sent: enrol({ team: folding.team, workers, rules }).catch(fail) };
    return this.roster?.sent;
  }
}
