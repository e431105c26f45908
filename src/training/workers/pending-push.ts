import { toPortable } from '../../base/errors.js';
import { bytesOf } from '../../base/vectors.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { type Admission, BarrierClient } from '../../parameter-server/barrier/client.js';
import { PushSum, type Update } from '../../parameter-server/table/push-sum.js';
import { Coverage } from '../../records/stream/ranges.js';
import { rulesOf } from '../settings/schedule.js';
import { type BatchResult, conclude, emptyResult, Stopwatch } from './batch-result.js';
import type { DispatchedBatch, Folding } from './dispatched-batch.js';
import type { Exchange, Fetched, Lesson, ShardSet } from './exchange.js';
import { LocalModel } from './local-model.js';

/** A push goes early once it has this many bytes for a shard. That leaves room for the batches already on their way. */
const FULL_BYTES = 32 << 20;
/** And once a trainer's workers hold this many separate ranges, each of which leaves a gap at the shards. */
const FULL_RANGES = 4000;
/** About what the outcome of a batch takes, apart from its scores. */
const BATCH_BYTES = 512;

/** What a pending push holds besides its sums. */
interface Contents {
  lessons: Lesson[];
  ranges: Coverage;
  bytes: number;
  attendance: BarrierClient | undefined;
  /** Fixed by the first batch, since the moves of all are divided by it. */
  workers?: number;
}

/**
 * Folds a worker's batches into one push, which goes when its trainer says so and the barrier lets it. It carries the ranges
 * of them all, so if the worker dies first, they are simply read again.
 */
export class PendingPush implements Exchange {
  private readonly sums: PushSum[];
  private readonly hasLocalModel: boolean;
  private readonly locals: LocalModel[] | undefined;
  private open: Contents | undefined;
  /** Of the batch under way. */
  private weights: Float32Array[][] = [];

  constructor(
    private readonly shards: ShardSet,
    optimizers: OptimizerSettings[],
    private readonly folding: Folding,
  ) {
    this.hasLocalModel = folding.schedule.batchesPerPush > 1 || folding.schedule.averages;
    this.sums = optimizers.map(({ vector }) => new PushSum(vector, this.hasLocalModel, shards.clients.length));
    this.locals = this.hasLocalModel ? optimizers.map((optimizer) => new LocalModel(optimizer)) : undefined;
  }

  async fetch(keys: Int32Array[][], batch: DispatchedBatch, watch: Stopwatch): Promise<Fetched> {
    this.open ??= this.begin(batch.lane ?? 0);
    const { open } = this;
    const members = await open.attendance?.work();
    watch.book('waiting');
    const phase = this.hasLocalModel ? 'localUpdates' : 'pull';
    const wanted = this.sums.map((sum, model) =>
      keys[model].map((own) => (this.hasLocalModel ? sum.lacking(own) : own.slice())),
    );
    watch.book(phase);
    const fetched = await this.shards.pull(
      wanted.map((own) => own.map(bytesOf)),
      batch,
    );
    watch.book('pull');
    // The trainer's other workers count even if they have yet to start.
    const workers = Math.max(batch.lanes, members ?? Math.round(fetched.concurrency));
    if (open.workers === undefined) {
      open.workers = this.folding.schedule.averages ? 1 : workers;
      for (const local of this.locals ?? []) local.restart(open.workers);
    }
    const concurrency = open.workers;
    this.weights = fetched.weights.map((pulls, model) =>
      pulls.map((pulled, shard) => {
        const local = this.locals?.[model];
        local?.adopt(wanted[model][shard], pulled);
        return local?.pull(keys[model][shard]) ?? pulled;
      }),
    );
    watch.book(phase);
    return { ...fetched, weights: this.weights, concurrency };
  }

  send(updates: Update[][], batch: DispatchedBatch, lesson: Lesson): Promise<BatchResult> {
    const open = this.open as Contents;
    const { outcome, notes } = lesson;
    const watch = new Stopwatch(outcome.spent);
    for (const [model, own] of updates.entries()) {
      for (const [shard, update] of own.entries())
        this.sums[model].add({
          ...update,
          moves: this.locals?.[model].learn(update, this.weights[model][shard]),
        });
    }
    watch.book(this.locals ? 'localUpdates' : 'gradients');
    open.lessons.push({ ...lesson, outcome: { ...outcome, predictions: undefined } });
    open.ranges.add(lesson.ranges);
    open.bytes += notes
      .flatMap(({ names = [] }) => names)
      .reduce((sum, { length }) => sum + length, BATCH_BYTES + notes.length * outcome.scores.byteLength);
    const bytesFor = (shard: number): number => this.sums.reduce((total, sum) => total + sum.bytesFor(shard), 0);
    const isFull =
      open.bytes + Math.max(...this.shards.clients.map((_, shard) => bytesFor(shard))) >= FULL_BYTES ||
      open.ranges.count * batch.lanes >= FULL_RANGES;
    const { predictions, scores } = outcome;
    return Promise.resolve({ ...emptyResult('folded', batch.epoch), predictions, scores, isFull });
  }

  /** Sends it, and gives the outcomes of its batches once every shard has answered. */
  async flush(): Promise<BatchResult[]> {
    const { open } = this;
    if (!open) return [];
    this.open = undefined;
    const { lessons, attendance, workers = 1 } = open;
    const outcomes = lessons.map(({ outcome }) => outcome);
    const last = outcomes.pop();
    try {
      if (!last) return [];
      const watch = new Stopwatch(last.spent);
      const updates = this.sums.map((sum) => sum.take());
      const examples = lessons.reduce((sum, { outcome }) => sum + outcome.examples, 0);
      watch.book('push');
      const admission: Admission = (await attendance?.arrive(examples)) ?? { examples, wasLate: false };
      watch.book('waiting');
      const share = this.folding.schedule.averages ? examples / Math.max(1, admission.examples) : 1 / workers;
      const records = lessons.reduce((sum, lesson) => sum + lesson.records, 0);
      const notes = updates.map((_, model) => lessons.map((lesson) => lesson.notes[model]));
      const totals = notes.map((all) => ({
        examples: all.reduce((sum, one) => sum + one.examples, 0),
        scores: joined(all.map(({ scores }) => bytesOf(scores))),
      }));
      const pushes = this.shards.push({ records, gather: admission.gather, ranges: open.ranges.toRanges() }, (shard) =>
        updates.map((own, model) => {
          const { keys, values, counts, moves } = own[shard];
          return {
            ...totals[model],
            keys: bytesOf(keys),
            values: bytesOf(values),
            counts: bytesOf(counts),
            moves: moves && bytesOf(moves.map((move) => share * move)),
            names: joined(notes[model].flatMap(({ names }) => names?.[shard] ?? [])),
          };
        }),
      );
      watch.book('push');
      const concluded = await conclude({ ...last, wasLate: admission.wasLate }, pushes, false);
      return [...outcomes.map((outcome) => ({ ...outcome, status: concluded.status })), concluded];
    } catch (error) {
      return [{ ...emptyResult('lost', last?.epoch ?? 0), error: toPortable(error) }];
    } finally {
      await attendance?.leave();
    }
  }

  private begin(worker: number): Contents {
    const { team, schedule } = this.folding;
    const rules = rulesOf(schedule);
    return {
      lessons: [],
      ranges: new Coverage(),
      bytes: 0,
      attendance: rules && new BarrierClient(this.shards.clients[0], { team, worker, rules }),
    };
  }
}

/** Not a view of Node's pool of small buffers, all of which would travel with it. */
const joined = (parts: Uint8Array[]): Uint8Array => new Uint8Array(Buffer.concat(parts));
