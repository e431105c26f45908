import { componentNamed } from '../../base/components.js';
import type { Health } from '../../base/health.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import type { Quality } from '../../learning/evaluation/window.js';
import type { StrongFeature } from '../../learning/model.js';
import { standingsIn } from '../../parameter-server/model-set.js';
import type { Status } from '../../parameter-server/rpc/generated/shard.js';
import { supports } from '../../records/model-input.js';
import type { Loss, ModelSpec } from '../../records/spec.js';
import { IDLE_AFTER_MS } from '../../serving/health-monitor.js';
import type { DisplayedModelType } from '../../training/monitoring/panel.js';
import { describeSolver } from '../../training/monitoring/solver-figures.js';
import type { PipelineView } from '../../training/monitoring/view.js';
import { watchedColumns } from '../../training/workers/data-profile.js';
import { History } from './history.js';
import { type RankedModel, Ranking } from './ranking.js';
import type { ModelReport, Moment, Report, ShardReport, TrainerReport } from './report.js';

/** The figures of fewer examples are noise, which would set the scale of a chart. */
const LEAST_CHARTED = 100;
const MAX_SAMPLE_FEATURES = 200;
const RATE_SECONDS = 5;

/** A process that answers predictions, as the status page sees it. */
export interface ServerView {
  readonly name: string;
  /** Absent where it does not learn. */
  readonly trainer: PipelineView | undefined;
  health(): Health;
  model(): { name: string; spec: ModelSpec; examples: number; version: string } | undefined;
  state(): { source: string; missingShards?: number[]; writtenAt?: number; file?: string };
  /** The last word from each shard that it answers from. */
  statuses(): (Status | undefined)[];
  predictions(): number;
  strongest(most: number): Promise<StrongFeature[]>;
}

function describeModel({ spec, examples, version }: NonNullable<ReturnType<ServerView['model']>>): ModelReport {
  const columns = watchedColumns(spec).map(({ name, role, center }) => ({ name, role, center }));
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
  const { totals, data, rejections, solver, source } = view;
  return {
    readsTopic: source?.lag !== undefined,
    examples: totals.examples,
    rejected: totals.rejected,
    latestRejected: rejections?.latest ?? [],
    curves: totals.curves(),
    missing: data?.missing() ?? [],
    solver: solver && describeSolver(solver),
    panels: view.extensions.flatMap((extension) => extension.panel?.(loss) ?? []),
    sliceColumn: data?.settings.by,
    slices: data?.slices() ?? [],
  };
}

const charted = ({ auc, logloss, rmse, calibration, accuracy }: Partial<Figures> = {}): Moment['heldOut'] => ({
  auc,
  logloss,
  accuracy,
  rmse,
  calibration,
});

/** Keeps the history of a process from its start, and gathers what the status page shows. */
export class Reporter {
  private readonly startedAt = Date.now();
  private readonly history = new History();
  private readonly timer = setInterval(() => this.tick(), 1000).unref();
  private readonly served = [{ at: performance.now(), predictions: 0 }];
  private readonly ranking = new Ranking(
    () => this.rankedModel(),
    (most) => this.server.strongest(most),
  );

  constructor(private readonly server: ServerView) {}

  close(): void {
    clearInterval(this.timer);
  }

  async report(after: number, step: 'second' | 'minute'): Promise<Report> {
    const { server } = this;
    const { strongest, rankedAt } = await this.ranking.report();
    const health = server.health();
    const model = server.model();
    const { source, writtenAt, file } = server.state();
    const isOwnCopy = server.trainer !== undefined && server.trainer.shardStatuses().length === 0;
    return {
      pipeline: server.name,
      startedAt: this.startedAt,
      health,
      model: model && describeModel(model),
      loss: this.loss(),
      file: source === 'file' ? { path: isOwnCopy ? undefined : file, writtenAt } : undefined,
      predictions: server.predictions(),
      rolling: this.rolling(),
      isStale: isStale(health),
      contest: this.contest(),
      trainer: server.trainer && describeTrainer(server.trainer, this.loss()),
      shards: this.shards(),
      strongest,
      rankedAt,
      now: this.now(health),
      history: this.history.after(after, step),
    };
  }

  private tick(): void {
    this.served.push({ at: performance.now(), predictions: this.server.predictions() });
    if (this.served.length > RATE_SECONDS) this.served.shift();
    this.history.add(this.now(this.server.health()));
  }

  private statuses(): (Status | undefined)[] {
    const own = this.server.trainer?.shardStatuses();
    return own?.length ? own : this.server.statuses();
  }

  /** That of all trainers, which shard 0 keeps. A solver keeps its own. */
  private rolling(leastLearned = 1): Figures | undefined {
    const { trainer } = this.server;
    const quality = this.statuses()[0]?.quality;
    const { rolling, cumulative }: Partial<Quality> = quality
      ? JSON.parse(quality)
      : ((trainer?.solver && trainer.totals.quality()) ?? {});
    return (cumulative?.examples ?? 0) >= leastLearned ? rolling : undefined;
  }

  private contest(): Report['contest'] {
    const models = standingsIn(this.statuses());
    const { confidence } = this.server.statuses()[0]?.settings?.lineup ?? {};
    return models.length > 1 ? { models, confidence } : undefined;
  }

  /** The losses themselves move together, which would hide what tells them apart. */
  private gaps(): Moment['gaps'] {
    const losses = (this.contest()?.models ?? []).map(({ name, rolling }): [string, number] => {
      const loss = rolling && rolling.examples >= LEAST_CHARTED && (rolling.logloss ?? rolling.hinge ?? rolling.rmse);
      return [name, typeof loss === 'number' ? loss : Number.NaN];
    });
    const gaps = losses.map(([name, loss]): [string, number] => [name, loss - losses[0][1]]);
    return gaps.length > 0 ? gaps.filter(([, gap]) => Number.isFinite(gap)) : undefined;
  }

  /** A figure that is not being measured is absent, so that its line ends. */
  private now(health: Health): Moment {
    const { trainer } = this.server;
    const [oldest] = this.served;
    const lags = trainer?.source?.lag?.() ?? [];
    // In a cluster, the others may be learning while this trainer is not.
    const hasLearnedLately = Date.now() - (trainer?.totals.lastExampleAt ?? 0) < IDLE_AFTER_MS;
    return {
      time: Date.now(),
      ...(!isStale(health) && { ...charted(this.rolling(LEAST_CHARTED)), gaps: this.gaps() }),
      heldOut: trainer?.heldOut?.figures && charted(trainer.heldOut.figures),
      examplesPerSecond: trainer?.totals.examplesPerSecond(),
      predictionsPerSecond:
        (1000 * (this.server.predictions() - oldest.predictions)) / Math.max(1, performance.now() - oldest.at),
      lagRecords: lags.length > 0 ? lags.reduce((sum, { records }) => sum + records, 0) : undefined,
      lagSeconds: hasLearnedLately ? trainer?.data?.eventLag() : undefined,
    };
  }

  private shards(): ShardReport[] {
    const { missingShards = [] } = this.server.state();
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
    const model = this.server.model();
    if (!model) return undefined;
    // A hold, a release, a promotion, a rollback and a shard's restart each put another model in the place of the last.
    const { source } = this.server.state();
    const stamps = this.server.statuses().map((status) => [status?.boot, status?.generation]);
    return { line: JSON.stringify([source, model.name, stamps]), version: model.version };
  }

  /** Shards tell it even while the model cannot answer. */
  private loss(): Loss | undefined {
    const { trainer } = this.server;
    const ofShards = this.server.statuses().find((status) => status?.settings)?.settings?.loss as Loss | undefined;
    return trainer?.totals.loss ?? this.server.model()?.spec.loss ?? ofShards;
  }
}
