import type { Figures } from '../evaluation/tally.js';
import type { Quality } from '../evaluation/window.js';
import type { ModelSpec } from '../features/spec.js';
import type { Health } from '../health.js';
import type { Status } from '../rpc/generated/shard.js';
import { standingsIn } from '../shards/lineup.js';
import type { StrongFeature } from '../storage/strongest.js';
import { within } from '../waiting.js';
import { watchedColumns } from '../workers/survey.js';
import { History } from './history.js';
import type { ModelReport, Moment, Report, ShardReport, TrainerReport } from './report.js';
import { describeSolver } from './solver-figures.js';
import { isPaused, type PipelineView } from './view.js';

const STRONGEST = 100;
/** The figures of fewer examples are noise, which would set the scale of a chart. */
const LEAST_CHARTED = 100;
/** Ranking holds up a shard or this thread, so it is done at most this often, and this share of the time. */
const RANK_EVERY_MS = 3000;
const RANK_SHARE = 0.005;
const RANK_WAIT_MS = 500;
const RATE_SECONDS = 5;

/** A process that answers predictions, as the status page sees it. */
export interface ServerView {
  readonly name: string;
  /** Absent where it does not learn. */
  readonly trainer: PipelineView | undefined;
  health(): Health;
  model(): { spec: ModelSpec; examples: number; version: string } | undefined;
  state(): { source: string; missingShards?: number[]; writtenAt?: number; problem?: string };
  /** The last word from each shard that it answers from. */
  statuses(): (Status | undefined)[];
  predictions(): number;
  strongest(most: number): Promise<StrongFeature[]>;
}

function describeModel({ spec, examples, version }: NonNullable<ReturnType<ServerView['model']>>): ModelReport {
  const columns = watchedColumns(spec).map(({ name, role, center }) => ({ name, role, center }));
  return { type: spec.type, loss: spec.loss, format: (spec.feed ?? spec.layout).format, examples, version, columns };
}

function describeTrainer(view: PipelineView): TrainerReport {
  const { totals, data, rejections, solver, guard, source } = view;
  const { waiting, stalls = [] } = source?.joinFigures?.() ?? {};
  const silentSeconds = Math.max(0, ...stalls.map((stall) => stall.silentSeconds));
  return {
    isPaused: isPaused(view),
    guard: guard?.status(),
    examples: totals.examples,
    rejected: totals.rejected,
    latestRejected: rejections?.latest ?? [],
    curves: totals.curves(),
    missing: data?.missing() ?? [],
    solver: solver && describeSolver(solver),
    waiting: waiting && { examples: waiting.examples, silentSeconds },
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
  private strongest: StrongFeature[] = [];
  private rankedVersion: string | undefined;
  private ranking: Promise<void> | undefined;
  private rankAfter = 0;

  constructor(private readonly server: ServerView) {}

  close(): void {
    clearInterval(this.timer);
  }

  async report(after: number, step: 'second' | 'minute'): Promise<Report> {
    const { server } = this;
    await within(RANK_WAIT_MS, this.rank());
    const model = server.model();
    const { source, writtenAt, problem } = server.state();
    return {
      pipeline: server.name,
      startedAt: this.startedAt,
      health: server.health(),
      model: model && describeModel(model),
      loss: server.trainer?.totals.loss ?? model?.spec.loss,
      file: source === 'file' ? { writtenAt, problem } : undefined,
      predictions: server.predictions(),
      rolling: this.rolling(),
      contest: this.contest(),
      trainer: server.trainer && describeTrainer(server.trainer),
      shards: this.shards(),
      strongest: this.strongest,
      now: this.now(),
      history: this.history.after(after, step),
    };
  }

  private tick(): void {
    this.served.push({ at: performance.now(), predictions: this.server.predictions() });
    if (this.served.length > RATE_SECONDS) this.served.shift();
    this.history.add(this.now());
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

  private now(): Moment {
    const { trainer } = this.server;
    const [oldest] = this.served;
    return {
      time: Date.now(),
      ...charted(this.rolling(LEAST_CHARTED)),
      heldOut: trainer?.heldOut?.figures && charted(trainer.heldOut.figures),
      gaps: this.gaps(),
      examplesPerSecond: trainer?.totals.examplesPerSecond(),
      predictionsPerSecond:
        (1000 * (this.server.predictions() - oldest.predictions)) / Math.max(1, performance.now() - oldest.at),
      lagRecords: trainer?.source?.lag?.().reduce((sum, { records }) => sum + records, 0),
      lagSeconds: trainer?.data?.eventLag(),
    };
  }

  private shards(): ShardReport[] {
    const { missingShards = [] } = this.server.state();
    const statuses = this.statuses();
    // Before anything is learned, predictions can use no shard, and none is at fault.
    const hasLearned = statuses.some((status) => status?.examples);
    return statuses.map((status, index) => ({
      index,
      isMissing: !status || (hasLearned && missingShards.includes(index)),
      keys: status?.keys,
      bytes: status?.bytes,
      examples: status?.examples,
      checkpointTime: 1000 * (status?.checkpointTime ?? 0) || undefined,
    }));
  }

  private rank(): Promise<void> {
    const startedAt = performance.now();
    const version = this.server.model()?.version;
    if (this.ranking || version === undefined || version === this.rankedVersion || startedAt < this.rankAfter)
      return Promise.resolve();
    this.ranking = this.server
      .strongest(STRONGEST)
      .then((features) => {
        this.strongest = features;
        this.rankedVersion = version;
      })
      // The page says that a shard or the file is at fault, and keeps the last list meanwhile.
      .catch(() => {})
      .finally(() => {
        const pause = (performance.now() - startedAt) / RANK_SHARE;
        this.rankAfter = performance.now() + Math.min(10 * RANK_EVERY_MS, Math.max(RANK_EVERY_MS, pause));
        this.ranking = undefined;
      });
    return this.ranking;
  }
}
