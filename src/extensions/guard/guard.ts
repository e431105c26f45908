import { randomUUID } from 'node:crypto';
import { messageOf, quote, usageError } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { meanLoss, type ScoreSums, sumsOf } from '../../learning/evaluation/sums.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import { Cluster } from '../../parameter-server/client/cluster.js';
import type { HoldReport } from '../../parameter-server/rpc/generated/shard.js';
import { isSettling } from '../../parameter-server/settling/mark.js';
import type { Decoders } from '../../records/parser.js';
import type { Loss } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { ModelVersion } from '../../serving/model-versions.js';
import type { ModelSource } from '../../serving/predictor.js';
import type { ServingHold } from '../../training/interfaces/serving-hold.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { openClients, type ShardGroup } from '../../training/shards/shard-group.js';
import type { BatchResult } from '../../training/workers/batch-result.js';
import { canHold } from './can-hold.js';
import { type Drift, DriftDetector } from './drift.js';
import { GuardFolder } from './folder.js';
import { HoldController } from './hold-controller.js';
import type { GuardStatus, ShadowFigures } from './metrics.js';
import type { GuardConfig } from './settings.js';
import { Snapshots } from './snapshots.js';

/** Scores are summed this many rows at a time, so that no figure depends on the size of batches. */
const ROWS_PER_SUM = 100;

function* sumsInParts(loss: Loss, scores: Float32Array): Iterable<ScoreSums> {
  const rows = scores.length / SCORE_WIDTH;
  for (let row = 0; row < rows; row += ROWS_PER_SUM)
    yield sumsOf(loss, scores, row, Math.min(rows, row + ROWS_PER_SUM));
}

const isoOf = (time: number): string => new Date(time).toISOString();
const lossIn = (sums: ScoreSums | undefined): number | undefined => (sums?.weight ? meanLoss(sums) : undefined);
const figuresOf = (sums: ScoreSums): ShadowFigures => ({
  loss: meanLoss(sums),
  meanPrediction: sums.predicted / sums.weight,
  meanLabel: sums.observed / sums.weight,
});

const HELD_ELSEWHERE: Problem = {
  code: 'guard_holding',
  severity: 'warning',
  cause: 'Another trainer’s guard is holding, so this trainer neither serves nor publishes the shared live model.',
  remedy: 'See the status page of the trainer that is holding. This trainer resumes when that hold ends.',
};

export type GuardEvent = ({ type: 'drift' } & Drift) | { type: 'held' | 'released'; reason: string };

export interface GuardContext {
  config: PipelineConfig;
  settings: GuardConfig;
  shards: ShardGroup;
  log: Log;
  onEvent(event: GuardEvent): void;
}

/** Watches one trainer's scores for drift, and decides whether the live model is fit to serve. */
export class Guard implements ServingHold {
  private detector: DriftDetector | undefined;
  private hold: HoldController | undefined;
  private shadowFailures = 0;
  private loss: Loss = 'logistic';
  private drifts = 0;
  private lastDrift: GuardStatus['lastDrift'];

  private constructor(private readonly context: GuardContext) {}

  static async open(context: GuardContext): Promise<Guard> {
    const guard = new Guard(context);
    if (canHold(context.settings)) guard.hold = await guard.openHold();
    return guard;
  }

  /** Whether the latest examples are suspect. */
  get isAlarmed(): boolean {
    return this.isHolding || this.hold?.breach !== undefined;
  }

  /**
   * Whether the live model is withheld from callers, by this guard or by that of another trainer on the same shards.
   */
  get isHolding(): boolean {
    return this.hold?.served !== undefined || this.isHeldElsewhere;
  }

  private get isHeldElsewhere(): boolean {
    const holders = this.context.shards.cluster.statuses[0]?.holders ?? [];
    return this.hold !== undefined && holders.some((id) => id !== this.id);
  }

  /** The id survives a restart, so that a trainer does not mistake its own earlier hold for another trainer's. */
  private get id(): string | undefined {
    return this.hold?.context.stored.id;
  }

  /** Returns the report that each heartbeat sends to the shards. */
  report(): HoldReport | undefined {
    return this.id ? { id: this.id, holding: this.hold?.served !== undefined } : undefined;
  }

  /** Returns the last good snapshot, for serving. */
  snapshot(): ModelSource | undefined {
    return this.hold?.context.snapshots.good;
  }

  /** Returns the last good snapshot, for publishing. */
  async snapshotVersion(): Promise<ModelVersion | undefined> {
    return this.hold?.context.snapshots.version();
  }

  /** Call it whenever learning starts or resumes. */
  begin(loss: Loss, decoders: Decoders): void {
    this.loss = loss;
    this.detector ??= new DriftDetector(loss, this.context.settings.driftThreshold);
    this.hold?.begin(loss, decoders, this.context.shards.cluster.statuses[0]);
  }

  /** During a hold, the snapshot also scores some of the batches. */
  watch(batch: Batch): ((results: BatchResult[]) => Promise<void>) | undefined {
    const compare = this.hold?.shadow?.take(batch);
    const report = (error: unknown): void => {
      if (this.shadowFailures++ === 0)
        this.context.log.warn(`The guard cannot score its snapshot: ${messageOf(error)}`);
    };
    return compare && ((results) => compare(results).catch(report));
  }

  observe(result: BatchResult): void {
    const { status, epoch, early, pulledScores: scores = result.scores } = result;
    if (status !== 'new' || epoch > 0) return;
    const { hold } = this;
    if (hold && early) for (const sums of sumsInParts(this.loss, early.scores)) hold.addEarly(sums, early.seed);
    for (const sums of sumsInParts(this.loss, scores)) {
      hold?.add(sums, result.scoredAt);
      const drift = this.detector?.add(sums);
      if (!drift) continue;
      const { rise, examples } = drift;
      this.drifts++;
      this.lastDrift = { time: isoOf(Date.now()), rise };
      this.context.log.warn('Drift detected: loss rose relative to a constant baseline', {
        rise: Number(rise.toPrecision(2)),
        examples,
      });
      this.context.onEvent({ type: 'drift', ...drift });
    }
    // No snapshot is taken while another trainer considers the shared model damaged.
    if (this.isHeldElsewhere) hold?.context.snapshots.discard();
    hold?.evaluate(!this.isHeldElsewhere);
  }

  /** Accepts the live model as it is. Returns whether this guard was holding. */
  async release(): Promise<boolean> {
    const { hold } = this;
    // A breach during settling would start a hold as soon as the wait is released.
    const isHoldDue = hold?.breach !== undefined && hold.context.isSettling?.();
    if (!hold || !(hold.served || isHoldDue)) return false;
    hold.accept('an operator has accepted it');
    await hold.context.snapshots.saved();
    return true;
  }

  problems(): Problem[] {
    const { hold, snapshot } = this.hold?.context.stored ?? {};
    if (!hold) return this.isHeldElsewhere ? [HELD_ELSEWHERE] : [];
    return [
      {
        code: 'guard_holding',
        severity: 'warning',
        cause:
          `Callers get the snapshot of ${snapshot?.examples} examples, and not the live model. ` +
          `When the hold began, ${hold.reason}. The guard is waiting for ${this.hold?.awaiting}.`,
        remedy:
          'If the data is corrupt, run "freshet pause", fix its producer, and run "freshet rollback". ' +
          'Run "freshet release" only if the change in the data is real, since callers then get the live model as it is.',
        since: isoOf(hold.since),
      },
    ];
  }

  status(): GuardStatus {
    const { drifts, lastDrift } = this;
    if (!this.hold) return { state: 'watching', drifts, lastDrift, holds: 0, failures: 0 };
    const { context, window, bounds, breach, awaiting, holds } = this.hold;
    const { snapshot, hold } = context.stored;
    const compared = this.hold.shadow?.latest();
    const readiness = snapshot ? 'armed' : 'unarmed';
    return {
      state: hold ? 'holding' : readiness,
      loss: lossIn(window.total()),
      usualLoss: lossIn(bounds.usual),
      usualMeanLabel: bounds.usual && figuresOf(bounds.usual).meanLabel,
      comparison: compared && {
        examples: compared.live.examples,
        time: isoOf(compared.time),
        served: figuresOf(compared.snapshot),
        live: figuresOf(compared.live),
      },
      hold: hold && { since: isoOf(hold.since), reason: hold.reason, awaiting },
      snapshot: snapshot && { time: isoOf(snapshot.time), examples: snapshot.examples },
      breach,
      drifts,
      lastDrift,
      holds,
      failures: context.snapshots.failures + this.shadowFailures,
    };
  }

  async close(): Promise<void> {
    await this.hold?.context.snapshots.close();
  }

  private openFolder(): Promise<GuardFolder> {
    const { config, settings } = this.context;
    if (settings.dir) return GuardFolder.open(settings.dir);
    return config.state.dir ? GuardFolder.openWithin(config.state.dir) : GuardFolder.openTemporary();
  }

  private async openHold(): Promise<HoldController> {
    const { config, settings, shards, log, onEvent } = this.context;
    const folder = await this.openFolder();
    try {
      const stored = { id: randomUUID(), pipeline: config.name, ...(await folder.read()) };
      if (stored.pipeline !== config.name)
        throw usageError(
          `${folder.path} is the guard's folder of ${quote(String(stored.pipeline))}. Set guard.dir to another.`,
        );
      const cluster = new Cluster(await openClients(shards.connect));
      const snapshots = new Snapshots({ settings, stored, folder, cluster, log });
      await snapshots.restore();
      return new HoldController({
        settings,
        stored,
        snapshots,
        log,
        isSettling: () => isSettling(shards.cluster.statuses),
        onChange: (type, reason) => onEvent({ type, reason }),
      });
    } catch (error) {
      await folder.close();
      throw error;
    }
  }
}
