import { toPortable } from '../../base/errors.js';
import type { OptimizerSettings } from '../../learning/optimizers/optimizer.js';
import { predictionLines } from '../../learning/predictions.js';
import type { ShardClient, Stamp } from '../../parameter-server/client/shard-client.js';
import type { Update } from '../../parameter-server/table/push-sum.js';
import type { Decoders } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { badRecordOf, rangesOf } from '../../records/stream/batch.js';
import type { BadRecord } from '../../records/stream/source.js';
import { type BatchResult, countLabels, emptyResult, Stopwatch } from './batch-result.js';
import { DataProfile } from './data-profile.js';
import type { DispatchedBatch } from './dispatched-batch.js';
import { DirectExchange, type Exchange, type Fetched, ShardSet } from './exchange.js';
import type { Sampling } from './negatives.js';
import { PendingPush } from './pending-push.js';
import { type Published, progressiveMessages } from './progressive.js';
import { BatchWorkspace, type Sampled } from './workspace.js';

/** How one model reads and learns. */
export interface Method {
  spec: ModelSpec;
  /** Absent where rows are only scored. */
  optimizer: OptimizerSettings | undefined;
  /** False gives plain gradients. */
  localPass?: boolean;
}

/** Its method is that of the pipeline's own model. */
export interface Assignment extends Method {
  model: string;
  /** The ids of all models, and the methods of those after the first. */
  lineup?: { revision: number; ids: number[]; others: Method[] };
  /** The file of a user's model. */
  module?: string;
  sampling?: Sampling;
  stamps: Stamp[];
  wantsPredictions: boolean;
  /** Whether progressive predictions go to a topic. */
  publishes?: boolean;
}

/** An assignment, and the ways to the shards that go with it. A batch keeps the one that it was given under. */
interface Task extends Assignment {
  methods: Method[];
  shards: ShardSet;
  direct: DirectExchange;
  pending?: PendingPush;
}

function exchangeFor({ folding }: DispatchedBatch, task: Task): Exchange {
  if (!folding || !task.optimizer) return task.direct;
  task.pending ??= new PendingPush(
    task.shards,
    task.methods.flatMap(({ optimizer }) => optimizer ?? []),
    folding,
  );
  return task.pending;
}

/** Runs each model on the rows. The champion goes last, so that its predictions are still there to be read. */
function runAll(
  bench: BatchWorkspace,
  methods: Method[],
  fetched: Fetched,
): { scores: Float32Array[]; updates: Update[][] } {
  const { weights, champion, concurrency } = fetched;
  const scores: Float32Array[] = [];
  const updates: Update[][] = [];
  for (const model of [...[...methods.keys()].filter((other) => other !== champion), champion]) {
    const { optimizer, localPass } = methods[model];
    const work = bench.turnTo(model, weights[model]);
    scores[model] = bench.aligned(model, work.run(optimizer, concurrency, localPass));
    updates[model] = (optimizer ? bench.keys[model] : []).map((keys, shard) => {
      const { values, counts } = work.viewGradients(shard);
      return model === champion ? { keys, values, counts } : { keys, values: values.slice(), counts: counts.slice() };
    });
  }
  return { scores, updates };
}

/**
 * A worker: parse, pull, score, learn, push. It parses one batch while it waits for another's weights, but pulls only
 * after its last push is sent. Links keep order, so one worker alone never learns from stale weights.
 */
export class Learner {
  private task: Task | undefined;
  private benches: BatchWorkspace[] = [];
  private lastPushSent: Promise<unknown> = Promise.resolve();
  /** By model. */
  private surveys: DataProfile[] = [];

  constructor(
    private readonly shards: ShardClient[],
    private readonly decoders: Decoders,
    /** Resolves once the dead letters are durable. */
    private readonly reject: (records: BadRecord[]) => Promise<void>,
    /** Resolves once the broker has the predictions. */
    private readonly publish?: (messages: Published[]) => Promise<void>,
  ) {}

  /** Call it while no batch is under way. */
  assign(assignment: Assignment): void {
    const { model, optimizer, stamps, lineup } = assignment;
    const methods = [assignment, ...(lineup?.others ?? [])];
    const specs = methods.map(({ spec }) => spec);
    const isSame = JSON.stringify(specs) === JSON.stringify(this.task?.methods.map(({ spec }) => spec));
    for (const [index, shard] of this.shards.entries()) shard.stamp = stamps[index];
    const shards = new ShardSet(this.shards, model, optimizer !== undefined, lineup);
    this.task = { ...assignment, methods, shards, direct: new DirectExchange(shards) };
    if (isSame) return;
    this.surveys = specs.map((spec) => new DataProfile(spec, this.decoders));
    this.benches = [0, 1].map(() => new BatchWorkspace(specs, this.decoders));
  }

  /** Resolves when every shard has answered, or the batch is folded. A failure comes back inside the outcomes. */
  async process(batch: DispatchedBatch): Promise<BatchResult[]> {
    const [bench] = this.benches.reverse();
    const sent = this.work(batch, bench, bench.free, this.lastPushSent);
    this.lastPushSent = bench.free = sent.catch(() => {});
    return Promise.all(await sent);
  }

  /** Sends the pending push, once the batches before this call are folded into it. */
  flush(): Promise<BatchResult[]> {
    const outcomes = this.lastPushSent.then(() => this.task?.pending?.flush() ?? []);
    this.lastPushSent = outcomes.catch(() => {});
    return outcomes;
  }

  private async work(
    batch: DispatchedBatch,
    bench: BatchWorkspace,
    benchFree: Promise<unknown>,
    turn: Promise<unknown>,
  ): Promise<Promise<BatchResult>[]> {
    const task = this.task as Task;
    const outcomes: Promise<BatchResult>[] = [];
    const scoresAll = Boolean(task.wantsPredictions || task.publishes) && batch.epoch === 0;
    try {
      await benchFree;
      await this.decoders.prepare?.(batch);
      for (let first = 0; first === 0 || first < batch.count; ) {
        const watch = new Stopwatch();
        const parsed = bench.read(batch, first, this.shards.length, task.sampling, scoresAll);
        watch.book('reading');
        // A replay's dead letters were written before its first push, and a later epoch's in the first.
        if (parsed.rejected.length > 0 && !batch.isReplay && batch.epoch === 0)
          await this.reject(parsed.rejected.map((one) => badRecordOf(batch, one)));
        await turn;
        watch.book();
        outcomes.push((await this.learn(task, batch, first, parsed, bench, watch)).answered);
        first = Math.max(1, parsed.next);
      }
    } catch (error) {
      await turn;
      outcomes.push(Promise.resolve({ ...emptyResult('lost', batch.epoch), error: toPortable(error) }));
    }
    return outcomes;
  }

  /** Resolves once the gradients are sent or folded, which frees the bench. */
  private async learn(
    task: Task,
    batch: DispatchedBatch,
    first: number,
    parsed: Sampled,
    bench: BatchWorkspace,
    watch: Stopwatch,
  ): Promise<{ answered: Promise<BatchResult> }> {
    const { optimizer, methods, wantsPredictions, publishes } = task;
    const { rows, catalog } = bench.encoder;
    const { spent } = watch;
    const exchange = exchangeFor(batch, task);
    const fetched = await exchange.fetch(bench.keys, batch, watch);
    const { concurrency, champion } = fetched;
    const { scores: allScores, updates } = runAll(bench, methods, fetched);
    const work = bench.works[champion];
    const scores = allScores[champion];
    watch.book('gradients');
    const outcome: BatchResult = {
      status: 'new',
      epoch: batch.epoch,
      scores,
      spent,
      pullSeconds: spent.pull,
      concurrency,
      ...countLabels(rows),
      filtered: parsed.filtered.length + parsed.leftOut,
      allScores: optimizer || methods.length === 1 ? undefined : allScores,
      custom: optimizer ? undefined : work.validate?.(),
      rejected: parsed.rejected.map(({ reason }) => reason),
      newColumns: catalog.takeNewColumns(),
      findings: this.surveys[0].findings(batch.survey, batch, rows, scores),
      predictions: wantsPredictions && batch.epoch === 0 ? predictionLines(work, bench.gapsOf(champion)) : undefined,
    };
    outcome.unlabelled -= parsed.onlyScored.length;
    if (!optimizer) return { answered: Promise.resolve(outcome) };
    task.shards.noteColumns(bench.encoder.laterColumns);
    const isFirstSight = !batch.isReplay && batch.epoch === 0;
    const notes = bench.works.map(({ rows: own }, model) => ({
      examples: own === rows ? outcome.examples : countLabels(own).examples,
      scores: isFirstSight ? allScores[model] : new Float32Array(0),
      names: this.surveys[model].names(batch.survey, batch, own, fetched.unnamed[model]),
    }));
    bench.relabel(parsed.onlyScored);
    // Before the push, like dead letters: rows that a shard holds are never scored as new again.
    if (publishes && isFirstSight) await this.publish?.(progressiveMessages(batch, work));
    const lesson = { outcome, notes, ranges: rangesOf(batch, first, parsed.next), records: parsed.next - first };
    return { answered: exchange.send(updates, batch, lesson) };
  }
}
