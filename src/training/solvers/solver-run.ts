import { usageError } from '../../base/errors.js';
import { checkpointFailing, type Problem } from '../../base/health.js';
import { hasBreakdown } from '../../learning/evaluation/breakdown.js';
import { externalLabelsOf } from '../../learning/inference/external-labels.js';
import type { Model } from '../../learning/model.js';
import { readModel, writeModel } from '../../learning/model-file.js';
import { readMeter } from '../../parameter-server/rpc/traffic-meter.js';
import { availableMemory } from '../../parameter-server/table/memory-budget.js';
import { type LoadedDecoders, loadDecoders } from '../../records/decoders.js';
import type { ModelSpec } from '../../records/spec.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Source } from '../../records/stream/source.js';
import type { CommandReply } from '../../serving/commands.js';
import { BaseRun, wantsListeners } from '../base-run.js';
import { sourceTraits } from '../interfaces/connector.js';
import { publishedFilesOf } from '../interfaces/extension.js';
import { concludeExtensions, summarizeExtensions } from '../interfaces/run-context.js';
import type { WithheldColumns } from '../late-columns/report.js';
import { ColumnSurvey } from '../late-columns/survey.js';
import { showProgress } from '../monitoring/progress.js';
import type { RefitView, SolverFigures } from '../monitoring/solver-figures.js';
import { columnLines } from '../negotiation/column-lines.js';
import { infer } from '../negotiation/spec.js';
import type { Summary, TrainerOptions } from '../run-contract.js';
import { writeReport } from '../scoring/report.js';
import { openForScoring } from '../scoring/scoring.js';
import { testFiguresOf } from '../scoring/test-figures.js';
import { warnOfUnknownColumns } from '../scoring/unknown-columns.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { lockState } from '../shards/state-lock.js';
import { workerCount } from '../workers/pool.js';
import { CatchUp } from './catch-up.js';
import { identityOf } from './data-identity.js';
import { testModel } from './evaluator.js';
import { FittedModel } from './fitted-model.js';
import { Fitter } from './fitter.js';
import type { Fit, Solver, SolverJob, StreamJob } from './solver.js';
import { SolverInput } from './solver-input.js';
import { surveyInput } from './survey-input.js';
import { openRefit } from './window/open-refit.js';

/** Without `memory.max`, a fit may take this share of the machine's or the container's memory. */
const SHARE_OF_MEMORY = 0.8;

export function solverLimitsOf({ training, memory }: PipelineConfig): Pick<SolverJob, 'workers' | 'memoryLimit'> {
  return { workers: workerCount(training), memoryLimit: memory.max ?? SHARE_OF_MEMORY * availableMemory() };
}

/** Everything that a solver's run has open while it learns. */
interface SolverResources {
  source: Source;
  decoders: LoadedDecoders;
  input: SolverInput;
  fitter: Fitter;
  seed: Model | undefined;
  testFiles: FileSet | undefined;
  stop: AbortSignal;
}

/** Runs a solver. It fits a finite source once. An endless source is followed by the solver, or refitted as a window. */
export class SolverRun extends BaseRun {
  solver: SolverFigures = {};
  refit: RefitView | undefined;
  private readonly catchUp = new CatchUp(this.options.log);
  private saveProblem: string | undefined;
  private fitted: FittedModel | undefined;
  private survey: ColumnSurvey | undefined;

  constructor(
    config: PipelineConfig,
    options: TrainerOptions,
    private readonly algorithm: Solver,
  ) {
    super(config, options);
  }

  protected async learn(): Promise<Summary> {
    const resources = await this.open();
    const endProgress = await showProgress(this, this.options.log, false);
    const fit = await this.solve(resources).finally(endProgress);
    this.throwIfFailed();
    return this.conclude(fit, resources);
  }

  private async open(): Promise<SolverResources> {
    const { config, options, scope, totals, credit, algorithm } = this;
    const { log } = options;
    if (options.predictions)
      throw usageError('--predictions is for online models. Write the model with --out, and use "freshet predict".');
    if (config.state.dir) scope.own(await lockState(config.state.dir, config, log, options.stop));
    const stop = await this.serve();

    const decoders = await loadDecoders(config.input, log);
    stop.addEventListener('abort', decoders.stop);
    const source = scope.own(await this.openSource(decoders));
    this.source = source;
    const scoring = { settings: config, supplier: source.supplier };
    const wantsFigures = options.report || hasBreakdown(config.evaluation) || config.evaluation.top.length > 0;
    if (wantsFigures && source.isFinite && !options.test)
      log.warn(
        `A ${config.model.type} model is evaluated only on rows that it has not seen. Add --test with such a file.`,
      );
    const testFiles = options.test && (await openForScoring(options.test, config.input, decoders, log, scoring));
    const rejections = await this.openRejections();
    const seed = config.model.from ? await readModel(config.model.from) : undefined;
    await source.restoreSections?.(seed?.sections);
    await this.fitted?.begin(source, stop, algorithm);
    this.setInterruption(undefined);

    const screen = this.inputHealth.screenFor(source, decoders);
    const input = new SolverInput({ config, source, credit, rejections, totals, stop, screen });
    const fitter = new Fitter({
      ...solverLimitsOf(config),
      config,
      options,
      scope,
      decoders,
      seed,
      supplier: source.supplier,
      solver: algorithm,
      extensions: this.extensions,
      view: this,
      validation: await input.openValidation(decoders, scope, log),
      wantsNames: config.model.names > 0 && Boolean(options.out || options.report || this.fitted),
      // A window is fitted often, so each of its fits logs only one line, at its end.
      logsReports: source.isFinite,
    });
    return { source, decoders, input, fitter, seed, testFiles, stop };
  }

  /** Starts the extensions and the listeners, and returns the signal to stop by. */
  private async serve(): Promise<AbortSignal> {
    const { config, options } = this;
    const hasCallers = wantsListeners(config, options) || options.observer !== undefined;
    if (hasCallers || publishedFilesOf(config).path || config.state.dir) {
      this.fitted = this.scope.own(
        await FittedModel.open(config, this.catchUp, options.log, () => this.source?.supplier),
      );
      this.fitted.hasCallers = hasCallers;
    }
    const context = await this.startExtensions({ latestFit: () => this.fitted?.version() });
    return this.fitted ? this.startServing(context, this.fitted.served) : options.stop;
  }

  private solve(resources: SolverResources): Promise<Fit | undefined> {
    const { stream } = this.algorithm;
    const { isFinite: hasEnd } = resources.source;
    // The source of an embedding program counts as finite, but may never end.
    if (!stream || (hasEnd && !this.options.source))
      return hasEnd ? this.fitOnce(resources) : this.refitWindow(resources);
    const { evaluation, model } = this.config;
    if (hasBreakdown(evaluation))
      throw usageError(
        `On a stream, ${model.type} takes neither evaluation.baseline nor evaluation.by. Use them with "freshet evaluate".`,
      );
    return stream.follow(this.streamJob(resources));
  }

  private async fitOnce(resources: SolverResources): Promise<Fit | undefined> {
    const { config } = this;
    const { source, input, fitter, stop } = resources;
    const inferred = await this.inferSpec(resources);
    if (!inferred) return undefined;
    const isGenerated = !this.options.source && sourceTraits(config).generatedFrom !== undefined;
    const spec = isGenerated ? inferred : await surveyInput(input, this.startSurvey(inferred, resources));
    this.totals.startWindow(spec.loss, config.evaluation);
    // A source that keeps state builds it as it is read, so saved work cannot stand in for the reading.
    // The identity of the records says nothing about labels that come from elsewhere.
    const mustRead = this.options.source || source.sections || externalLabelsOf(config);
    const identity = mustRead ? undefined : await identityOf(config, source, sourceTraits(config));
    const fit = await fitter.fit(spec, input.dataSet(identity), stop);
    if (fit) await this.adopt(fit.model);
    return fit;
  }

  private async refitWindow(resources: SolverResources): Promise<Fit | undefined> {
    const refit = await openRefit({
      ...this.streamJob(resources),
      fitted: this.fitted,
      fitter: resources.fitter,
      startSurvey: (spec) => this.startSurvey(spec, resources),
      adopt: (model) => this.adopt(model),
    });
    this.refit = refit;
    return refit?.run(resources.stop);
  }

  private streamJob(resources: SolverResources): StreamJob {
    const { config, catchUp } = this;
    const { decoders, seed, stop } = resources;
    const { log, observer } = this.options;
    return {
      ...solverLimitsOf(config),
      config,
      decoders,
      seed,
      stop,
      catchUp,
      log,
      input: resources.input,
      infer: () => this.inferSpec(resources),
      // A solver that follows a stream adopts models often, so they are published only at `publish.every`.
      adopt: async (model) => this.fitted?.adopt(model),
      report: (figures) => Object.assign(this.solver, figures),
      onLearned: () => observer?.learned(),
      onInterruption: this.setInterruption,
      onSaved: (problem) => {
        this.saveProblem = problem;
        if (problem) log.error(`The checkpoint failed, and is tried again at the next interval. ${problem}`);
      },
    };
  }

  private async inferSpec({ source, decoders, stop }: SolverResources): Promise<ModelSpec | undefined> {
    const { log } = this.options;
    const config = this.algorithm.inferenceConfig?.(this.config) ?? this.config;
    const inference = await infer({ config, source, log, decoders, onRejected: this.inputHealth.noteUnusable }, stop);
    if (!inference) return undefined;
    for (const warning of inference.warnings) log.warn(warning);
    warnOfUnknownColumns(config, inference.spec, log);
    log.info(`Columns: ${columnLines(inference.spec).join('; ')}`);
    return inference.spec;
  }

  private startSurvey(spec: ModelSpec, { decoders }: SolverResources): ColumnSurvey {
    this.survey = new ColumnSurvey(spec, decoders, this.options.log);
    return this.survey;
  }

  withheldColumns(): WithheldColumns | undefined {
    return this.survey?.withheld();
  }

  /** Serves a finished fit, and has it published at once. */
  private async adopt(model: Model): Promise<void> {
    model.sections = { ...model.sections, ...this.source?.sections?.() };
    await this.fitted?.adopt(model);
    this.events$.next({ type: 'servedModelChanged' });
  }

  private async conclude(
    fit: Fit | undefined,
    { source, decoders, testFiles, stop }: SolverResources,
  ): Promise<Summary> {
    const { log, out, report } = this.options;
    const summary: Summary = {
      ...this.totals.summary(),
      ...fit?.figures,
      modelExamples: fit?.model.examples,
      wire: readMeter(this.meter),
      ...summarizeExtensions(this.extensions),
    };
    if (!fit) return { ...summary, stopped: source.isFinite || undefined };
    const end = { hasSourceEnded: source.isFinite, wasStopped: stop.aborted };
    Object.assign(summary, await concludeExtensions(this.extensions, end));
    if (out) await writeModel(out, fit.model);
    const { evaluation: plan, input } = this.config;
    const options = { plan, log, maxRejectedShare: input.maxRejectedShare };
    const test = testFiles && (await testModel(fit.model, testFiles, decoders, options));
    if (test) summary.test = testFiguresOf(test);
    // A fit to files has no progressive examples, so the test is the run's only evaluation.
    if (test && !summary.progressive) Object.assign(summary, test.evaluation.breakdown);
    if (report)
      await writeReport(report, fit.model, [
        { kind: 'test', files: this.options.test ?? [], evaluation: test?.evaluation },
        { kind: 'progressive', files: [], evaluation: this.totals.evaluation() },
      ]);
    return summary;
  }

  protected async release(): Promise<CommandReply> {
    const released = this.catchUp.end();
    return { message: released ? 'The next fit is served and published.' : 'Serving was not held.', released };
  }

  protected ownProblems(): Problem[] {
    const saving = this.saveProblem ? [checkpointFailing('The solver', this.saveProblem)] : [];
    return [...saving, ...(this.fitted?.problems() ?? [])];
  }

  get isSolving(): boolean {
    return this.source?.isFinite === true;
  }
}
