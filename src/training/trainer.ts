import { failure, usageError } from '../base/errors.js';
import type { Problem } from '../base/health.js';
import type { Cluster } from '../parameter-server/client/cluster.js';
import { openLink } from '../parameter-server/rpc/endpoint.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import { type LoadedDecoders, loadDecoders } from '../records/decoders.js';
import type { ModelSpec } from '../records/spec.js';
import type { FileSet } from '../records/stream/file-set.js';
import type { Source } from '../records/stream/source.js';
import type { CommandReply } from '../serving/commands.js';
import { Assignments } from './assignments.js';
import { BaseRun } from './base-run.js';
import { publishedFilesOf } from './extension.js';
import { LiveModel } from './live-model.js';
import { DataWatch } from './monitoring/data-watch.js';
import { showProgress } from './monitoring/progress.js';
import type { HeldOutView } from './monitoring/view.js';
import { SpecNegotiator } from './negotiation/spec-negotiator.js';
import { noteNewColumns } from './new-columns.js';
import { OrderedOutput } from './pipeline/ordered-output.js';
import { trainingPipeline } from './pipeline/pipeline.js';
import type { PipelineSetup } from './pipeline/setup.js';
import { surveyPlan, warnOfUnknownColumns } from './profile-plan.js';
import { isHopeless, type Rejections } from './rejections/rejections.js';
import type { Summary } from './run-contract.js';
import { openForScoring } from './scoring/scoring.js';
import type { Validation } from './scoring/validation.js';
import { openShards, type ShardGroup, shardTimeout } from './shard-group.js';
import { shardProblems } from './shard-problems.js';
import { summarize } from './summary.js';
import type { BatchResult } from './workers/batch-result.js';
import { ThreadPool, workerCount } from './workers/pool.js';

/** All that a trainer has open while it learns. */
interface Opened {
  shards: ShardGroup;
  workersOpen: Promise<void>;
  live: LiveModel;
  stop: AbortSignal;
  decoders: LoadedDecoders;
  source: Source;
  assignments: Assignments;
  rejections: Rejections;
  testFiles: FileSet | undefined;
  validation: Validation | undefined;
  predictions: OrderedOutput | undefined;
}

/** One trainer process: it opens the parts, runs the stream over them, and concludes. */
export class Trainer extends BaseRun {
  data: DataWatch | undefined;
  heldOut: HeldOutView | undefined;
  private readonly pool = this.scope.own(new ThreadPool(workerCount(this.config.training), this.options.log));
  private cluster: Cluster | undefined;
  private live: LiveModel | undefined;
  private spec: ModelSpec | undefined;

  override shardStatuses(): Status[] {
    return this.cluster?.statuses ?? [];
  }

  override workerActivity(): { active: number; idle: number }[] {
    return this.pool.activity();
  }

  protected ownProblems(): Problem[] {
    return this.cluster ? shardProblems(this.cluster) : [];
  }

  protected async learn(): Promise<Summary> {
    const { log, wantsBar } = this.options;
    const opened = await this.open();
    const results = trainingPipeline(await this.pipelineSetup(opened));
    const endProgress = await showProgress(this, log, wantsBar && opened.source.isFinite);
    await results.forEach((result) => void this.observe(result, opened)).finally(endProgress);
    this.throwIfFailed();
    return this.conclude(opened);
  }

  protected release(): Promise<CommandReply> {
    // Commands arrive only through listeners, which open after the shards.
    return (this.live as LiveModel).release();
  }

  private async open(): Promise<Opened> {
    const { config, options, pool, scope } = this;
    const { log } = options;
    const opening = openShards(config, log, options.stop);
    const reading = loadDecoders(config.input, log).then(async (decoders) => ({
      decoders,
      source: await this.openSource(decoders),
    }));
    scope.onClose(async () => (await reading).source.close());
    reading.catch(() => {});
    const shards = scope.own(await opening);
    const { cluster } = shards;
    const workersOpen = pool.open(shards.connect, config.input);
    workersOpen.catch(() => {});
    this.cluster = cluster;
    this.meter = shards.meter;
    const context = await this.startExtensions({ shards });
    pool.onPredicted = this.extensions.find((extension) => extension.takePredictions)?.takePredictions;
    const live = new LiveModel(context, shards);
    this.live = live;
    if (publishedFilesOf(config).path && !config.shards.addresses) await live.rebuild.checkRestored();
    const stop = await this.startServing(context, shards);
    const { decoders, source } = await reading;
    stop.addEventListener('abort', decoders.halt);
    this.source = source;

    const testFiles = options.test && (await openForScoring(options.test, config.input, decoders, log));
    const assignments = new Assignments({ config, pool, cluster, log, wantsPredictions: Boolean(options.predictions) });
    const validation = await assignments.openValidation(decoders);
    if (options.predictions && source.shares)
      throw usageError(
        '--predictions keeps the order of the input, and training.partition does not. Drop one of them.',
      );
    const predictions = scope.own(options.predictions ? await OrderedOutput.open(options.predictions) : undefined);
    const rejections = await this.openRejections();
    pool.onRejected = (records) =>
      rejections.take(records.map((bad) => ({ ...bad, at: source.trace?.(bad.at) ?? bad.at })));
    // Busy workers use all that was opened after them, so they must end first.
    scope.own(pool);
    return {
      shards,
      workersOpen,
      live,
      stop,
      decoders,
      source,
      assignments,
      rejections,
      testFiles,
      validation,
      predictions,
    };
  }

  private async pipelineSetup(opened: Opened): Promise<PipelineSetup> {
    const { config, options, pool, totals, credit } = this;
    const { shards, live, stop, decoders, source, assignments, rejections, validation, predictions } = opened;
    const { log } = options;
    const { cluster } = shards;

    const agreement = new SpecNegotiator(
      { config, source, decoders, log, onRejected: this.noteUnusable },
      cluster,
      live.rebuild,
    );
    const wantsMetrics = this.server !== undefined;
    const outlivesRun = options.out || publishedFilesOf(config).path || config.state.dir || config.shards.addresses;
    if (wantsMetrics && config.evaluation.heldOut) {
      const { HeldOutWatch } = await import('./scoring/held-out-watch.js');
      const assignment = () => (this.isRunning ? assignments.forScoring() : undefined);
      const parts = { settings: config.evaluation.heldOut, input: config.input, decoders, shards, log, assignment };
      this.heldOut = this.scope.own(await HeldOutWatch.start(parts));
    }
    return {
      config,
      source,
      cluster,
      pool,
      credit,
      log,
      stop,
      validation,
      rosterLink:
        config.training.consistency === 'async'
          ? undefined
          : this.scope.own(await openLink((await shards.connect())[0].endpoint)),
      shardTimeout: shardTimeout(config),
      prepare: async (signal) => {
        if (predictions && !predictions.isEmpty)
          throw failure('Learning was interrupted, so the predictions would be out of order. Run it again.');
        this.spec = await agreement.reach(signal);
        await opened.workersOpen;
        if (this.spec) await this.begin(this.spec, opened);
        return this.spec;
      },
      survey: surveyPlan({
        config,
        source,
        wantsMetrics,
        shardCount: cluster.shards.length,
        wantsNames: config.model.names > 0 && (wantsMetrics || Boolean(outlivesRun)),
        learned: () => Math.max(totals.examples, cluster.statuses[0]?.examples ?? 0),
      }),
      heartbeat: live,
      screen: this.screenFor(source, decoders),
      watch: (batch) => this.extensions.flatMap((extension) => extension.watchBatch?.(batch) ?? []),
      reject: async (record) => {
        await rejections.take([record]);
        totals.rejected[record.reason]++;
      },
      deliver:
        predictions &&
        ((outcomes, sequence) =>
          predictions.write(outcomes.map((outcome) => outcome.predictions ?? '').join(''), sequence)),
      onInterruption: (reason) => {
        if (this.isRunning && reason !== undefined) totals.interruptions++;
        this.setInterruption(reason);
      },
    };
  }

  /** Runs once the spec is agreed, and again after each interruption. */
  private async begin(spec: ModelSpec, { assignments, live, decoders }: Opened): Promise<void> {
    const { config } = this;
    this.totals.startWindow(spec.loss, config.evaluation.windowExamples);
    await assignments.learn();
    live.begin(spec.loss, decoders);
    if (!this.server || this.data) return;
    warnOfUnknownColumns(config, spec, this.options.log);
    this.data = new DataWatch(spec, config.evaluation);
  }

  private observe(outcome: BatchResult, { source, rejections }: Opened): void {
    const { totals, options } = this;
    totals.add(outcome);
    this.results$.next(outcome);
    if (outcome.findings && outcome.status === 'new') this.data?.add(outcome.findings);
    noteNewColumns(outcome.newColumns, totals.newColumns, options.log);
    if (outcome.status === 'new' && outcome.examples > 0) options.observer?.learned();
    if (source.isFinite && isHopeless(totals)) this.judge(rejections);
  }

  private judge(rejections: Rejections): void {
    rejections.judge(this.totals.rejectedInAll, this.totals.records, this.config.input.maxRejectedShare);
  }

  /** Checks what was learned, writes the model, and scores the test files. */
  private async conclude(opened: Opened): Promise<Summary> {
    const { shards, live, stop, source, assignments, rejections, testFiles, validation } = opened;
    const { out } = this.options;
    const isCutShort = stop.aborted && source.isFinite && !source.isLive;
    if (source.isFinite && !stop.aborted) this.judge(rejections);
    const summary = summarize(this, this.config.training);
    Object.assign(summary, { stopped: isCutShort || undefined, validation: validation?.summary() });
    for (const extension of this.extensions) Object.assign(summary, extension.summary?.());
    if (!this.spec || isCutShort) return summary;
    if (source.isFinite && summary.modelExamples === 0 && !stop.aborted) {
      const hint =
        this.totals.unlabelled > 0
          ? 'In VW text a space must follow the label, as in "1 |f a"'
          : 'Check the data and input.module';
      throw failure(`The data holds no labelled example. ${rejections.first ?? hint}.`);
    }
    if (source.isFinite && !stop.aborted) await live.reachEnd();
    Object.assign(
      summary,
      await this.concludeExtensions({ hasSourceEnded: source.isFinite, wasStopped: stop.aborted }),
    );
    if (out) Object.assign(summary, await live.writeServedModel(out));
    else if (source.isFinite) Object.assign(summary, await shards.cluster.countKeys());
    if (!testFiles) return summary;
    const { champion, models } = await assignments.score(testFiles);
    summary.test = champion;
    for (const [at, model] of summary.models?.entries() ?? []) model.test = models[at];
    return summary;
  }
}
