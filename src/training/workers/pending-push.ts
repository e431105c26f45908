import { toPortable } from '../../base/errors.js';
import { bytesOf } from '../../base/vectors.js';
import { laneShapeOf } from '../../learning/lanes.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { hasLanes } from '../../learning/optimizers/optimizer-type.js';
import { type BarrierAdmission, BarrierClient } from '../../parameter-server/barrier/client.js';
import { sizeOfAnnotations } from '../../parameter-server/rpc/annotation-codec.js';
import { PushSum, type PushVectors } from '../../parameter-server/table/push-sum.js';
import { Coverage } from '../../records/stream/ranges.js';
import { barrierRulesOf } from '../settings/schedule.js';
import { type BatchResult, completeWithPushes, emptyResult, Stopwatch } from './batch-result.js';
import type { Accumulation, DispatchedBatch } from './dispatched-batch.js';
import type { Exchange, LearnedBatch, PulledWeights, ShardConnections } from './exchange.js';
import { LocalModel } from './local-model.js';

/**
 * A push is sent early once it has this many bytes for one shard, which leaves room for the batches still in flight.
 */
const FULL_BYTES = 32 << 20;
/**
 * A push is also sent early once a trainer's workers hold this many ranges, each of which leaves a gap at the shards.
 */
const FULL_RANGES = 4000;
/** The approximate size of a batch's result, apart from its scores. */
const BATCH_BYTES = 512;

/** What a pending push holds besides its sums. */
interface PushContents {
  batches: LearnedBatch[];
  ranges: Coverage;
  bytes: number;
  barrier: BarrierClient | undefined;
  /** The first batch fixes this number, because the weight changes of all batches are divided by it. */
  workers?: number;
}

/**
 * Accumulates a worker's batches in one push, which is sent when the dispatcher asks and the barrier allows. The push
 * carries the ranges of all its batches, so if the worker dies before sending it, those records are simply read again.
 */
export class PendingPush implements Exchange {
  private readonly sums: PushSum[];
  private readonly hasLocalModel: boolean;
  private readonly locals: LocalModel[] | undefined;
  private open: PushContents | undefined;
  /** The weights that the current batch was scored with. */
  private weights: Float32Array[][] = [];

  constructor(
    private readonly shards: ShardConnections,
    optimizers: OptimizerSettings[],
    private readonly accumulation: Accumulation,
  ) {
    this.hasLocalModel = accumulation.schedule.batchesPerPush > 1 || accumulation.schedule.averages;
    this.sums = optimizers.map((optimizer) => {
      const shape = hasLanes(optimizer) ? laneShapeOf(optimizer.vector) : optimizer.vector;
      return new PushSum(shape, this.hasLocalModel, shards.clients.length);
    });
    this.locals = this.hasLocalModel ? optimizers.map((optimizer) => new LocalModel(optimizer)) : undefined;
  }

  async fetch(keys: Int32Array[][], batch: DispatchedBatch, stopwatch: Stopwatch): Promise<PulledWeights> {
    this.open ??= this.begin(batch.worker ?? 0);
    const { open } = this;
    const members = await open.barrier?.work();
    stopwatch.lap('waiting');
    const phase = this.hasLocalModel ? 'localUpdates' : 'pull';
    const wanted = this.sums.map((sum, model) =>
      keys[model].map((own) => (this.hasLocalModel ? sum.missingKeys(own) : own.slice())),
    );
    stopwatch.lap(phase);
    const fetched = await this.shards.pull(
      wanted.map((own) => own.map(bytesOf)),
      batch,
    );
    stopwatch.lap('pull');
    // The trainer's other workers count even if they have not started yet.
    const workers = Math.max(batch.maxWorkers, members ?? Math.round(fetched.concurrency));
    if (open.workers === undefined) {
      open.workers = this.accumulation.schedule.averages ? 1 : workers;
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
    stopwatch.lap(phase);
    return { ...fetched, weights: this.weights, concurrency };
  }

  send(updates: PushVectors[][], batch: DispatchedBatch, learned: LearnedBatch): Promise<BatchResult> {
    const open = this.open as PushContents;
    const { result, reports } = learned;
    const stopwatch = new Stopwatch(result.spent);
    for (const [model, own] of updates.entries()) {
      for (const [shard, update] of own.entries())
        this.sums[model].add({
          ...update,
          moves: this.locals?.[model].learn(update, this.weights[model][shard]),
        });
    }
    stopwatch.lap(this.locals ? 'localUpdates' : 'gradients');
    open.batches.push({ ...learned, result: { ...result, predictions: undefined } });
    open.ranges.add(learned.ranges);
    open.bytes += reports
      .flatMap(({ names = [] }) => names)
      .reduce((sum, { length }) => sum + length, BATCH_BYTES + reports.length * result.scores.byteLength);
    if (learned.annotations) open.bytes += sizeOfAnnotations(learned.annotations);
    open.bytes += learned.freshScores?.byteLength ?? 0;
    const bytesFor = (shard: number): number => this.sums.reduce((total, sum) => total + sum.bytesFor(shard), 0);
    const isFull =
      open.bytes + Math.max(...this.shards.clients.map((_, shard) => bytesFor(shard))) >= FULL_BYTES ||
      open.ranges.count * batch.maxWorkers >= FULL_RANGES;
    const { predictions, scores, classes } = result;
    return Promise.resolve({ ...emptyResult('pending', batch.epoch), predictions, scores, classes, isFull });
  }

  /** Sends the push, and returns the results of its batches once every shard has answered. */
  async flush(): Promise<BatchResult[]> {
    const { open } = this;
    if (!open) return [];
    this.open = undefined;
    const { batches, barrier, workers = 1 } = open;
    const results = batches.map(({ result }) => result);
    const last = results.pop();
    try {
      if (!last) return [];
      const stopwatch = new Stopwatch(last.spent);
      const updates = this.sums.map((sum) => sum.take());
      const examples = batches.reduce((sum, { result }) => sum + result.examples + (result.earlyRows ?? 0), 0);
      stopwatch.lap('push');
      const admission: BarrierAdmission = (await barrier?.arrive(examples)) ?? { examples, wasLate: false };
      stopwatch.lap('waiting');
      const share = this.accumulation.schedule.averages ? examples / Math.max(1, admission.examples) : 1 / workers;
      const records = batches.reduce((sum, learned) => sum + learned.records, 0);
      const reports = updates.map((_, model) => batches.map((learned) => learned.reports[model]));
      const totals = reports.map((all) => ({
        examples: all.reduce((sum, one) => sum + one.examples, 0),
        scores: concatenate(all.map(({ scores }) => bytesOf(scores))),
        blend: all.at(-1)?.blend,
      }));
      // A batch without annotations has no scores either.
      const annotated = batches.flatMap(({ annotations }) => annotations ?? []);
      const annotations = annotated.length > 0 ? { batches: annotated } : undefined;
      const fresh = batches.flatMap(({ freshScores }) => (freshScores ? [bytesOf(freshScores)] : []));
      const freshScores = fresh.length > 0 ? concatenate(fresh) : undefined;
      const common = { records, annotations, freshScores, gather: admission.gather, ranges: open.ranges.toRanges() };
      const pushes = this.shards.push(common, (shard) =>
        updates.map((own, model) => {
          const { keys, values, counts, moves } = own[shard];
          return {
            ...totals[model],
            keys: bytesOf(keys),
            values: bytesOf(values),
            counts: bytesOf(counts),
            moves: moves && bytesOf(moves.map((move) => share * move)),
            names: concatenate(reports[model].flatMap(({ names }) => names?.[shard] ?? [])),
          };
        }),
      );
      stopwatch.lap('push');
      const completed = await completeWithPushes({ ...last, wasLate: admission.wasLate }, pushes, false);
      return [...results.map((result) => ({ ...result, status: completed.status })), completed];
    } catch (error) {
      return [{ ...emptyResult('lost', last?.epoch ?? 0), error: toPortable(error) }];
    } finally {
      await barrier?.leave();
    }
  }

  private begin(worker: number): PushContents {
    const { trainerId, schedule } = this.accumulation;
    const rules = barrierRulesOf(schedule);
    return {
      batches: [],
      ranges: new Coverage(),
      bytes: 0,
      barrier: rules && new BarrierClient(this.shards.clients[0], { trainer: trainerId, worker, rules }),
    };
  }
}

/** Copies the result out of Node's pool of small buffers, because a message to a thread would carry the whole pool. */
const concatenate = (parts: Uint8Array[]): Uint8Array => new Uint8Array(Buffer.concat(parts));
