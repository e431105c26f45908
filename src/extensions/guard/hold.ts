import type { Log } from '../../base/log.js';
import { addSums, areSums, meanLoss, noSums, type Sums, SumsWindow } from '../../learning/evaluation/sums.js';
import type { Status } from '../../parameter-server/rpc/generated/shard.js';
import type { Decoders } from '../../records/parser.js';
import type { Loss } from '../../records/spec.js';
import type { ModelSource, Weights } from '../../serving/predictor.js';
import { type Bounds, breachOf, hasCaughtUp, isFeedSound, isWithin } from './bounds.js';
import type { GuardMemory } from './folder.js';
import type { GuardConfig } from './settings.js';
import { ShadowEvaluation } from './shadow-evaluation.js';
import type { Snapshots } from './snapshots.js';

/** The usual figures are those of about this many windows before the latest. */
const USUAL_WINDOWS = 10;
/** A stretch with so many times the usual loss holds a wild value, which would blunt the bounds for hundreds of windows. */
const WILD = 100;
const WITHIN_BOUNDS = 'the figures to come within their bounds';

export interface HoldParts {
  settings: GuardConfig;
  memory: GuardMemory;
  snapshots: Snapshots;
  log: Log;
  onChange(type: 'held' | 'released', reason: string): void;
}

/** Decides when serving holds on the last good snapshot, and when it is released. Both take effect at once. */
export class Hold {
  readonly window: SumsWindow;
  trial: ShadowEvaluation | undefined;
  breach: string | undefined;
  awaiting = 'more examples';
  holds = 0;
  private decoders: Decoders = {};
  private hasWarned = false;

  constructor(readonly parts: HoldParts) {
    this.window = new SumsWindow(parts.settings.windowExamples);
    const { hold } = parts.memory;
    if (hold) parts.log.warn(`Serving still holds on its snapshot, since ${new Date(hold.since).toISOString()}`);
  }

  get bounds(): Bounds {
    const { settings, memory } = this.parts;
    const isKnown = (memory.usual?.examples ?? 0) >= settings.windowExamples / 2;
    return { ...settings, usual: isKnown ? memory.usual : undefined };
  }

  get served(): ModelSource | undefined {
    return this.parts.memory.hold && this.parts.snapshots.good;
  }

  /** Call it whenever learning begins, or begins again. */
  begin(loss: Loss, decoders: Decoders, { generation, examples }: Status): void {
    const { memory, snapshots } = this.parts;
    const { snapshot, hold } = memory;
    // A rollback is an operator's word that what was learned since was not good, whatever its figures were.
    const wasUndone = snapshot && snapshot.generation < generation && snapshot.examples > examples;
    if (memory.loss && memory.loss !== loss) this.accept('the model has another loss');
    else if (wasUndone && !hold) this.accept('the shards were rolled back');
    memory.loss = loss;
    this.decoders = decoders;
    snapshots.discard();
    this.startTrial();
  }

  add(sums: Sums): void {
    const { memory, settings, snapshots } = this.parts;
    const size = USUAL_WINDOWS * settings.windowExamples;
    for (const retired of this.window.add(sums))
      if (this.isUsual(retired)) memory.usual = addSums(memory.usual ?? noSums(), retired, 1 - retired.examples / size);
    snapshots.count(sums.examples);
  }

  /** Call it after each batch's `add`s. */
  judge(mayTakeSnapshot = true): void {
    const { window, bounds } = this;
    const { settings, memory, snapshots, log } = this.parts;
    const latest = window.total();
    const breach = latest.examples >= settings.windowExamples / 10 ? breachOf(latest, bounds) : undefined;
    // What the two models scored before the figures came back within their bounds says nothing of them now.
    // But figures that hover at a bound would never leave a whole window for `acceptAfter` to go by.
    if (this.breach && !breach && !this.isOverdue) this.trial?.clear();
    this.breach = breach;
    if (breach) snapshots.discard();
    if (memory.hold) this.judgeRecovery();
    else if (breach && memory.snapshot) this.hold(breach);
    else if (breach && window.isFull && !this.hasWarned) {
      this.hasWarned = true;
      log.warn(`The guard has no good snapshot to hold on, and ${breach}. If that is usual, widen the bound.`);
    } else if (mayTakeSnapshot && window.isFull && isWithin(latest, bounds)) snapshots.advance();
  }

  /** Takes the live model and its data as they are: nothing from before is a standard any longer. */
  accept(reason: string): void {
    const { memory, snapshots } = this.parts;
    memory.usual = this.breach = undefined;
    this.window.clear();
    snapshots.forget();
    if (memory.hold) this.release(reason);
    else snapshots.save();
  }

  private get isOverdue(): boolean {
    const { memory, settings } = this.parts;
    return memory.hold !== undefined && Date.now() - memory.hold.since >= settings.acceptAfter;
  }

  /** Without a snapshot no hold can come and end in a new standard, so then any level may become the usual one. */
  private isUsual(sums: Sums): boolean {
    const { hold, snapshot, usual } = this.parts.memory;
    const isWild = snapshot && usual && meanLoss(sums) > WILD * meanLoss(usual);
    return !hold && !isWild && areSums(sums);
  }

  private judgeRecovery(): void {
    const { bounds, breach } = this;
    const { memory } = this.parts;
    const comparison = this.trial?.comparison();
    if (breach || (comparison && !isWithin(comparison.live, bounds))) this.awaiting = WITHIN_BOUNDS;
    else if (!comparison) this.awaiting = 'more examples';
    else if (!isFeedSound(comparison.snapshot, bounds, memory.loss as Loss))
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
    const { memory, snapshots, log, onChange } = this.parts;
    memory.hold = { since: Date.now(), reason };
    snapshots.save();
    this.holds++;
    this.awaiting = WITHIN_BOUNDS;
    this.startTrial();
    log.warn(`Serving holds on the snapshot of ${memory.snapshot?.examples} examples: ${reason}`);
    onChange('held', reason);
  }

  private release(reason: string): void {
    const { memory, snapshots, log, onChange } = this.parts;
    memory.hold = this.trial = undefined;
    snapshots.save();
    log.info(`Serving is released to the live model: ${reason}`);
    onChange('released', reason);
  }

  private startTrial(): void {
    const predictor = this.served?.current();
    const { windowExamples } = this.parts.settings;
    this.trial?.clear();
    this.trial ??=
      predictor && new ShadowEvaluation(predictor.spec, predictor.weights as Weights, this.decoders, windowExamples);
  }
}
