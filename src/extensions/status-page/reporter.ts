import { componentNamed } from '../../base/components.js';
import type { Health } from '../../base/health.js';
import { lossFigureOf } from '../../learning/evaluation/loss-figure.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { Quality } from '../../learning/evaluation/window.js';
import { standingsIn } from '../../parameter-server/model-set.js';
import type { Status } from '../../parameter-server/rpc/generated/shard.js';
import type { ClusterBreakdown } from '../../parameter-server/shard/breakdown.js';
import { rawColumnsOf } from '../../records/expressions/definitions.js';
import { featureInputsOf } from '../../records/expressions/label-inputs.js';
import { foldName } from '../../records/features/column-names.js';
import { supports } from '../../records/model-input.js';
import type { Loss, ModelSpec } from '../../records/spec.js';
import { IDLE_AFTER_MS } from '../../serving/health-monitor.js';
import type { TransportContext } from '../../serving/transport.js';
import type { DisplayedModelType, PanelCard } from '../../training/monitoring/panel.js';
import { describeSolver } from '../../training/monitoring/solver-figures.js';
import { clusterBreakdown, type PipelineView } from '../../training/monitoring/view.js';
import { watchedColumns } from '../../training/workers/data-profile.js';
import { History } from './history.js';
import { type RankedModel, Ranking } from './ranking.js';
import type { ChartPoint, ModelReport, PageReport, ShardReport, TrainerReport } from './report.js';

declare module '../../serving/request-watches.js' {
  interface RequestWatch {
    /** Returns a table that the page shows among the others. */
    card?(): PanelCard | undefined;
  }
}

/** Figures from fewer examples are noise, which would distort the scale of a chart. */
const MIN_EXAMPLES_CHARTED = 100;
const MAX_SAMPLE_FEATURES = 200;
const RATE_SECONDS = 5;

/** A process that answers predictions, as the status page sees it. */
export interface ServerView {
  readonly name: string;
  /** Absent in a process that only serves. */
  readonly trainer: PipelineView | undefined;
  health(): Health;
  readonly serving: TransportContext;
}

/** A request has the inputs of the computed columns, even ignored ones, and not those columns themselves. */
function specOfRequests(spec: ModelSpec): ModelSpec {
  const inputs = featureInputsOf(spec).map(foldName);
  const ignore = spec.declared.ignore.filter((name) => !inputs.includes(foldName(name)));
  return { ...spec, columns: rawColumnsOf(spec), declared: { ...spec.declared, ignore } };
}

function describeModel(model: { spec: ModelSpec; examples: number; version: string }): ModelReport {
  const { spec, examples, version } = model;
  const columns = watchedColumns(specOfRequests(spec)).map(({ name, role, center }) => ({ name, role, center }));
  const { type, loss } = spec;
  const features = componentNamed<DisplayedModelType>('model', type).sampleFeatures?.(spec) ?? [];
  return {
    type,
    loss,
    format: (spec.feed ?? spec.layout).format,
    examples,
    version,
    columns,
    isRankedByGain: supports(type, 'rawValues'),
    sampleFeatures: features.slice(0, MAX_SAMPLE_FEATURES),
  };
}

function isStale({ learning, lastExampleAt }: Health): boolean {
  if (learning === 'learning') return false;
  return lastExampleAt === undefined || Date.now() - Date.parse(lastExampleAt) >= IDLE_AFTER_MS;
}

function describeTrainer(view: PipelineView, loss: Loss | undefined): TrainerReport {
  const { totals, rejections, solver, source } = view;
  return {
    readsTopic: source?.lag !== undefined,
    examples: totals.examples,
    rejected: totals.rejected,
    latestRejected: rejections?.latest ?? [],
    curves: totals.curves(),
    comparedCurves: totals.rollingBreakdown?.curves(),
    solver: solver && describeSolver(solver),
    panels: view.extensions.flatMap((extension) => extension.panel?.(loss) ?? []),
  };
}

function charted(figures: Partial<Figures> = {}): ChartPoint['heldOut'] {
  const { auc, logloss, accuracy, rmse, calibration, deviance, pinball, coverage } = figures;
  return { auc, logloss, accuracy, rmse, calibration, deviance, pinball, coverage };
}

/** Keeps the history of a process from its start, and gathers what the status page shows. */
export class Reporter {
  private readonly startedAt = Date.now();
  private readonly history = new History();
  private readonly timer = setInterval(() => this.tick(), 1000).unref();
  private readonly served = [{ at: performance.now(), predictions: 0 }];
  private readonly ranking = new Ranking(
    () => this.rankedModel(),
    async (count) => (await this.service.models.strongest?.(count)) ?? [],
  );

  constructor(private readonly server: ServerView) {}

  private get service(): TransportContext['service'] {
    return this.server.serving.service;
  }

  close(): void {
    clearInterval(this.timer);
  }

  async report(after: number, step: 'second' | 'minute'): Promise<PageReport> {
    const { server } = this;
    const { strongest, rankedAt } = await this.ranking.report();
    const health = server.health();
    const model = this.service.current();
    const { source, writtenAt, file } = this.service.models.state();
    const isOwnCopy = server.trainer !== undefined && server.trainer.shardStatuses().length === 0;
    return {
      pipeline: server.name,
      startedAt: this.startedAt,
      health,
      model: model && describeModel(model),
      loss: this.loss(),
      file: source === 'file' ? { path: isOwnCopy ? undefined : file, writtenAt } : undefined,
      predictions: this.server.serving.metrics.scored,
      rolling: this.rolling(),
      breakdown: this.breakdown(),
      heldOutBaseline: server.trainer?.heldOut?.baseline,
      isStale: isStale(health),
      comparison: this.comparison(),
      trainer: server.trainer && describeTrainer(server.trainer, this.loss()),
      shards: this.shards(),
      details: this.service.watches.all.flatMap((watch) => watch.card?.() ?? []),
      strongest,
      rankedAt,
      now: this.now(health),
      history: this.history.after(after, step),
    };
  }

  private tick(): void {
    this.served.push({ at: performance.now(), predictions: this.server.serving.metrics.scored });
    if (this.served.length > RATE_SECONDS) this.served.shift();
    this.history.add(this.now(this.server.health()));
  }

  /** Returns the last status of each shard that predictions come from. */
  private servingStatuses(): (Status | undefined)[] {
    return this.service.models.statuses?.() ?? [];
  }

  private statuses(): (Status | undefined)[] {
    const own = this.server.trainer?.shardStatuses();
    return own?.length ? own : this.servingStatuses();
  }

  /** Returns the rolling quality over all trainers, which shard 0 keeps. A solver keeps its own. */
  private rolling(minExamples = 1): Figures | undefined {
    const { trainer } = this.server;
    const quality = this.statuses()[0]?.quality;
    const { rolling, cumulative }: Partial<Quality> = quality
      ? JSON.parse(quality)
      : ((trainer?.solver && trainer.totals.quality()) ?? {});
    return (cumulative?.examples ?? 0) >= minExamples ? rolling : undefined;
  }

  private breakdown(): ClusterBreakdown | undefined {
    const { trainer } = this.server;
    const json = this.statuses()[0]?.breakdown;
    return json ? JSON.parse(json) : trainer && clusterBreakdown(trainer);
  }

  private baseline(): ChartPoint['baseline'] {
    const json = this.statuses()[0]?.breakdown;
    const own = this.server.trainer?.totals.rollingBreakdown;
    const { baseline } = (json ? (JSON.parse(json) as ClusterBreakdown).rolling : own?.recentFigures()) ?? {};
    return baseline && baseline.examples >= MIN_EXAMPLES_CHARTED ? charted(baseline) : undefined;
  }

  private comparison(): PageReport['comparison'] {
    const models = standingsIn(this.statuses());
    const { confidence } = this.servingStatuses()[0]?.settings?.lineup ?? {};
    return models.length > 1 ? { models, confidence } : undefined;
  }

  /** The models' losses move together, so the chart shows their differences. */
  private gaps(): ChartPoint['gaps'] {
    const losses = (this.comparison()?.models ?? []).map(({ name, rolling }): [string, number] => {
      const loss = rolling && rolling.examples >= MIN_EXAMPLES_CHARTED && lossFigureOf(rolling);
      return [name, typeof loss === 'number' ? loss : Number.NaN];
    });
    const gaps = losses.map(([name, loss]): [string, number] => [name, loss - losses[0][1]]);
    return gaps.length > 0 ? gaps.filter(([, gap]) => Number.isFinite(gap)) : undefined;
  }

  /** A figure that is not being measured is absent, so that its line ends. */
  private now(health: Health): ChartPoint {
    const { trainer } = this.server;
    const [oldest] = this.served;
    const lags = trainer?.source?.lag?.() ?? [];
    // In a cluster, the others may be learning while this trainer is not.
    const hasLearnedLately = Date.now() - (trainer?.totals.lastExampleAt ?? 0) < IDLE_AFTER_MS;
    return {
      time: Date.now(),
      ...(!isStale(health) && {
        ...charted(this.rolling(MIN_EXAMPLES_CHARTED)),
        gaps: this.gaps(),
        baseline: this.baseline(),
      }),
      heldOut: trainer?.heldOut?.figures && charted(trainer.heldOut.figures),
      examplesPerSecond: trainer?.totals.examplesPerSecond(),
      predictionsPerSecond:
        (1000 * (this.server.serving.metrics.scored - oldest.predictions)) / Math.max(1, performance.now() - oldest.at),
      lagRecords: lags.length > 0 ? lags.reduce((sum, { records }) => sum + records, 0) : undefined,
      lagSeconds: hasLearnedLately ? trainer?.data?.eventLag() : undefined,
    };
  }

  private shards(): ShardReport[] {
    const { missingShards = [] } = this.service.models.state();
    const statuses = this.statuses();
    // Before anything is learned, predictions can use no shard, and none is at fault.
    const hasLearned = statuses.some((status) => status?.examples);
    const stateOf = (status: Status | undefined, index: number): ShardReport['state'] => {
      if (status?.rebuildingTo) return 'rebuilding';
      return !status || (hasLearned && missingShards.includes(index)) ? 'missing' : 'up';
    };
    return statuses.map((status, index) => ({
      index,
      state: stateOf(status, index),
      keys: status?.keys,
      bytes: status?.bytes,
      examples: status?.examples,
      checkpointTime: 1000 * (status?.checkpointTime ?? 0) || undefined,
    }));
  }

  private rankedModel(): RankedModel | undefined {
    const model = this.service.current();
    if (!model) return undefined;
    // A hold, a release, a promotion, a rollback and a shard's restart each start a new lineage.
    const { source } = this.service.models.state();
    const shardVersions = this.servingStatuses().map((status) => [status?.boot, status?.generation]);
    return { lineage: JSON.stringify([source, model.name, shardVersions]), version: model.version };
  }

  /** The shards know the loss even while the model cannot be served. */
  private loss(): Loss | undefined {
    const { trainer } = this.server;
    const ofShards = this.servingStatuses().find((status) => status?.settings)?.settings?.loss as Loss | undefined;
    return trainer?.totals.loss ?? this.service.current()?.spec.loss ?? ofShards;
  }
}
