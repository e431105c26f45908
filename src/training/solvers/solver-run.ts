import { join } from 'node:path';
import { quote, usageError } from '../../base/errors.js';
import { checkpointFailing, type Problem } from '../../base/health.js';
import { forwardingLog } from '../../base/log.js';
import type { Model } from '../../learning/model.js';
import { readModel, writeModel } from '../../learning/model-file.js';
import { readMeter } from '../../parameter-server/rpc/traffic-meter.js';
import { availableMemory } from '../../parameter-server/table/memory-budget.js';
import { type LoadedDecoders, loadDecoders } from '../../records/decoders.js';
import type { Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { CommandReply } from '../../serving/commands.js';
import { BaseRun, wantsListeners } from '../base-run.js';
import { sourceTraits } from '../connector.js';
import { publishedFilesOf } from '../extension.js';
import { showProgress } from '../monitoring/progress.js';
import { formatSolver, type RefitView, type SolverFigures } from '../monitoring/solver-figures.js';
import { Totals } from '../monitoring/totals.js';
import { columnLines, infer } from '../negotiation/spec-negotiator.js';
import { Rejections } from '../rejections/rejections.js';
import type { Summary, TrainerOptions } from '../run-contract.js';
import { batchesToScore, openForScoring } from '../scoring/scoring.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { openShards, type ShardGroup, shardTimeout } from '../shard-group.js';
import { lockState } from '../state-lock.js';
import { workerCount } from '../workers/pool.js';
import { CatchUp } from './catch-up.js';
import { identityOf } from './data-identity.js';
import type { DataSet } from './data-set.js';
import { Evaluator, testModel } from './evaluator.js';
import { FittedModel } from './fitted-model.js';
import { fitNotingColumns } from './later-columns.js';
import { Refit } from './refit.js';
import { digestOf, SavedProgress } from './saved-progress.js';
import type { Fit, Solver } from './solver.js';
import { SolverInput } from './solver-input.js';
import { WindowFolder } from './window-folder.js';

/** Without `memory.max`, a fit may take this share of the machine's or the container's memory. */
const SHARE_OF_MEMORY = 0.8;
/** Reports past this many are logged once a second at most. */
const MAX_LINES = 1000;

export const resourcesOf = ({ training, memory }: PipelineConfig): { workers: number; memoryLimit: number } => ({
  workers: workerCount(training),
  memoryLimit: memory.max ?? SHARE_OF_MEMORY * availableMemory(),
});

/** One process of a solver. It fits a finite source once, and the window of an endless one again and again. */
export class SolverRun extends BaseRun {
  solver: SolverFigures = {};
  refit: RefitView | undefined;
  private readonly catchUp = new CatchUp(this.options.log);
  private saveProblem: string | undefined;
  private decoders!: LoadedDecoders;
  private fitted: FittedModel | undefined;
  private validation: DataSet | undefined;
  private seed: Model | undefined;
  private shards: Promise<ShardGroup> | undefined;

  constructor(
    config: PipelineConfig,
    options: TrainerOptions,
    private readonly algorithm: Solver,
  ) {
    super(config, options);
  }

  get isSolving(): boolean {
    return this.source?.isFinite === true;
  }

  protected ownProblems(): Problem[] {
    const saving = this.saveProblem ? [checkpointFailing('The solver', this.saveProblem)] : [];
    return [...saving, ...(this.fitted?.problems() ?? [])];
  }

  private readonly noteSave = (problem: string | undefined): void => {
    this.saveProblem = problem;
    if (problem) this.options.log.error(`The checkpoint failed, and is tried again at the next interval. ${problem}`);
  };

  protected async learn(): Promise<Summary> {
    const { config, options, totals, credit } = this;
    const { log, out } = options;
    if (options.predictions)
      throw usageError(`--predictions is for online models. Write the model with --out, and use "freshet predict".`);
    if (config.state.dir) this.scope.own(await lockState(config.state.dir, config, log, options.stop));
    const stop = await this.openOutputs();
    const decoders = await loadDecoders(config.input, log);
    this.decoders = decoders;
    stop.addEventListener('abort', decoders.halt);
    const source = this.scope.own(await this.openSource(decoders));
    this.source = source;
    const heldOut = options.test && (await openForScoring(options.test, config.input, decoders, log));
    const rejections = await this.openRejections();
    this.seed = config.model.from ? await readModel(config.model.from) : undefined;
    await this.fitted?.begin(source, stop, this.algorithm);
    this.setInterruption(undefined);

    const intake = new SolverInput({
      config,
      source,
      credit,
      rejections,
      totals,
      stop,
      screen: this.screenFor(source, decoders),
    });
    this.validation = await this.openValidation(intake);
    const endProgress = await showProgress(this, log, false);
    // A program's own source may never end.
    const isFollowed = this.algorithm.stream && (!source.isFinite || options.source);
    const fit = await (isFollowed
      ? this.followStream(intake)
      : source.isFinite
        ? this.fitOnce(intake)
        : this.refitWindow(intake)
    ).finally(endProgress);
    this.throwIfFailed();
    const summary: Summary = {
      ...totals.summary(),
      ...fit?.figures,
      modelExamples: fit?.model.examples,
      wire: readMeter(this.meter),
    };
    if (!fit) return { ...summary, stopped: source.isFinite || undefined };
    await this.concludeExtensions({ hasSourceEnded: source.isFinite, wasStopped: stop.aborted });
    if (out) await writeModel(out, fit.model);
    const { maxRejectedShare } = config.input;
    if (heldOut) summary.test = await testModel(fit.model, heldOut, { decoders, log, maxRejectedShare });
    return summary;
  }

  /** Prepares to keep, serve and publish each fit, and returns the signal to stop by. */
  private async openOutputs(): Promise<AbortSignal> {
    const { config, options } = this;
    const hasCallers = wantsListeners(config, options) || options.observer !== undefined;
    if (hasCallers || publishedFilesOf(config).path || config.state.dir) {
      this.fitted = this.scope.own(await FittedModel.open(config, this.catchUp, options.log));
      this.fitted.hasCallers = hasCallers;
    }
    const context = await this.startExtensions({ latestFit: () => this.fitted?.edition() });
    return this.fitted ? this.startServing(context, this.fitted.served) : options.stop;
  }

  protected async release(): Promise<CommandReply> {
    const released = this.catchUp.end();
    return { message: released ? 'The next fit is served and published.' : 'Serving was not held.', released };
  }

  /** Serves a finished fit, and has it published at once. */
  private async adopt(model: Model): Promise<void> {
    await this.fitted?.adopt(model);
    this.events$.next({ type: 'servedModelChanged' });
  }

  /** Its records are counted apart, and its bad ones are no dead letters. */
  private async openValidation({ parts }: SolverInput): Promise<DataSet | undefined> {
    const { config, options } = this;
    const files = config.training.validation?.files;
    if (!files) return undefined;
    const source = this.scope.own(await openForScoring(files, config.input, this.decoders, options.log));
    const intake = new SolverInput({
      ...parts,
      source,
      totals: new Totals(),
      rejections: new Rejections(options.log),
      screen: undefined,
    });
    return intake.dataSet(await identityOf(config, source, { hasEnd: true, paths: files }));
  }

  private async inferSpec({ parts: { source, stop } }: SolverInput): Promise<ModelSpec | undefined> {
    const { log } = this.options;
    const config = this.algorithm.inferenceConfig?.(this.config) ?? this.config;
    const inference = await infer(
      { config, source, log, decoders: this.decoders, onRejected: this.noteUnusable },
      stop,
    );
    for (const warning of inference?.warnings ?? []) log.warn(warning);
    if (inference) log.info(`Columns: ${columnLines(inference.spec).join('; ')}`);
    return inference?.spec;
  }

  private async fitOnce(intake: SolverInput): Promise<Fit | undefined> {
    const { source, stop } = intake.parts;
    const spec = await this.inferSpec(intake);
    if (!spec) return undefined;
    this.totals.startWindow(spec.loss, this.config.evaluation.windowExamples);
    const identity = this.options.source ? undefined : await identityOf(this.config, source, sourceTraits(this.config));
    const fit = await this.fit(spec, intake.dataSet(identity), stop);
    if (fit) await this.adopt(fit.model);
    return fit;
  }

  private async followStream(intake: SolverInput): Promise<Fit | undefined> {
    const { config, decoders, seed } = this;
    const { log, observer } = this.options;
    return this.algorithm.stream?.follow({
      config,
      decoders,
      seed,
      intake,
      log,
      stop: intake.parts.stop,
      ...resourcesOf(config),
      catchUp: this.catchUp,
      onSaved: this.noteSave,
      infer: () => this.inferSpec(intake),
      adopt: async (model) => this.fitted?.adopt(model),
      report: (figures) => Object.assign(this.solver, figures),
      onLearned: () => observer?.learned(),
      onInterruption: this.setInterruption,
    });
  }

  /** A pipe can be read only once, and is left for the finished model. */
  private async *testRecords(spec: ModelSpec, stop: AbortSignal): AsyncIterable<Records> {
    const { test } = this.options;
    const source =
      test &&
      (await openForScoring(
        test,
        this.config.input,
        this.decoders,
        forwardingLog(() => {}),
      ));
    if (source && !source.isLive) yield* batchesToScore(source, spec, 1, stop);
  }

  private async refitWindow(intake: SolverInput): Promise<Fit | undefined> {
    const { config, fitted } = this;
    const { log, observer } = this.options;
    const folder = config.state.dir ? new WindowFolder(join(config.state.dir, 'window')) : undefined;
    const stored = await folder?.load();
    if (stored && stored.header.name !== config.name)
      throw usageError(
        `The state is of the pipeline ${quote(stored.header.name)}, and this one is ${quote(config.name)}. Set name to the former, or use other state.`,
      );
    if (stored) await fitted?.restore();
    // The window holds records as they came, so other settings can read it anew.
    const settings = digestOf(config.input, config.model);
    const spec = stored?.header.settings === settings ? stored.header.spec : await this.inferSpec(intake);
    if (!spec) return undefined;
    this.totals.startWindow(spec.loss, config.evaluation.windowExamples);
    const evaluator = new Evaluator(spec, this.decoders);
    let newest: Fit | undefined = fitted?.model && { model: fitted.model, figures: {} };
    if (newest) await evaluator.use(newest.model);
    const refit = new Refit(
      {
        intake,
        evaluator,
        folder,
        log,
        catchUp: this.catchUp,
        onSaved: this.noteSave,
        fit: (data, stop) => this.fit(spec, data, stop, newest?.model),
        adopt: async (fit) => {
          await this.adopt(fit.model);
          newest = fit;
        },
        onLearned: () => observer?.learned(),
        onInterruption: this.setInterruption,
      },
      { partitions: [], read: [], ...stored?.header, name: config.name, spec, settings },
      stored?.chunks.splice(0) ?? [],
    );
    this.refit = refit;
    if (stored) log.info(`Restored a window of ${refit.windowExamples} examples from ${config.state.dir}`);
    await refit.run(intake.parts.stop);
    return newest;
  }

  private fit(spec: ModelSpec, data: DataSet, stop: AbortSignal, previous = this.seed): Promise<Fit | undefined> {
    const { config, options } = this;
    const { log } = options;
    const { dir, every } = config.state;
    let reports = 0;
    let loggedAt = 0;
    return fitNotingColumns(this.algorithm, {
      config,
      spec,
      data,
      previous,
      log,
      stop,
      validation: this.validation,
      timeout: shardTimeout(config),
      ...resourcesOf(config),
      test: () => this.testRecords(spec, stop),
      wantsNames: config.model.names > 0 && Boolean(options.out || this.fitted),
      saved: dir && data.identity ? new SavedProgress(dir, every, log) : undefined,
      connectShards: async () => {
        // A solver sends the same keys in every pass.
        const shards = {
          ...config.shards,
          filters: config.shards.filters ?? { keyCache: true, compress: false, fixedPoint: 0 },
        };
        this.shards ??= openShards({ ...config, shards, state: { ...config.state, dir: undefined } }, log).then(
          (group) => this.scope.own(group),
        );
        const group = await this.shards;
        this.meter = group.meter;
        return group.connect();
      },
      report: (figures) => {
        this.solver = figures;
        // A window's fits come often, and each has one line at its end.
        if (this.refit || (++reports > MAX_LINES && Date.now() - loggedAt < 1000)) return;
        loggedAt = Date.now();
        log.info(formatSolver(figures).replace(/^./, (first) => first.toUpperCase()));
      },
    });
  }
}
