import { failure } from '../base/errors.js';
import type { Problem } from '../base/health.js';
import type { Cluster } from '../parameter-server/client/cluster.js';
import type { Status } from '../parameter-server/rpc/generated/shard.js';
import { loadDecoders } from '../records/decoders.js';
import type { ModelSpec } from '../records/spec.js';
import type { CommandReply } from '../serving/commands.js';
import { BaseRun } from './base-run.js';
import { isAllRejected } from './input/rejections/rejections.js';
import { publishedFilesOf } from './interfaces/extension.js';
import { ColumnCoordinator } from './late-columns/coordinator.js';
import { type WithheldColumns, warnOfWaiting } from './late-columns/report.js';
import { DataWatch } from './monitoring/data-watch.js';
import { noteNewColumns } from './monitoring/new-columns.js';
import { showProgress } from './monitoring/progress.js';
import type { HeldOutView } from './monitoring/view.js';
import { SpecNegotiator } from './negotiation/negotiator.js';
import { Assignments, backtestOf } from './online/assignments.js';
import { conclude, throwIfTooManyRejected } from './online/conclude.js';
import { LiveModel } from './online/live-model.js';
import { pipelineSetupOf } from './online/pipeline-setup.js';
import { openOptionalFiles, startHeldOutWatch, type TrainerResources } from './online/resources.js';
import { trainingPipeline } from './pipeline/pipeline.js';
import type { Summary } from './run-contract.js';
import { warnOfUnknownColumns } from './scoring/unknown-columns.js';
import { shardProblems } from './shards/problems.js';
import { openShards, type ShardGroup } from './shards/shard-group.js';
import type { BatchResult } from './workers/batch-result.js';
import { ThreadPool, workerCount } from './workers/pool.js';

/** Trains an online model: it opens the shards, workers and source, runs pipeline/pipeline.ts over them, and concludes. */
export class Trainer extends BaseRun {
  data: DataWatch | undefined;
  heldOut: HeldOutView | undefined;
  private readonly pool = this.scope.own(new ThreadPool(workerCount(this.config.training), this.options.log));
  private cluster: Cluster | undefined;
  private columns: ColumnCoordinator | undefined;
  private live: LiveModel | undefined;
  private spec: ModelSpec | undefined;

  protected async learn(): Promise<Summary> {
    const { config, options } = this;
    const { log } = options;
    const resources = await this.open();
    const { source, decoders, shards, live, columns } = resources;
    const inference = { config, source, decoders, log, onRejected: this.inputHealth.noteUnusable };
    const negotiator = new SpecNegotiator(inference, shards.cluster, live.rebuild, live.settling);
    const setup = await pipelineSetupOf(resources, {
      columns,
      prepare: (signal) => this.prepareAttempt(negotiator, resources, signal),
      screen: this.inputHealth.screenFor(source, decoders),
      watch: (batch) => this.extensions.flatMap((extension) => extension.watchBatch?.(batch) ?? []),
      onInterruption: (reason) => {
        if (this.isRunning && reason !== undefined) this.totals.interruptions++;
        this.setInterruption(reason);
      },
    });

    const endProgress = await showProgress(this, log, options.wantsBar && source.isFinite);
    const observe = (result: BatchResult): void => this.observe(result, resources);
    await trainingPipeline(setup).forEach(observe).finally(endProgress);
    this.throwIfFailed();
    if (source.isFinite) warnOfWaiting(columns.withheld(), log);

    return conclude(resources, this.extensions, this.spec !== undefined);
  }

  private async open(): Promise<TrainerResources> {
    const { config, options, pool, scope, credit } = this;
    const { log } = options;

    // The shards, the source and the workers open side by side. A failure is thrown where its promise is awaited.
    const shardsOpening = openShards(config, log, options.stop);
    const decodersLoading = loadDecoders(config.input, log);
    const sourceOpening = decodersLoading.then((decoders) => this.openSource(decoders));
    sourceOpening.catch(() => {});
    scope.onClose(async () => (await sourceOpening).close());
    const shards = scope.own(await shardsOpening);
    const workersReady = pool.open(shards.connect, config.input);
    workersReady.catch(() => {});

    // Serving starts first, so that a restored model answers even while the broker is unreachable.
    const { live, stop } = await this.serve(shards);

    const source = await sourceOpening;
    const decoders = await decodersLoading;
    this.source = source;
    stop.addEventListener('abort', decoders.stop);
    const columns = new ColumnCoordinator({ cluster: shards.cluster, source, decoders, log });
    this.columns = columns;
    pool.onColumnQuestion = (question) => columns.answer(question);
    const assignments = new Assignments({
      config,
      columns,
      pool,
      log,
      cluster: shards.cluster,
      wantsPredictions: Boolean(options.predictions),
      backtest: backtestOf(config, source, { isServing: this.server !== undefined, isGuarded: Boolean(shards.hold) }),
    });
    const shared = { config, options, scope, source, decoders, assignments };
    const files = await openOptionalFiles(shared);
    const rejections = await this.openRejections();
    pool.onRejected = async (records) => {
      for (const bad of records) bad.at = (await source.trace?.(bad.at)) ?? bad.at;
      await rejections.take(records);
    };
    // Busy workers use all that was opened after them, so they must end first.
    scope.own(pool);

    const hasListeners = this.server !== undefined;
    const resources = {
      ...shared,
      ...files,
      view: this,
      columns,
      credit,
      shards,
      pool,
      workersReady,
      live,
      stop,
      rejections,
      hasListeners,
    };
    this.heldOut = await startHeldOutWatch(resources, () => this.isRunning);
    return resources;
  }

  /** Starts the extensions and the listeners. */
  private async serve(shards: ShardGroup): Promise<Pick<TrainerResources, 'live' | 'stop'>> {
    const { config } = this;
    this.cluster = shards.cluster;
    this.meter = shards.meter;
    const context = await this.startExtensions({ shards });
    this.pool.onPredicted = this.extensions.find((extension) => extension.takePredictions)?.takePredictions;
    const live = new LiveModel(context, shards);
    this.live = live;
    if (publishedFilesOf(config).path && !config.shards.addresses) await live.rebuild.checkRestored();
    return { live, stop: await this.startServing(context, shards) };
  }

  /** Agrees on the spec with the shards, and sends it to the workers. This runs again after each interruption. */
  private async prepareAttempt(
    negotiator: SpecNegotiator,
    { predictions, workersReady, assignments, columns, live, decoders, hasListeners }: TrainerResources,
    signal: AbortSignal,
  ): Promise<ModelSpec | undefined> {
    const { config } = this;
    if (predictions && !predictions.isEmpty)
      throw failure('Learning was interrupted, so the predictions would be out of order. Run it again.');
    const spec = await negotiator.negotiate(signal);
    this.spec = spec;
    await workersReady;
    if (!spec) return undefined;
    for (const extension of this.extensions) await extension.beforeLearning?.(spec, decoders, signal);
    if (!this.totals.loss) warnOfUnknownColumns(config, spec, this.options.log);
    this.totals.startWindow(spec.loss, config.evaluation, hasListeners);
    await columns.begin(signal);
    await assignments.learn();
    live.begin(spec.loss, decoders);
    if (hasListeners && !this.data) this.data = new DataWatch();
    return spec;
  }

  private observe(result: BatchResult, resources: TrainerResources): void {
    const { totals, options } = this;
    const isNew = result.status === 'new';
    totals.add(result);
    this.results$.next(result);
    if (isNew && result.findings) this.data?.add(result.findings);
    noteNewColumns(result.newColumns, totals.newColumns, options.log);
    if (isNew && result.examples > 0) options.observer?.learned();
    if (resources.source.isFinite && isAllRejected(totals)) throwIfTooManyRejected(resources);
  }

  protected release(): Promise<CommandReply> {
    // Commands arrive only through listeners, which open after `live` is set.
    return (this.live as LiveModel).release();
  }

  protected ownProblems(): Problem[] {
    return this.cluster ? shardProblems(this.cluster) : [];
  }

  withheldColumns(): WithheldColumns | undefined {
    return this.columns?.withheld();
  }

  override shardStatuses(): Status[] {
    return this.cluster?.statuses ?? [];
  }

  override workerActivity(): { active: number; idle: number }[] {
    return this.pool.activity();
  }
}
