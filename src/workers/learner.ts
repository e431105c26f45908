import { type PortableError, toPortable } from '../errors.js';

import type { Reason } from '../features/rejection.js';
import type { Rows } from '../features/rows.js';
import type { ModelSpec } from '../features/spec.js';
import { type Decoders, type Parsed, Parser } from '../formats/parser.js';

import type { ModelBatch } from '../models/batch.js';
import { predictionLines } from '../models/predictions.js';
import { createBatch } from '../models/registry.js';
import type { OptimizerSettings } from '../optimizers/optimizer.js';
import type { Pulled, Pushed } from '../rpc/generated/shard.js';
import { bytesOf, floatsOf } from '../rpc/link.js';
import { Outbox } from '../rpc/outbox.js';
import { type Published, progressiveMessages } from '../serving/progressive.js';
import { type ShardClient, type Stamp, settleAll } from '../shards/client.js';
import type { BadRecord } from '../sources/source.js';
import { type Batch, badRecordOf, rangesOf } from './batch.js';
import { type Findings, Survey } from './survey.js';

export interface Assignment {
  model: string;
  spec: ModelSpec;
  /** Absent where rows are only scored. */
  optimizer: OptimizerSettings | undefined;
  /** False gives plain gradients. */
  localPass?: boolean;
  stamps: Stamp[];
  wantsPredictions: boolean;
  /** Whether progressive predictions go to a topic. */
  publishes?: boolean;
}

/** What came of a batch, or of one part of a very wide one. */
export interface Outcome {
  /**
   * - `new`: a shard took the rows, and none had them before.
   * - `replayed`: some shard had them.
   * - `lost`: no shard is known to have them; they will be read again.
   */
  fate: 'new' | 'replayed' | 'lost';
  epoch: number;
  examples: number;
  positives: number;
  unlabelled: number;
  filtered: number;
  rejected: Reason[];
  /** Margin as pulled, label and weight, for each row. */
  scores: Float32Array;
  predictions?: string;
  newColumns: string[];
  findings?: Findings;
  pullSeconds?: number;
  pushSeconds?: number;
  staleness?: number;
  concurrency?: number;
  /** The records that every shard has taken, from all trainers. */
  clusterRecords?: number;
  error?: PortableError;
}

/** The room to work on one batch. */
interface Bench {
  parser: Parser;
  model: ModelBatch;
  /** Resolves when its last batch has left it. */
  free: Promise<unknown>;
}

function countLabels({ labels, count }: Rows): Pick<Outcome, 'examples' | 'positives' | 'unlabelled'> {
  let [unlabelled, positives] = [0, 0];
  for (let row = 0; row < count; row++) {
    if (Number.isNaN(labels[row])) unlabelled++;
    else if (labels[row] === 1) positives++;
  }
  return { examples: count - unlabelled, positives, unlabelled };
}

/**
 * A worker: parse, pull, score, learn, push. It parses one batch while it waits for another's weights, but pulls only
 * after its last push is sent. Links keep order, so one worker alone never learns from stale weights.
 */
export class Learner {
  private assignment: Assignment | undefined;
  private benches: Bench[] = [];
  private lastPushSent: Promise<unknown> = Promise.resolve();
  private survey: Survey | undefined;
  private round = 0;
  /** Used in turn. Links keep order, so once a pull is answered the push before it has been read. */
  private readonly outboxes = [new Outbox(), new Outbox()];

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
    const { spec, stamps } = assignment;
    const isSameSpec = JSON.stringify(spec) === JSON.stringify(this.assignment?.spec);
    this.assignment = assignment;
    for (const [index, shard] of this.shards.entries()) shard.stamp = stamps[index];
    if (isSameSpec) return;
    this.survey = new Survey(spec, this.decoders);
    this.benches = [0, 1].map(() => {
      const parser = new Parser(spec, 'learn', this.decoders);
      return { parser, model: createBatch(spec, parser.encoder.rows), free: Promise.resolve() };
    });
  }

  /** Resolves when every shard has answered. A failure comes back inside the outcomes. */
  async process(batch: Batch): Promise<Outcome[]> {
    const [bench] = this.benches.reverse();
    const sent = this.work(batch, bench, bench.free, this.lastPushSent);
    this.lastPushSent = bench.free = sent.catch(() => {});
    return Promise.all(await sent);
  }

  private async work(
    batch: Batch,
    bench: Bench,
    benchFree: Promise<unknown>,
    turn: Promise<unknown>,
  ): Promise<Promise<Outcome>[]> {
    const outcomes: Promise<Outcome>[] = [];
    const blank = {
      examples: 0,
      positives: 0,
      unlabelled: 0,
      filtered: 0,
      rejected: [],
      scores: new Float32Array(0),
      newColumns: [],
    };
    try {
      await benchFree;
      await this.decoders.prepare?.(batch);
      for (let first = 0; first === 0 || first < batch.count; ) {
        const parsed = bench.parser.parse(batch, first);
        bench.model.begin(this.shards.length);
        // A replay's dead letters were written before its first push, and a later epoch's in the first.
        if (parsed.rejected.length > 0 && !batch.isReplay && batch.epoch === 0)
          await this.reject(parsed.rejected.map((one) => badRecordOf(batch, one)));
        await turn;
        outcomes.push((await this.exchange(batch, first, parsed, bench)).answered);
        first = Math.max(1, parsed.next);
      }
    } catch (error) {
      await turn;
      outcomes.push(Promise.resolve({ ...blank, fate: 'lost', epoch: batch.epoch, error: toPortable(error) }));
    }
    return outcomes;
  }

  /** Resolves once the push is sent, which frees the bench. */
  private async exchange(
    batch: Batch,
    first: number,
    parsed: Parsed,
    { parser, model: work }: Bench,
  ): Promise<{ answered: Promise<Outcome> }> {
    const { model, optimizer, localPass, wantsPredictions, publishes } = this.assignment as Assignment;
    const { rows, catalog } = parser.encoder;

    const [outbox] = this.outboxes.reverse();
    outbox.clear();
    const keys = this.shards.map((_, index) => outbox.copy(work.viewKeys(index)));
    const pulledAt = performance.now();
    const pull = (shard: ShardClient, index: number): Promise<{ pulled?: Pulled }> =>
      shard.call({
        pull: {
          model,
          keys: keys[index],
          learning: optimizer !== undefined,
          names: batch.survey?.names?.keys,
        },
      });
    const pulls = (await settleAll(this.shards.map(pull))).map(({ pulled }) => pulled as Pulled);
    const pullSeconds = (performance.now() - pulledAt) / 1000;
    const concurrency = Math.max(...pulls.map((pulled) => pulled.concurrency));
    for (const [index, { values }] of pulls.entries()) work.receive(index, floatsOf(values));

    const scores = work.run(optimizer, concurrency, localPass);
    const outcome: Outcome = {
      ...{ fate: 'new', epoch: batch.epoch, scores, pullSeconds, concurrency, ...countLabels(rows) },
      filtered: parsed.filtered.length,
      rejected: parsed.rejected.map(({ reason }) => reason),
      newColumns: catalog.takeNewColumns(),
      findings: this.survey?.findings(batch.survey, batch, rows, scores),
      predictions: wantsPredictions && batch.epoch === 0 ? predictionLines(work, parsed) : undefined,
    };
    if (!optimizer) return { answered: Promise.resolve(outcome) };
    // Before the push, like dead letters: rows that a shard holds are never scored as new again.
    if (publishes && !batch.isReplay && batch.epoch === 0) await this.publish?.(progressiveMessages(batch, work));
    const names = this.survey?.names(batch.survey, batch, rows, pulls);
    const shared = {
      model,
      round: ++this.round,
      ranges: rangesOf(batch, first, parsed.next),
      examples: outcome.examples,
      records: parsed.next - first,
    };
    const pushes = this.shards.map(async (shard, index) => {
      const { values, counts } = work.viewGradients(index);
      const reported = bytesOf(index === 0 && !batch.isReplay && batch.epoch === 0 ? scores : new Float32Array(0));
      const push = {
        ...shared,
        keys: keys[index],
        values: outbox.copy(values),
        counts: outbox.copy(counts),
        scores: reported,
        names: names?.[index],
      };
      return (await shard.call({ push })).pushed as Pushed;
    });
    return { answered: conclude(outcome, pushes, batch.isReplay) };
  }
}

async function conclude(outcome: Outcome, pushes: Promise<Pushed>[], isReplay: boolean): Promise<Outcome> {
  const pushedAt = performance.now();
  const results = await Promise.allSettled(pushes);
  const answers = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  const failed = results.find((result) => result.status === 'rejected');
  if (answers.length === 0) outcome.fate = 'lost';
  else if (isReplay || answers.some(({ repeat }) => repeat)) outcome.fate = 'replayed';
  if (failed) return { ...outcome, error: toPortable(failed.reason) };
  return {
    ...outcome,
    pushSeconds: (performance.now() - pushedAt) / 1000,
    staleness: Math.max(...answers.map(({ staleness }) => staleness)),
    clusterRecords: Math.min(...answers.map(({ records }) => records)),
  };
}
