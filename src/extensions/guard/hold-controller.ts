import type { Log } from '../../base/log.js';
import { areSums, meanLoss, type ScoreSums, SumsWindow } from '../../learning/evaluation/sums.js';
import type { Status } from '../../parameter-server/rpc/generated/shard.js';
import type { Decoders } from '../../records/parser.js';
import type { Loss } from '../../records/spec.js';
import type { ModelSource, Weights } from '../../serving/predictor.js';
import { type Bounds, breachOf, hasCaughtUp, isDataHealthy, isWithin } from './bounds.js';
import { EarlyWindow } from './early-window.js';
import type { StoredGuardState } from './folder.js';
import type { GuardConfig } from './settings.js';
import { ShadowEvaluation } from './shadow-evaluation.js';
import type { Snapshots } from './snapshots.js';
import { knownUsual, withRetired } from './usual.js';

/** This many times the baseline loss marks an outlier, which would loosen the bounds for hundreds of windows. */
const OUTLIER_FACTOR = 100;
const WITHIN_BOUNDS = 'the figures to come within their bounds';

export interface HoldContext {
  settings: GuardConfig;
  stored: StoredGuardState;
  snapshots: Snapshots;
  log: Log;
  /** Whether callers get the model from before a change of features. Corrupt data cannot reach them meanwhile. */
  isSettling?(): boolean;
  onChange(type: 'held' | 'released', reason: string): void;
}

/** Decides when to serve the last good snapshot in place of the live model (a hold), and when to release the hold. */
export class HoldController {
  readonly window: SumsWindow;
  shadow: ShadowEvaluation | undefined;
  breach: string | undefined;
  awaiting = 'more examples';
  holds = 0;
  private readonly early: EarlyWindow;
  private decoders: Decoders = {};
  private hasWarned = false;

  constructor(readonly context: HoldContext) {
    this.window = new SumsWindow(context.settings.windowExamples);
    this.early = new EarlyWindow(context.settings, context.stored);
    const { hold } = context.stored;
    if (hold)
      context.log.warn('The hold continues: serving the snapshot', { since: new Date(hold.since).toISOString() });
  }

  get bounds(): Bounds {
    const { settings, stored } = this.context;
    return { ...settings, usual: knownUsual(stored.usual, settings) };
  }

  get served(): ModelSource | undefined {
    return this.context.stored.hold && this.context.snapshots.good;
  }

  /** Call it whenever learning starts or resumes. */
  begin(loss: Loss, decoders: Decoders, { generation, examples }: Status): void {
    const { stored, snapshots } = this.context;
    const { snapshot, hold } = stored;
    // A rollback means that an operator has rejected what was learned since, so a later snapshot is not a good one.
    const wasRolledBack = snapshot && snapshot.generation < generation && snapshot.examples > examples;
    if (stored.loss && stored.loss !== loss) this.accept('the model has another loss');
    else if (wasRolledBack && !hold) this.accept('the shards were rolled back');
    stored.loss = loss;
    this.decoders = decoders;
    snapshots.discard();
    this.startShadowEvaluation();
  }

  add(sums: ScoreSums, scoredAt = Infinity): void {
    const { stored, settings, snapshots } = this.context;
    // Under early learning scores come a window late, and must not start a hold for what has been dealt with since.
    if (this.context.isSettling?.()) stored.judgesFrom = Date.now();
    if (scoredAt < (stored.judgesFrom ?? 0)) return;
    for (const retired of this.window.add(sums))
      if (this.belongsInBaseline(retired, stored.usual)) stored.usual = withRetired(stored.usual, retired, settings);
    snapshots.count(sums.examples, scoredAt);
  }

  /** Takes scores against early labels. */
  addEarly(sums: ScoreSums, seed: number): void {
    const { stored, snapshots } = this.context;
    this.early.add(sums, seed, (retired, usual) => this.belongsInBaseline(retired, usual));
    // Some damage shows only in complete labels, but a guard without a snapshot cannot wait for those.
    if (!stored.snapshot) snapshots.count(sums.examples);
  }

  /** Call it once for each batch, after `add`. */
  evaluate(mayTakeSnapshot = true): void {
    const { window, early, bounds } = this;
    const { settings, stored, snapshots, log } = this.context;
    const latest = window.total();
    const isJudged = latest.examples >= settings.windowExamples / 10;
    const breach = (isJudged ? breachOf(latest, bounds) : undefined) ?? early.breach();
    const isFull = window.isFull || early.isFull;
    // Scores from during a breach say nothing about the models after it, so the comparison restarts. Once `acceptAfter`
    // has passed it does not restart, since a loss that hovers at a bound would never fill a window.
    if (this.breach && !breach && !this.isOverdue) this.shadow?.clear();
    this.breach = breach;
    if (breach) snapshots.discard();
    if (stored.hold) this.evaluateRecovery();
    else if (this.context.isSettling?.()) snapshots.discard();
    else if (breach && stored.snapshot) this.hold(breach);
    else if (breach && isFull && !this.hasWarned) {
      this.hasWarned = true;
      log.warn('A bound is broken, but the guard has no good snapshot to serve. If this is normal, widen the bound', {
        breach,
      });
    } else if (mayTakeSnapshot && isFull && this.isWithinBounds(latest)) snapshots.advance();
  }

  /** Accepts the live model and its data as they are, and discards the baseline and the snapshot. */
  accept(reason: string): void {
    const { stored, snapshots } = this.context;
    stored.usual = undefined;
    stored.judgesFrom = Date.now();
    this.breach = undefined;
    this.window.clear();
    this.early.clear();
    snapshots.forget();
    if (stored.hold) this.release(reason);
    else snapshots.save();
  }

  private get isOverdue(): boolean {
    const { stored, settings } = this.context;
    return stored.hold !== undefined && Date.now() - stored.hold.since >= settings.acceptAfter;
  }

  /** After an acceptance there may be only early labels to judge. */
  private isWithinBounds(latest: ScoreSums): boolean {
    return (latest.examples === 0 || isWithin(latest, this.bounds)) && this.early.isWithinBounds();
  }

  /** Without a snapshot there can be no hold whose end resets the baseline, so outliers are then admitted too. */
  private belongsInBaseline(sums: ScoreSums, usual: ScoreSums | undefined): boolean {
    const { hold, snapshot } = this.context.stored;
    const isOutlier = snapshot && usual && meanLoss(sums) > OUTLIER_FACTOR * meanLoss(usual);
    return !hold && !this.context.isSettling?.() && !isOutlier && areSums(sums);
  }

  private evaluateRecovery(): void {
    const { bounds, breach } = this;
    const { stored } = this.context;
    const comparison = this.shadow?.comparison();
    if (breach || (comparison && !isWithin(comparison.live, bounds))) this.awaiting = WITHIN_BOUNDS;
    else if (!comparison) this.awaiting = 'more examples';
    else if (!isDataHealthy(comparison.snapshot, bounds, stored.loss as Loss))
      this.awaiting = 'labels that fit the snapshot again';
    else if (!hasCaughtUp(comparison)) this.awaiting = 'the live model to catch up with the snapshot';
    else this.release('it has recovered');
    if (
      comparison &&
      this.isOverdue &&
      hasCaughtUp(comparison) &&
      isWithin(comparison.live, { ...bounds, usual: undefined })
    )
      this.accept('guard.acceptAfter has passed, so the change is taken as real');
  }

  private hold(reason: string): void {
    const { stored, snapshots, log, onChange } = this.context;
    stored.hold = { since: Date.now(), reason };
    snapshots.save();
    this.holds++;
    this.awaiting = WITHIN_BOUNDS;
    this.startShadowEvaluation();
    log.warn('Hold started: serving the last good snapshot', { snapshotExamples: stored.snapshot?.examples, reason });
    onChange('held', reason);
  }

  private release(reason: string): void {
    const { stored, snapshots, log, onChange } = this.context;
    stored.hold = undefined;
    this.shadow = undefined;
    snapshots.save();
    log.info('Hold released: serving the live model', { reason });
    onChange('released', reason);
  }

  private startShadowEvaluation(): void {
    const predictor = this.served?.current();
    const { windowExamples } = this.context.settings;
    this.shadow?.clear();
    this.shadow ??=
      predictor && new ShadowEvaluation(predictor.spec, predictor.weights as Weights, this.decoders, windowExamples);
  }
}
