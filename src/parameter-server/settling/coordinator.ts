import { interruption } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { ModelHeader } from '../../learning/model.js';
import type { ModelSpec } from '../../records/spec.js';
import { type Cluster, servedSpecOf } from '../client/cluster.js';
import { settleAll } from '../client/shard-client.js';
import { championOf, examplesOf, isSame } from '../model-set.js';
import type { ModelEntry, Settings, SettlingMark } from '../rpc/generated/shard.js';
import { featureChanges } from './feature-changes.js';
import { formerModelIn, isSettling, markIn } from './mark.js';
import { settlingReportOf, shortened } from './report.js';

const LOG_EVERY_MS = 60_000;

/** What this trainer's guard, if it has one, thinks of the live model. */
interface GuardView {
  readonly isHolding: boolean;
  readonly isAlarmed: boolean;
}

const ended = (mark: SettlingMark): SettlingMark => ({ ...mark, former: undefined, changes: [] });

/** Describes the former model. It keeps its features, but reads records in the layout that they have now. */
function entryOf(entry: ModelEntry, spec: ModelSpec, { feed }: ModelSpec): ModelEntry {
  return { ...entry, spec: JSON.stringify({ ...spec, feed }), before: [] };
}

/** A trainer's part: it begins a wait when the champion's features change, and ends it on shard 0's evidence. */
export class SettlingCoordinator {
  /** The changes that were last logged. It is empty while callers get the live model. */
  private announced = '';
  private progressLoggedAt = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly log: Log,
    private readonly guard: GuardView | undefined,
    private readonly onServedModelChanged: () => Promise<void>,
  ) {}

  /** Gives the shards new settings, after any wait that they need has begun. `seed` is about to be loaded. */
  async configure(settings: Settings, seed: ModelHeader | undefined): Promise<void> {
    const { cluster } = this;
    const proposal = this.plan(settings, seed);
    // A wait ends only after the settings are back, and begins before they change.
    if (proposal?.former) await this.propose(proposal);
    await cluster.configure(settings);
    if (proposal && !proposal.former) await this.propose(proposal);
    await this.spread(markIn(cluster.statuses));
    await this.announce();
  }

  /** Call this after each heartbeat. */
  async review(): Promise<void> {
    const { statuses } = this.cluster;
    const report = settlingReportOf(statuses);
    if (markIn(statuses).former && !report) await this.end('a shard has lost its part of the former model');
    else if (report?.awaiting === 'nothing' && !this.guard?.isAlarmed) await this.end('it has settled');
    else if (report?.isOverdue) await this.end('the wait has reached its limit');
    else await this.spread(markIn(statuses));
    await this.announce();
    this.logProgress();
  }

  /** Ends a wait with the model as it is. Returns whether there was one. */
  async release(reason: string): Promise<boolean> {
    if (!markIn(this.cluster.statuses).former) return false;
    await this.end(reason);
    return true;
  }

  /** Returns the mark that the settings call for, unless that is the current one. */
  private plan(settings: Settings, seed: ModelHeader | undefined): SettlingMark | undefined {
    const { statuses, championState } = this.cluster;
    const mark = markIn(statuses);
    const champion = championOf(settings, championState);
    const before = this.modelBefore(champion, seed);
    if (!before) return undefined;
    const { entry, spec, examples } = before;
    const after = { ...servedSpecOf(champion, statuses), laterColumns: spec.laterColumns };
    const { changes, retired } = featureChanges(spec, after, mark.retired);
    const next = { ...mark, revision: mark.revision + 1, retired };
    // A trainer may have stopped between beginning a wait and loading its seed.
    const isEmpty = statuses.every((status) => status.examples === 0);
    const former = isEmpty ? undefined : formerModelIn(statuses);
    if (changes.length === 0 && isEmpty && mark.former) return ended(next);
    // A seed's wait begins before the layout of the topic's records is known.
    if (former && !isSame(former.spec.feed, after.feed)) next.former = entryOf(former.entry, former.spec, after);
    if (changes.length === 0) return next.former === mark.former ? undefined : next;
    if (former) {
      const hasLearned = statuses.some((status) => examplesOf(status, champion.id) > former.examples);
      const isUndone = !hasLearned && featureChanges(former.spec, after).changes.length === 0;
      return isUndone ? ended(next) : { ...next, changes: shortened([...new Set([...changes, ...mark.changes])]) };
    }
    // The live weights are suspect, and the hold lasts until the changed model is as good as the guard's snapshot.
    if (this.guard?.isHolding) return ended(next);
    return {
      ...next,
      waits: mark.waits + 1,
      former: entryOf(entry, spec, after),
      examples,
      since: Date.now(),
      changes: shortened(changes),
    };
  }

  /** Returns the champion as callers would get it without the change, if it has any weights. */
  private modelBefore(
    champion: ModelEntry,
    seed: ModelHeader | undefined,
  ): { entry: ModelEntry; spec: ModelSpec; examples: number } | undefined {
    const { statuses, settings, championState } = this.cluster;
    const examples = Math.max(...statuses.map((status) => examplesOf(status, champion.id)));
    if (examples === 0 || !settings)
      return seed && { entry: champion, spec: seed.spec, examples: Math.max(1, seed.examples) };
    const entry = championOf(settings, championState);
    return { entry, spec: servedSpecOf(entry, statuses), examples };
  }

  private async propose(mark: SettlingMark): Promise<void> {
    await this.spread(mark);
    if (!isSame(markIn(this.cluster.statuses), mark)) throw interruption('another trainer has changed the features');
  }

  /** Sends a mark to the shards that lack it. Of two marks with one revision, the first to reach shard 0 wins. */
  private async spread(mark: SettlingMark): Promise<void> {
    const { cluster } = this;
    const send = async (index: number, settle: SettlingMark): Promise<void> => {
      const status = cluster.statuses[index];
      const hasState = status.lineage !== undefined;
      if (!hasState || markIn([status]).revision >= settle.revision) return;
      const updated = await cluster.shards[index].ask({ settle });
      cluster.statuses = cluster.statuses.with(index, updated);
    };
    await send(0, mark);
    const first = markIn(cluster.statuses.slice(0, 1));
    await settleAll(cluster.shards.map((_, index) => send(index, first.revision >= mark.revision ? first : mark)));
  }

  private async end(reason: string): Promise<void> {
    const { statuses } = this.cluster;
    const mark = markIn(statuses);
    const { examples, calibration } = settlingReportOf(statuses) ?? {};
    await this.spread({ ...ended(mark), revision: mark.revision + 1 });
    await this.announce({ reason, examples, calibration: calibration && Number(calibration.toFixed(3)) });
  }

  /** Another trainer may have begun or ended the wait. */
  private async announce(ending = {}): Promise<void> {
    const { statuses } = this.cluster;
    const { changes, examples } = markIn(statuses);
    const previous = this.announced;
    this.announced = isSettling(statuses) ? changes.join('; ') : '';
    if (this.announced === previous) return;
    if (this.announced === '') {
      this.log.info('The changed model is now served', ending);
      return this.onServedModelChanged();
    }
    this.progressLoggedAt = Date.now();
    this.log.warn('The features have changed. Callers get the former model until the changed one has settled', {
      changes: this.announced,
      servedExamples: examples,
    });
  }

  private logProgress(): void {
    const report = settlingReportOf(this.cluster.statuses);
    if (!report || Date.now() - this.progressLoggedAt < LOG_EVERY_MS) return;
    this.progressLoggedAt = Date.now();
    const { examples, maxExamples, calibration, awaiting } = report;
    const rounded = calibration && Number(calibration.toFixed(3));
    this.log.info('The changed model is settling', { examples, maxExamples, calibration: rounded, awaiting });
  }
}
