import { toPortable } from '../errors.js';
import type { Rows } from '../features/rows.js';
import type { ModelSpec } from '../features/spec.js';
import { type Decoders, type Parsed, Parser } from '../formats/parser.js';
import type { ModelBatch } from '../models/batch.js';
import { predictionLines } from '../models/predictions.js';
import { createBatch } from '../models/registry.js';
import type { OptimizerSettings } from '../optimizers/optimizer.js';
import { type Published, progressiveMessages } from '../serving/progressive.js';
import type { ShardClient, Stamp } from '../shards/client.js';
import type { BadRecord } from '../sources/source.js';
import { type Batch, badRecordOf, rangesOf } from './batch.js';
import { DirectExchange, type Exchange, ShardSet } from './exchange.js';
import { removeRows, type Sampling, sampleNegatives } from './negatives.js';
import { countLabels, emptyOutcome, type Outcome, Stopwatch } from './outcome.js';
import { PendingPush } from './pending-push.js';
import { Survey } from './survey.js';

export interface Assignment {
  model: string;
  spec: ModelSpec;
  /** Absent where rows are only scored. */
  optimizer: OptimizerSettings | undefined;
  /** False gives plain gradients. */
  localPass?: boolean;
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
  shards: ShardSet;
  direct: DirectExchange;
  pending?: PendingPush;
}

function exchangeFor({ folding }: Batch, task: Task): Exchange {
  if (!folding || !task.optimizer) return task.direct;
  task.pending ??= new PendingPush(task.shards, task.optimizer, folding);
  return task.pending;
}

interface Sampled extends Parsed {
  /** The negative rows that are not learned, and those of them that are still there to be scored. */
  leftOut: number;
  onlyScored: number[];
}

function sampled(parsed: Parsed, batch: Batch, rows: Rows, { sampling, wantsPredictions, publishes }: Task): Sampled {
  const left = sampling ? sampleNegatives(batch, rows, sampling) : [];
  const isScored = (wantsPredictions || publishes) && batch.epoch === 0;
  if (!isScored && left.length > 0) removeRows(rows, left);
  return { ...parsed, leftOut: left.length, onlyScored: isScored ? left : [] };
}

/** The room to work on one batch. */
interface Bench {
  parser: Parser;
  model: ModelBatch;
  /** Resolves when its last batch has left it. */
  free: Promise<unknown>;
}

/**
 * A worker: parse, pull, score, learn, push. It parses one batch while it waits for another's weights, but pulls only
 * after its last push is sent. Links keep order, so one worker alone never learns from stale weights.
 */
export class Learner {
  private task: Task | undefined;
  private benches: Bench[] = [];
  private lastPushSent: Promise<unknown> = Promise.resolve();
  private survey: Survey | undefined;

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
    const { model, spec, optimizer, stamps } = assignment;
    const isSameSpec = JSON.stringify(spec) === JSON.stringify(this.task?.spec);
    for (const [index, shard] of this.shards.entries()) shard.stamp = stamps[index];
    const shards = new ShardSet(this.shards, model, optimizer !== undefined);
    this.task = { ...assignment, shards, direct: new DirectExchange(shards) };
    if (isSameSpec) return;
    this.survey = new Survey(spec, this.decoders);
    this.benches = [0, 1].map(() => {
      const parser = new Parser(spec, 'learn', this.decoders);
      return { parser, model: createBatch(spec, parser.encoder.rows), free: Promise.resolve() };
    });
  }

  /** Resolves when every shard has answered, or the batch is folded. A failure comes back inside the outcomes. */
  async process(batch: Batch): Promise<Outcome[]> {
    const [bench] = this.benches.reverse();
    const sent = this.work(batch, bench, bench.free, this.lastPushSent);
    this.lastPushSent = bench.free = sent.catch(() => {});
    return Promise.all(await sent);
  }

  /** Sends the pending push, once the batches before this call are folded into it. */
  flush(): Promise<Outcome[]> {
    const outcomes = this.lastPushSent.then(() => this.task?.pending?.flush() ?? []);
    this.lastPushSent = outcomes.catch(() => {});
    return outcomes;
  }

  private async work(
    batch: Batch,
    bench: Bench,
    benchFree: Promise<unknown>,
    turn: Promise<unknown>,
  ): Promise<Promise<Outcome>[]> {
    const task = this.task as Task;
    const outcomes: Promise<Outcome>[] = [];
    try {
      await benchFree;
      await this.decoders.prepare?.(batch);
      for (let first = 0; first === 0 || first < batch.count; ) {
        const watch = new Stopwatch();
        const parsed = sampled(bench.parser.parse(batch, first), batch, bench.model.rows, task);
        bench.model.begin(this.shards.length);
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
      outcomes.push(Promise.resolve({ ...emptyOutcome('lost', batch.epoch), error: toPortable(error) }));
    }
    return outcomes;
  }

  /** Resolves once the gradients are sent or folded, which frees the bench. */
  private async learn(
    task: Task,
    batch: Batch,
    first: number,
    parsed: Sampled,
    { parser, model: work }: Bench,
    watch: Stopwatch,
  ): Promise<{ answered: Promise<Outcome> }> {
    const { optimizer, localPass, wantsPredictions, publishes } = task;
    const { rows, catalog } = parser.encoder;
    const { spent } = watch;
    const exchange = exchangeFor(batch, task);
    const { pulls, concurrency } = await exchange.fetch(work, batch, watch);
    const scores = work.run(optimizer, concurrency, localPass);
    watch.book('gradients');
    const outcome: Outcome = {
      ...{ fate: 'new', epoch: batch.epoch, scores, spent, pullSeconds: spent.pull, concurrency, ...countLabels(rows) },
      filtered: parsed.filtered.length + parsed.leftOut,
      custom: optimizer ? undefined : work.validate?.(),
      rejected: parsed.rejected.map(({ reason }) => reason),
      newColumns: catalog.takeNewColumns(),
      findings: this.survey?.findings(batch.survey, batch, rows, scores),
      predictions: wantsPredictions && batch.epoch === 0 ? predictionLines(work, parsed) : undefined,
    };
    outcome.unlabelled -= parsed.onlyScored.length;
    for (const row of parsed.onlyScored) rows.labels[row] = 0;
    if (!optimizer) return { answered: Promise.resolve(outcome) };
    const isFirstSight = !batch.isReplay && batch.epoch === 0;
    // Before the push, like dead letters: rows that a shard holds are never scored as new again.
    if (publishes && isFirstSight) await this.publish?.(progressiveMessages(batch, work));
    const answered = exchange.send(work, batch, {
      outcome,
      ranges: rangesOf(batch, first, parsed.next),
      records: parsed.next - first,
      scores: isFirstSight ? scores : new Float32Array(0),
      names: this.survey?.names(batch.survey, batch, rows, pulls),
    });
    return { answered };
  }
}
