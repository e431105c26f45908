import { randomUUID } from 'node:crypto';
import { messageOf, quote, usageError } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { meanLoss, type Sums, sumsOf } from '../../learning/evaluation/sums.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import { Cluster } from '../../parameter-server/client/cluster.js';
import type { GuardReport } from '../../parameter-server/rpc/generated/shard.js';
import type { Decoders } from '../../records/parser.js';
import type { Loss } from '../../records/spec.js';
import type { Batch } from '../../records/stream/batch.js';
import type { Edition } from '../../serving/editions.js';
import type { ModelSource } from '../../serving/predictor.js';
import type { ServingHold } from '../../training/serving-hold.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { openClients, type ShardGroup } from '../../training/shard-group.js';
import type { BatchResult } from '../../training/workers/batch-result.js';
import { canHold } from './can-hold.js';
import type { Drift } from './drift.js';
import { DriftDetector } from './drift.js';
import { GuardFolder } from './folder.js';
import { Hold } from './hold.js';
import type { GuardStatus, GuardView, TrialFigures } from './metrics.js';
import type { GuardConfig } from './settings.js';
import { Snapshots } from './snapshots.js';

/** Scores are summed this many rows at a time, so that no figure depends on the size of batches. */
const STRETCH = 100;

const isoOf = (time: number): string => new Date(time).toISOString();
const lossIn = (sums: Sums | undefined): number | undefined => (sums?.weight ? meanLoss(sums) : undefined);
const figuresOf = (sums: Sums): TrialFigures => ({
  loss: meanLoss(sums),
  meanPrediction: sums.predicted / sums.weight,
  meanLabel: sums.observed / sums.weight,
});

const HELD_ELSEWHERE: Problem = {
  code: 'guard_holding',
  severity: 'warning',
  cause: 'Another trainer’s guard holds, so this trainer neither serves nor publishes the model that they share.',
  remedy: 'Look at the status page of the trainer that holds. This one follows it.',
};

export type GuardEvent = ({ type: 'drift' } & Drift) | { type: 'held' | 'released'; reason: string };

export interface GuardParts {
  config: PipelineConfig;
  settings: GuardConfig;
  shards: ShardGroup;
  log: Log;
  onEvent(event: GuardEvent): void;
}

/** Watches the scores of one trainer: for drift, and for whether the live model is fit to be served. */
export class Guard implements GuardView, ServingHold {
  private detector: DriftDetector | undefined;
  private hold: Hold | undefined;
  private failedTrials = 0;
  private loss: Loss = 'logistic';
  private drifts = 0;
  private lastDrift: GuardStatus['lastDrift'];

  private constructor(private readonly parts: GuardParts) {}

  static async open(parts: GuardParts): Promise<Guard> {
    const guard = new Guard(parts);
    if (canHold(parts.settings)) guard.hold = await guard.openHold();
    return guard;
  }

  /** Whether the latest examples are suspect. */
  get isAlarmed(): boolean {
    return this.isHolding || this.hold?.breach !== undefined;
  }

  /** Whether callers must not get the live model: this guard holds, or that of another trainer of the same shards. */
  get isHolding(): boolean {
    return this.hold?.served !== undefined || this.isHeldElsewhere;
  }

  private get isHeldElsewhere(): boolean {
    const holders = this.parts.shards.cluster.statuses[0]?.holdingGuards ?? [];
    return this.hold !== undefined && holders.some((id) => id !== this.id);
  }

  /** It outlasts a restart, so that a trainer does not take its own earlier hold for another's. */
  private get id(): string | undefined {
    return this.hold?.parts.memory.id;
  }

  /** What the trainer's heartbeat tells the shards. */
  report(): GuardReport | undefined {
    return this.id ? { id: this.id, holding: this.hold?.served !== undefined } : undefined;
  }

  /** The last good snapshot, to answer from. */
  snapshot(): ModelSource | undefined {
    return this.hold?.parts.snapshots.good;
  }

  /** The same, to publish. */
  async snapshotEdition(): Promise<Edition | undefined> {
    return this.hold?.parts.snapshots.edition();
  }

  /** Call it whenever learning begins, or begins again. */
  begin(loss: Loss, decoders: Decoders): void {
    this.loss = loss;
    this.detector ??= new DriftDetector(loss, this.parts.settings.driftThreshold);
    this.hold?.begin(loss, decoders, this.parts.shards.cluster.statuses[0]);
  }

  /** During a hold, it has the snapshot score some of the batches too. */
  watch(batch: Batch): ((outcomes: BatchResult[]) => Promise<void>) | undefined {
    const compare = this.hold?.trial?.take(batch);
    const report = (error: unknown): void => {
      if (this.failedTrials++ === 0) this.parts.log.warn(`The guard cannot score its snapshot: ${messageOf(error)}`);
    };
    return compare && ((outcomes) => compare(outcomes).catch(report));
  }

  observe({ status: fate, epoch, scores }: BatchResult): void {
    if (fate !== 'new' || epoch > 0) return;
    const { hold } = this;
    const rows = scores.length / SCORE_WIDTH;
    for (let row = 0; row < rows; row += STRETCH) {
      const sums = sumsOf(this.loss, scores, row, Math.min(rows, row + STRETCH));
      hold?.add(sums);
      const drift = this.detector?.add(sums);
      if (!drift) continue;
      const { rise, examples } = drift;
      this.drifts++;
      this.lastDrift = { time: isoOf(Date.now()), rise };
      this.parts.log.warn(
        `Drift: beside a constant's, the loss has risen by ${rise.toPrecision(2)} in the last ${examples} examples`,
      );
      this.parts.onEvent({ type: 'drift', ...drift });
    }
    // A snapshot of a model that another trainer has found to be harmed would be no good one.
    if (this.isHeldElsewhere) hold?.parts.snapshots.discard();
    hold?.judge(!this.isHeldElsewhere);
  }

  /** Accepts the live model as it is. Returns whether this guard was holding. */
  async release(): Promise<boolean> {
    const { hold } = this;
    if (!hold?.served) return false;
    hold.accept('an operator has accepted it');
    await hold.parts.snapshots.saved();
    return true;
  }

  problems(): Problem[] {
    const { hold, snapshot } = this.hold?.parts.memory ?? {};
    if (!hold) return this.isHeldElsewhere ? [HELD_ELSEWHERE] : [];
    return [
      {
        code: 'guard_holding',
        severity: 'warning',
        cause:
          `Callers get the snapshot of ${snapshot?.examples} examples, and not the live model. ` +
          `The finding at the start of the hold was "${hold.reason}". The guard waits for ${this.hold?.awaiting}.`,
        remedy:
          'If the feed is broken, run "freshet pause", mend the feed, and run "freshet rollback". ' +
          'Run "freshet release" only if the change in the data is real, since callers then get the live model as it is.',
        since: isoOf(hold.since),
      },
    ];
  }

  status(): GuardStatus {
    const { drifts, lastDrift } = this;
    if (!this.hold) return { state: 'watching', drifts, lastDrift, holds: 0, failures: 0 };
    const { parts, window, bounds, breach, awaiting, holds } = this.hold;
    const { snapshot, hold } = parts.memory;
    const compared = this.hold.trial?.latest();
    return {
      state: hold ? 'holding' : snapshot ? 'armed' : 'unarmed',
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
      failures: parts.snapshots.failures + this.failedTrials,
    };
  }

  async close(): Promise<void> {
    await this.hold?.parts.snapshots.close();
  }

  private openFolder(): Promise<GuardFolder> {
    const { config, settings } = this.parts;
    if (settings.dir) return GuardFolder.open(settings.dir);
    return config.state.dir ? GuardFolder.openWithin(config.state.dir) : GuardFolder.openTemporary();
  }

  private async openHold(): Promise<Hold> {
    const { config, settings, shards, log, onEvent } = this.parts;
    const folder = await this.openFolder();
    try {
      const memory = { id: randomUUID(), pipeline: config.name, ...(await folder.recall()) };
      if (memory.pipeline !== config.name)
        throw usageError(
          `${folder.place} is the guard's folder of ${quote(String(memory.pipeline))}. Set guard.dir to another.`,
        );
      const cluster = new Cluster(await openClients(shards.connect));
      const snapshots = new Snapshots({ settings, memory, folder, cluster, log });
      await snapshots.restore();
      return new Hold({ settings, memory, snapshots, log, onChange: (type, reason) => onEvent({ type, reason }) });
    } catch (error) {
      await folder.close();
      throw error;
    }
  }
}
