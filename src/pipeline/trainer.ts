import { modelNames } from '../config/challengers.js';
import type { PipelineConfig } from '../config/schema.js';
import { failure, usageError } from '../errors.js';
import type { ModelSpec } from '../features/spec.js';
import { openLink } from '../rpc/endpoint.js';
import type { Status } from '../rpc/generated/shard.js';
import { type Meter, readMeter } from '../rpc/traffic-meter.js';
import type { Commands } from '../serving/commands.js';
import type { Publisher } from '../serving/publisher.js';
import type { Cluster } from '../shards/cluster.js';
import { type LoadedDecoders, loadDecoders } from '../sources/decoders.js';
import { openDeadLetters, openSource } from '../sources/open.js';
import type { Source } from '../sources/source.js';
import { countKeys, writeModel } from '../storage/model-file.js';
import { DataWatch } from '../telemetry/data-watch.js';
import { showProgress } from '../telemetry/progress.js';
import { Totals } from '../telemetry/totals.js';
import type { HeldOutView, PipelineView } from '../telemetry/view.js';
import type { Spent } from '../workers/outcome.js';
import { ThreadPool, workerCount } from '../workers/pool.js';
import { Agreement } from './agreement.js';
import { Assignments } from './assignments.js';
import { Contest } from './contest.js';
import { Credit } from './credit.js';
import type { Guard } from './guard.js';
import { noteNewColumns } from './new-columns.js';
import { OrderedOutput } from './ordered-output.js';
import { isHopeless, Rejections } from './rejections.js';
import type { GuardEvent, Summary, TrainerOptions } from './run-contract.js';
import { openForScoring } from './scoring.js';
import type { Services } from './services.js';
import { openShards, type ShardGroup, shardTimeout } from './shard-group.js';
import { surveyPlan, warnOfUnknownColumns } from './survey-plan.js';

/** One trainer process: it puts the parts together, runs the stream, and takes them apart. */
export class Trainer implements PipelineView {
  readonly name: string;
  readonly totals = new Totals();
  readonly credit: Credit;
  source: Source | undefined;
  data: DataWatch | undefined;
  heldOut: HeldOutView | undefined;
  rejections: Rejections | undefined;
  meter: Meter | undefined;
  guard: Guard | undefined;
  isReady = false;
  private readonly pool: ThreadPool;
  private cluster: Cluster | undefined;
  private publisher: Publisher | undefined;
  private services: Services | undefined;
  private spec: ModelSpec | undefined;
  private readonly namedPublishers: Publisher[] = [];
  private readonly closers: (() => unknown)[] = [];

  constructor(
    private readonly config: PipelineConfig,
    private readonly options: TrainerOptions,
  ) {
    this.name = config.name;
    this.credit = new Credit(config.training.maxBytesInFlight);
    this.pool = this.own(new ThreadPool(workerCount(config.training), options.log));
  }

  shardStatuses(): Status[] {
    return this.cluster?.statuses ?? [];
  }

  workerActivity(): { active: number; idle: number }[] {
    return this.pool.activity();
  }

  async run(): Promise<Summary> {
    try {
      return await this.learn();
    } finally {
      this.isReady = false;
      // Requests that are under way still need the shards.
      await Promise.all([this.services?.close(), this.options.observer?.ending()]);
      // By now all is durable or the run has failed, so a part that will not close has nothing to add.
      await Promise.allSettled(this.closers.map(async (close) => close()));
    }
  }

  private own<Part extends { close(): unknown } | undefined>(part: Part): Part {
    this.closers.push(() => part?.close());
    return part;
  }

  private async learn(): Promise<Summary> {
    const { config, options, pool, totals } = this;
    const { log, observer } = options;
    // Loading RxJS and looking at the data take as long as the threads take to start, so they overlap.
    const opening = openShards(config, log);
    const reading = this.openSource();
    this.closers.push(async () => (await reading).source.close());
    reading.catch(() => {});
    const [shards, { learningStream }] = await Promise.all([
      opening.then((group) => this.own(group)),
      import('./stream.js'),
    ]);
    const { cluster } = shards;
    this.cluster = cluster;
    this.meter = shards.meter;
    const guard = await this.startGuard(shards);
    const publisher = await this.startPublishing(shards);
    this.publisher = publisher;
    const contest = this.own(new Contest(cluster, config.promotion, log, () => this.takeUpChampion(publisher)));
    const services = await this.startServices(
      shards,
      publisher,
      contest.commands(() => Boolean(guard?.standIn())),
    );
    await observer?.started(shards, services?.server.urls);
    const stop = services ? AbortSignal.any([options.stop, services.server.failed]) : options.stop;
    const { decoders, source } = await reading;
    stop.addEventListener('abort', decoders.cancel);

    this.source = source;
    const heldOut = options.test && (await openForScoring(options.test, config.input, decoders, log));
    const assignments = new Assignments({ config, pool, cluster, log, wantsPredictions: Boolean(options.predictions) });
    const validation = await assignments.openValidation(decoders);
    if (options.predictions && source.shares)
      throw usageError(
        '--predictions keeps the order of the input, and training.partition does not. Drop one of them.',
      );
    const predictions = this.own(options.predictions ? await OrderedOutput.open(options.predictions) : undefined);
    const rejections = new Rejections(log, this.own(await openDeadLetters(config, log)), observer?.rejected);
    this.rejections = rejections;
    pool.onRejected = (records) =>
      rejections.take(records.map((bad) => ({ ...bad, at: source.trace?.(bad.at) ?? bad.at })));
    const workersOpen = pool.open(shards.connect, config.input);
    workersOpen.catch(() => {});
    const agreement = new Agreement({ config, source, decoders, log }, cluster);
    const wantsMetrics = services !== undefined;
    const outlivesRun = options.out || config.publish.file || config.state.dir || config.shards.addresses;
    const surveyParts = {
      ...{ config, source, wantsMetrics, shardCount: cluster.shards.length },
      wantsNames: config.model.names > 0 && (wantsMetrics || Boolean(outlivesRun)),
      learned: () => Math.max(totals.examples, cluster.statuses[0]?.examples ?? 0),
    };
    if (wantsMetrics && config.evaluation.heldOut) {
      const { HeldOutWatch } = await import('./held-out-watch.js');
      const assignment = () => (this.isReady ? assignments.forScoring() : undefined);
      const parts = { settings: config.evaluation.heldOut, input: config.input, decoders, shards, log, assignment };
      this.heldOut = this.own(await HeldOutWatch.start(parts));
    }

    const stream = learningStream({
      ...{ config, source, cluster, pool, log, stop, validation },
      rosterLink:
        config.training.consistency === 'async'
          ? undefined
          : this.own(await openLink((await shards.connect())[0].endpoint)),
      credit: this.credit,
      shardTimeout: shardTimeout(config),
      prepare: async (signal) => {
        if (predictions && !predictions.isEmpty)
          throw failure('Learning was interrupted, so the predictions would be out of order. Run it again.');
        this.spec = await agreement.reach(signal);
        await workersOpen;
        if (!this.spec) return undefined;
        totals.startWindow(this.spec.loss, config.evaluation.windowExamples);
        await assignments.learn();
        guard?.begin(this.spec.loss, decoders);
        if (wantsMetrics && !this.data) {
          warnOfUnknownColumns(config, this.spec, log);
          this.data = new DataWatch(this.spec, config.evaluation);
        }
        return this.spec;
      },
      survey: surveyPlan(surveyParts),
      watch: guard && ((batch) => guard.watch(batch)),
      reject: async (record) => {
        await rejections.take([record]);
        totals.rejected[record.reason]++;
      },
      deliver:
        predictions &&
        ((outcomes, sequence) =>
          predictions.write(outcomes.map((outcome) => outcome.predictions ?? '').join(''), sequence)),
      onHealth: (isHealthy) => {
        if (this.isReady && !isHealthy) totals.interruptions++;
        if (this.isReady !== isHealthy) observer?.health(isHealthy);
        this.isReady = isHealthy;
      },
    });
    const judge = (): void => rejections.judge(totals.rejectedInAll, totals.records, config.input.maxRejectedShare);
    // Files are judged once, at their end, so that the comparison covers all of them.
    if (!source.isFinite || source.isLive) contest.watch(() => this.isReady && !guard?.isAlarmed);
    const endProgress = await showProgress(this, log, options.wantsBar && source.isFinite);
    await stream
      .forEach((outcome) => {
        totals.add(outcome);
        guard?.observe(outcome);
        if (guard?.isAlarmed) contest.distrust();
        if (outcome.findings && outcome.fate === 'new') this.data?.add(outcome.findings);
        noteNewColumns(outcome.newColumns, totals.newColumns, log);
        services?.observe(outcome);
        if (outcome.fate === 'new' && outcome.examples > 0) observer?.learned();
        if (source.isFinite && isHopeless(totals)) judge();
      })
      .finally(endProgress);
    services?.server.failed.throwIfAborted();

    const isCutShort = stop.aborted && source.isFinite && !source.isLive;
    if (source.isFinite && !stop.aborted) judge();
    const summary: Summary = { ...this.summarize(isCutShort), validation: validation?.summary() };
    if (!this.spec || isCutShort) return summary;
    if (source.isFinite && summary.modelExamples === 0 && !stop.aborted) {
      const hint =
        totals.unlabelled > 0
          ? 'In VW text a space must follow the label, as in "1 |f a"'
          : 'Check the data and input.module';
      throw failure(`The data holds no labelled example. ${rejections.first ?? hint}.`);
    }
    if (options.out && guard?.standIn())
      log.warn(`${options.out} gets the live model, which the guard is holding back`);
    await contest.close();
    Object.assign(summary, await contest.conclude(source.isFinite && !guard?.isAlarmed));
    for (const one of [publisher, ...this.namedPublishers]) await one?.finish(stop.aborted);
    if (options.out) Object.assign(summary, await writeModel(options.out, cluster.model()));
    else if (source.isFinite) Object.assign(summary, await countKeys(cluster.model()));
    if (!heldOut) return summary;
    const { champion, models } = await assignments.score(heldOut);
    summary.test = champion;
    for (const [at, model] of summary.models?.entries() ?? []) model.test = models[at];
    return summary;
  }

  private async openSource(): Promise<{ decoders: LoadedDecoders; source: Source }> {
    const { config, options } = this;
    const decoders = await loadDecoders(config.input, options.log);
    return {
      decoders,
      source: options.source?.(decoders.format) ?? (await openSource(config, decoders.format, options.log)),
    };
  }

  private async startGuard(shards: ShardGroup): Promise<Guard | undefined> {
    const { config, options } = this;
    if (!config.guard) return undefined;
    const onEvent = (event: GuardEvent): void => {
      if (event.type !== 'drift') for (const one of [this.publisher, ...this.namedPublishers]) void one?.publishNow();
      options.observer?.guarded(event);
    };
    const { Guard } = await import('./guard.js');
    this.guard = this.own(await Guard.open({ config, settings: config.guard, shards, log: options.log, onEvent }));
    shards.guard = this.guard;
    return this.guard;
  }

  private async startPublishing(shards: ShardGroup): Promise<Publisher | undefined> {
    const { config, options, pool } = this;
    const { file, every, predictions, everyModel } = config.publish;
    if (!file && !predictions) return undefined;
    const { publishModel, publishNamed, publishPredictions } = await import('./publishing.js');
    this.own(await publishPredictions(config, pool, options.log));
    if (!file) return undefined;
    for (const name of everyModel ? modelNames(config) : [])
      this.namedPublishers.push(this.own(await publishNamed(file, name, every, shards, options.log)));
    return this.own(await publishModel(file, every, shards, options.log));
  }

  private async takeUpChampion(publisher: Publisher | undefined): Promise<void> {
    void publisher?.publishNow();
    await this.services?.server.serving.service.models.refresh?.(true);
  }

  private async startServices(
    shards: ShardGroup,
    publisher: Publisher | undefined,
    commands: Commands,
  ): Promise<Services | undefined> {
    const { config, options } = this;
    const { http, admin, grpc, serving } = config;
    if (!(options.isService || http.listen || admin.listen || grpc.listen || serving.kafka)) return undefined;
    this.services = await (await import('./services.js')).startServices(
      config,
      shards,
      this,
      publisher,
      options.log,
      commands,
    );
    return this.services;
  }

  private summarize(isCutShort: boolean): Summary {
    const statuses = this.shardStatuses();
    const join = this.source?.joinFigures?.();
    return {
      ...this.totals.summary(),
      modelExamples: statuses.length > 0 ? Math.min(...statuses.map(({ examples }) => examples)) : undefined,
      keys: statuses.reduce((sum, { keys }) => sum + keys, 0),
      // Overlapping workers score rows that others have learned.
      ...(this.config.training.partition === 'overlap' && { progressive: undefined }),
      latePushes: this.totals.latePushes || undefined,
      time: Object.fromEntries(
        Object.entries(this.totals.spent).map(([phase, seconds]) => [phase, Number(seconds.toFixed(3))]),
      ) as Spent,
      wire: readMeter(this.meter),
      join: join && { examples: join.examples, outcomes: join.outcomes },
      stopped: isCutShort || undefined,
    };
  }
}
