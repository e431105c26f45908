import { toPortable } from '../../base/errors.js';
import { bytesOf } from '../../base/vectors.js';
import { hasLanes } from '../../learning/optimizers/optimizer-type.js';
import { predictionLines } from '../../learning/predictions.js';
import type { ShardClient, ShardStamp } from '../../parameter-server/client/shard-client.js';
import { encodeAnnotations } from '../../parameter-server/rpc/annotation-codec.js';
import type { ColumnRevision } from '../../parameter-server/rpc/generated/shard.js';
import type { Decoders } from '../../records/parser.js';
import type { InferredColumn, ModelSpec } from '../../records/spec.js';
import { badRecordOf, rangesOf } from '../../records/stream/batch.js';
import type { BadRecord } from '../../records/stream/source.js';
import { earlyScoresOn } from '../interfaces/extension.js';
import { type AskAboutColumns, RevisionReader } from '../late-columns/revision-reader.js';
import { Annotator } from '../scoring/annotator.js';
import { type BatchResult, countLabels, emptyResult, Stopwatch } from './batch-result.js';
import { DataProfile } from './data-profile.js';
import type { DispatchedBatch } from './dispatched-batch.js';
import { EarlyLearner } from './early/early-learner.js';
import { DirectExchange, type Exchange, ShardConnections } from './exchange.js';
import type { Sampling } from './negatives.js';
import { type BacktestSettings, type ModelAssignment, Passes } from './passes.js';
import { PendingPush } from './pending-push.js';
import { type PredictionMessage, predictionMessages } from './prediction-messages.js';
import { BatchWorkspace, type SampledRows } from './workspace.js';

/** What a worker does with its batches. The inherited fields describe the pipeline's own model. */
export interface Assignment extends ModelAssignment {
  model: string;
  /** The ids of all models, and the assignments of the models after the first. */
  modelSet?: { revision: number; ids: number[]; others: ModelAssignment[] };
  /** The file of a user's model. */
  module?: string;
  /** Absent if the specs are final. Otherwise a worker asks about each batch that has a value under review. */
  columnRevisions?: ColumnRevision[];
  sampling?: Sampling;
  /** Set if the rows come from files, and so are scored as a live service would have scored them. */
  backtest?: BacktestSettings;
  /** The columns of `evaluation.by`. */
  segmentColumns?: string[];
  /** Whether shard 0 gets the rows' annotations, for the figures over all trainers. */
  sharesAnnotations?: boolean;
  stamps: ShardStamp[];
  wantsPredictions: boolean;
  /** Whether progressive predictions go to a topic. */
  publishes?: boolean;
}

/** An assignment with its connections to the shards. A batch keeps the task under which it arrived. */
interface Task extends Assignment {
  models: ModelAssignment[];
  shards: ShardConnections;
  direct: DirectExchange;
  passes: Passes;
  pending?: PendingPush;
  revisions?: RevisionReader;
}

function exchangeFor({ accumulation }: DispatchedBatch, task: Task): Exchange {
  if (!accumulation || !task.optimizer) return task.direct;
  task.pending ??= new PendingPush(
    task.shards,
    task.models.flatMap(({ optimizer }) => optimizer ?? []),
    accumulation,
  );
  return task.pending;
}

/**
 * The work of one worker thread: parse, pull, score, learn, push. The worker parses one batch while it waits for
 * another batch's weights, but pulls only after its last push is sent. Connections keep order, so a single worker never
 * learns from stale weights.
 */
export class Learner {
  private task: Task | undefined;
  private workspaces: BatchWorkspace[] = [];
  private lastPushSent: Promise<unknown> = Promise.resolve();
  /** One profile for each model. */
  private profiles: DataProfile[] = [];
  private annotator: Annotator | undefined;
  private earlyLearner: EarlyLearner | undefined;

  constructor(
    private readonly shards: ShardClient[],
    private readonly decoders: Decoders,
    /** Resolves once the dead letters are durable. */
    private readonly reject: (records: BadRecord[]) => Promise<void>,
    private readonly ask: AskAboutColumns,
    /** Resolves once the broker has the predictions. */
    private readonly publish?: (messages: PredictionMessage[]) => Promise<void>,
  ) {}

  /** Call this only while no batch is in flight. */
  assign(assignment: Assignment): void {
    const { model, optimizer, stamps, modelSet, columnRevisions } = assignment;
    const models = [assignment, ...(modelSet?.others ?? [])];
    const specs = models.map(({ spec }) => spec);
    const isSame =
      JSON.stringify(specs) === JSON.stringify(this.task?.models.map(({ spec }) => spec)) &&
      !columnRevisions === !this.task?.columnRevisions;
    for (const [index, shard] of this.shards.entries()) shard.stamp = stamps[index];
    const lanes = models.map((own) => hasLanes(own.optimizer));
    const shards = new ShardConnections(this.shards, model, optimizer !== undefined, modelSet, lanes);
    const passes = new Passes(models, assignment.backtest);
    const revisions = columnRevisions && new RevisionReader(columnRevisions, this.ask);
    this.task = { ...assignment, models, shards, passes, revisions, direct: new DirectExchange(shards) };
    if (!isSame) this.createWorkspaces(specs);
    if (!isSame) this.annotator = new Annotator(assignment.spec, assignment.segmentColumns ?? [], this.decoders);
    for (const workspace of this.workspaces) workspace.useLanes(lanes);
  }

  private createWorkspaces(specs: ModelSpec[]): void {
    this.profiles = specs.map((spec) => new DataProfile(spec, this.decoders));
    this.workspaces = [0, 1].map(() => new BatchWorkspace(specs, this.decoders));
  }

  /**
   * Resolves when every shard has answered, or the batch is in a pending push. A failure is returned in the results.
   */
  async process(batch: DispatchedBatch): Promise<BatchResult[]> {
    const [workspace] = this.workspaces.reverse();
    const sent = this.parseAndLearn(batch, workspace, workspace.free, this.lastPushSent);
    workspace.free = sent.catch(() => {});
    this.lastPushSent = workspace.free;
    return Promise.all(await sent);
  }

  /** Sends the pending push, once all earlier batches have been added to it. */
  flush(): Promise<BatchResult[]> {
    const results = this.lastPushSent.then(() => this.task?.pending?.flush() ?? []);
    this.lastPushSent = results.catch(() => {});
    return results;
  }

  private async parseAndLearn(
    batch: DispatchedBatch,
    workspace: BatchWorkspace,
    workspaceFree: Promise<unknown>,
    previousPushSent: Promise<unknown>,
  ): Promise<Promise<BatchResult>[]> {
    const task = this.task as Task;
    const results: Promise<BatchResult>[] = [];
    const scoresAll = Boolean(task.wantsPredictions || task.publishes || batch.early) && batch.epoch === 0;
    try {
      await workspaceFree;
      await this.decoders.prepare?.(batch);
      for (let first = 0; first === 0 || first < batch.count; ) {
        const stopwatch = new Stopwatch();
        const read = (count: number, decisions?: InferredColumn[]): SampledRows => {
          stopwatch.lap();
          if (decisions) workspace.useDecisions(decisions);
          const records = count < batch.count ? { ...batch, count } : batch;
          const rows = workspace.read(records, first, this.shards.length, task.sampling, scoresAll);
          stopwatch.lap('reading');
          return rows;
        };
        const parsed = task.revisions ? await task.revisions.read(batch, first, read) : read(batch.count);
        // Dead letters are written only once: before a record's first push, in the first epoch.
        if (parsed.rejected.length > 0 && !batch.isReplay && batch.epoch === 0)
          await this.reject(parsed.rejected.map((one) => badRecordOf(batch, one)));
        await previousPushSent;
        stopwatch.lap();
        results.push((await this.learn(task, batch, first, parsed, workspace, stopwatch)).answered);
        first = Math.max(1, parsed.next);
      }
    } catch (error) {
      await previousPushSent;
      results.push(Promise.resolve({ ...emptyResult('lost', batch.epoch), error: toPortable(error) }));
    }
    return results;
  }

  /** Resolves once the gradients are sent or accumulated, which frees the workspace. */
  private async learn(
    task: Task,
    batch: DispatchedBatch,
    first: number,
    read: SampledRows,
    workspace: BatchWorkspace,
    stopwatch: Stopwatch,
  ): Promise<{ answered: Promise<BatchResult> }> {
    const { optimizer, models, wantsPredictions, publishes } = task;
    const { rows, catalog } = workspace.encoder;
    const { spent } = stopwatch;
    const exchange = exchangeFor(batch, task);
    if (batch.early) this.earlyLearner ??= new EarlyLearner(earlyScoresOn(this.shards));
    const early = batch.early && (await this.earlyLearner?.begin(task, workspace, batch));
    const fetched = await exchange.fetch((early ?? workspace).keys, batch, stopwatch);
    const { concurrency, champion } = fetched;
    const passed = (early ?? task.passes).run(workspace, fetched, batch);
    const modelBatch = workspace.batches[champion];
    stopwatch.lap('gradients');
    if (workspace.decisions) for (const profile of this.profiles) profile.useDecisions(workspace.decisions);
    const names = workspace.batches.map(({ rows: own }, model) =>
      optimizer ? this.profiles[model].names(batch.profile, batch, own, fetched.unnamed[model]) : undefined,
    );
    const reported = await early?.report(passed, read, champion);
    const parsed = reported?.parsed ?? read;
    const { scores: allScores, pulledScores } = reported ?? passed;
    const scores = allScores[champion];
    const isFirstPass = !batch.isReplay && batch.epoch === 0;
    const annotations = isFirstPass ? this.annotator?.annotate(batch, rows, workspace.decisions) : undefined;
    const result: BatchResult = {
      status: 'new',
      epoch: batch.epoch,
      scores,
      pulledScores,
      earlyRows: reported?.earlyRows,
      early: reported?.early,
      scoredAt: reported?.scoredAt,
      lagShare: batch.epoch === 0 ? task.passes.lagShare : 0,
      spent,
      pullSeconds: spent.pull,
      concurrency,
      ...countLabels(rows),
      filtered: parsed.filtered.length + parsed.leftOut,
      allScores: optimizer || models.length === 1 ? undefined : allScores,
      classes: task.revisions && task.spec.classes && rows.labels.slice(0, rows.count),
      custom: optimizer ? undefined : modelBatch.validate?.(),
      rejected: parsed.rejected.map(({ reason }) => reason),
      annotations,
      newColumns: catalog.takeNewColumns(),
      findings: this.profiles[0].findings(batch.profile, batch, rows),
      predictions:
        wantsPredictions && batch.epoch === 0
          ? predictionLines(modelBatch, workspace.gapsOf(champion), first, parsed.next)
          : undefined,
    };
    result.unlabelled -= parsed.onlyScored.length;
    if (!optimizer) return { answered: Promise.resolve(result) };
    task.shards.noteColumns(workspace.encoder.laterColumns);
    const reports = workspace.batches.map(({ rows: own, blend }, model) => ({
      blend: blend && bytesOf(blend.slice()),
      examples: (own === rows ? result.examples : countLabels(own).examples) - (reported?.unseen[model] ?? 0),
      scores: isFirstPass ? allScores[model] : new Float32Array(0),
      names: names[model],
    }));
    workspace.relabel(parsed.onlyScored);
    // Predictions are published before the push, because rows that a shard has applied are never scored as new again.
    if (publishes && isFirstPass) await this.publish?.(predictionMessages(batch, modelBatch));
    const learned = { result, reports, ranges: rangesOf(batch, first, parsed.next), records: parsed.next - first };
    const shared = annotations && task.sharesAnnotations ? encodeAnnotations(rows.count, annotations) : undefined;
    const freshScores = isFirstPass ? reported?.freshScores : undefined;
    return { answered: exchange.send(passed.updates, batch, { ...learned, annotations: shared, freshScores }) };
  }
}
