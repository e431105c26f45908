import type { CleanupScope } from '../../base/cleanup.js';
import { SILENT_LOG } from '../../base/log.js';
import type { Model } from '../../learning/model.js';
import type { TrafficMeter } from '../../parameter-server/rpc/traffic-meter.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { ColumnSupplier } from '../../serving/column-supplier.js';
import type { RunningExtension } from '../interfaces/run-context.js';
import { formatSolver, type SolverFigures } from '../monitoring/solver-figures.js';
import type { TrainerOptions } from '../run-contract.js';
import { batchesToScore, openForScoring } from '../scoring/scoring.js';
import type { PipelineConfig } from '../settings/pipeline.js';
import { openShards, type ShardGroup, shardTimeout } from '../shards/shard-group.js';
import type { DataSet } from './data-set.js';
import { fitNotingColumns } from './later-columns.js';
import { SavedProgress } from './saved-progress.js';
import type { Fit, Solver, SolverJob } from './solver.js';
import { watchedSolver } from './watched-solver.js';

/** After this many reports, a fit logs at most one a second. */
const REPORTS_LOGGED_IN_FULL = 1000;

export interface FitterContext
  extends Pick<SolverJob, 'config' | 'validation' | 'workers' | 'memoryLimit' | 'wantsNames'> {
  solver: Solver;
  extensions: RunningExtension[];
  options: TrainerOptions;
  scope: CleanupScope;
  decoders: LoadedDecoders;
  supplier: ColumnSupplier | undefined;
  /** The model that `model.from` names. */
  seed: Model | undefined;
  logsReports: boolean;
  /** The run's view, in which a fit shows its latest figures and its traffic to the shards. */
  view: { solver: SolverFigures; meter: TrafficMeter | undefined };
}

/** A solver's shards keep no state. They cache key lists by default, because every pass sends the same keys. */
function withSolverShards(config: PipelineConfig): PipelineConfig {
  const filters = config.shards.filters ?? { keyCache: true, compress: false, fixedPoint: 0 };
  return { ...config, shards: { ...config.shards, filters }, state: { ...config.state, dir: undefined } };
}

/** Builds the job for each fit of a run, and passes it to the solver. */
export class Fitter {
  private shards: Promise<ShardGroup> | undefined;

  constructor(private readonly context: FitterContext) {}

  fit(spec: ModelSpec, data: DataSet, stop: AbortSignal, previous = this.context.seed): Promise<Fit | undefined> {
    const { solver, config, options, validation, workers, memoryLimit, wantsNames } = this.context;
    const { log } = options;
    const { dir, every } = config.state;
    return fitNotingColumns(watchedSolver(solver, this.context.extensions, this.context.decoders), {
      config,
      spec,
      data,
      validation,
      previous,
      workers,
      memoryLimit,
      wantsNames,
      log,
      stop,
      timeout: shardTimeout(config),
      saved: dir && data.identity ? new SavedProgress(dir, every, log) : undefined,
      test: () => this.testRecords(spec, stop),
      connectShards: () => this.connectShards(),
      report: this.createReporter(),
    });
  }

  private async *testRecords(spec: ModelSpec, stop: AbortSignal): AsyncIterable<Records> {
    const { config, options, decoders, supplier } = this.context;
    if (!options.test) return;
    const source = await openForScoring(options.test, config.input, decoders, SILENT_LOG, { supplier });
    // A pipe can be read only once, and is kept for the finished model.
    if (!source.isLive) yield* batchesToScore(source, spec, 1, stop);
  }

  private async connectShards(): ReturnType<SolverJob['connectShards']> {
    const { config, options, scope, view } = this.context;
    this.shards ??= openShards(withSolverShards(config), options.log).then((group) => scope.own(group));
    const group = await this.shards;
    view.meter = group.meter;
    return group.connect();
  }

  private createReporter(): SolverJob['report'] {
    const { view, options, logsReports } = this.context;
    let reports = 0;
    let loggedAt = 0;
    return (figures) => {
      view.solver = figures;
      reports++;
      if (!logsReports || (reports > REPORTS_LOGGED_IN_FULL && Date.now() - loggedAt < 1000)) return;
      loggedAt = Date.now();
      options.log.info(formatSolver(figures).replace(/^./, (first) => first.toUpperCase()));
    };
  }
}
