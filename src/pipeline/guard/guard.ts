import { join } from 'node:path';
import { canHold, type GuardConfig } from '../../config/guard.js';
import type { PipelineConfig } from '../../config/schema.js';
import { messageOf, quote, usageError } from '../../errors.js';
import { DriftDetector } from '../../evaluation/drift.js';
import { meanLoss, type Sums, sumsOf } from '../../evaluation/sums.js';
import type { Loss } from '../../features/spec.js';
import type { Decoders } from '../../formats/parser.js';
import type { Problem } from '../../health.js';
import type { Log } from '../../log.js';
import { SCORE_WIDTH } from '../../models/wire.js';
import type { Commands } from '../../serving/commands.js';
import type { ModelSource } from '../../serving/predictor.js';
import type { Edition } from '../../serving/publisher.js';
import { Cluster } from '../../shards/cluster.js';
import type { GuardStatus, GuardView } from '../../telemetry/guard-view.js';
import type { Batch } from '../../workers/batch.js';
import type { Outcome } from '../../workers/outcome.js';
import type { GuardEvent } from '../run-contract.js';
import { openClients, type ShardGroup } from '../shard-group.js';
import { GuardFolder } from './folder.js';
import { Hold } from './hold.js';
import { Snapshots } from './snapshots.js';

/** Scores are summed this many rows at a time, so that no figure depends on the size of batches. */
const STRETCH = 100;

const isoOf = (time: number): string => new Date(time).toISOString();
const lossIn = (sums: Sums | undefined): number | undefined => (sums?.weight ? meanLoss(sums) : undefined);

export interface GuardParts {
  config: PipelineConfig;
  settings: GuardConfig;
  shards: ShardGroup;
  log: Log;
  onEvent(event: GuardEvent): void;
}

/** Watches the scores of one trainer: for drift, and for whether the live model is fit to be served. */
export class Guard implements GuardView {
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
    return Boolean(this.hold?.served ?? this.hold?.breach);
  }

  /** What answers in place of the live model, if anything. */
  standIn(): ModelSource | undefined {
    return this.hold?.served;
  }

  /** What is published in its place. */
  async edition(): Promise<Edition | undefined> {
    return this.hold?.served && this.hold.parts.snapshots.edition();
  }

  /** Call it whenever learning begins, or begins again. */
  begin(loss: Loss, decoders: Decoders): void {
    this.loss = loss;
    this.detector ??= new DriftDetector(loss, this.parts.settings.driftThreshold);
    this.hold?.begin(loss, decoders, this.parts.shards.cluster.statuses[0]);
  }

  /** During a hold, it has the snapshot score some of the batches too. */
  watch(batch: Batch): ((outcomes: Outcome[]) => Promise<void>) | undefined {
    const compare = this.hold?.trial?.take(batch);
    const report = (error: unknown): void => {
      if (this.failedTrials++ === 0) this.parts.log.warn(`The guard cannot score its snapshot: ${messageOf(error)}`);
    };
    return compare && ((outcomes) => compare(outcomes).catch(report));
  }

  observe({ fate, epoch, scores }: Outcome): void {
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
    hold?.judge();
  }

  commands(): Commands {
    const run: Commands[string]['run'] = async () => {
      const { hold } = this;
      if (!hold?.served) return { message: 'Serving was not held.', released: false };
      hold.accept('an operator has accepted it');
      await hold.parts.snapshots.saved();
      return { message: 'Serving is released to the live model.', released: true };
    };
    return { release: { run } };
  }

  problems(): Problem[] {
    const { hold, snapshot } = this.hold?.parts.memory ?? {};
    if (!hold) return [];
    return [
      {
        code: 'guard_holding',
        severity: 'warning',
        cause:
          `Callers get the snapshot of ${snapshot?.examples} examples, and not the live model. ` +
          `When the hold began, ${hold.reason}. The guard waits for ${this.hold?.awaiting}.`,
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
    return {
      state: hold ? 'holding' : snapshot ? 'armed' : 'unarmed',
      loss: lossIn(window.total()),
      usualLoss: lossIn(bounds.usual),
      hold: hold && { since: isoOf(hold.since), reason: hold.reason, awaiting },
      snapshot: snapshot && { time: isoOf(snapshot.time), examples: snapshot.examples },
      ...{ breach, drifts, lastDrift, holds, failures: parts.snapshots.failures + this.failedTrials },
    };
  }

  async close(): Promise<void> {
    await this.hold?.parts.snapshots.close();
  }

  private async openHold(): Promise<Hold> {
    const { config, settings, shards, log, onEvent } = this.parts;
    const place = settings.dir ?? (config.state.dir && join(config.state.dir, 'guard'));
    if (!place && config.shards.addresses) log.warn('Without guard.dir, a hold ends when this trainer restarts');
    const folder = await GuardFolder.open(place);
    try {
      const memory = { pipeline: config.name, ...(await folder.recall()) };
      if (memory.pipeline !== config.name)
        throw usageError(
          `${place} is the guard's folder of ${quote(String(memory.pipeline))}. Set guard.dir to another.`,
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
