import { failure } from '../../../base/errors.js';
import { mix } from '../../../records/features/hash.js';
import type { PassStart, PassSums } from '../generated/darlin.js';
import type { BlockPlan } from './plan.js';
import type { DarlinSettings } from './settings.js';

/** The KKT filter's slack is this many times the last pass's worst violation at zero, over the examples. */
const SLACK_RATIO = 10;
/** Every feature is looked at again each time that the violation has fallen by this factor. */
const RECHECK_FACTOR = 10;
const MAX_MOMENTUM = 0.95;
const PASSES_REMEMBERED = 5;
/** What remains is about the last pass's gain times the passes so far, so a run that is still short may gain more. */
const SHORT_RUN = 25;
const LONG_RUN = 100;
/** A smaller rise of the objective is rounding. */
const NOISE = 1e-7;

export interface PassReport {
  passes: number;
  objective: number;
  nonzero: number;
  active: number;
  keys: number;
  violation: number;
}

/** Decides how each pass goes, and when to stop. Every worker hears the same sums, and so decides the same. */
export class PassSchedule {
  isConverged = false;
  next: PassStart;
  /** Of the last few passes. */
  private readonly objectives: number[] = [];
  /** Passes since the objective last rose. */
  private streak = 0;
  private checkedAt = Infinity;

  constructor(
    private readonly settings: DarlinSettings,
    private readonly plan: BlockPlan,
    /** Those of an earlier run, where this one resumes. */
    public passes: number,
  ) {
    // A delayed block does not see the steps of those in flight, which correct the same rows as it does.
    const unseen = Math.min(settings.maxDelay, plan.blocks.length - 1) * plan.density;
    this.next = {
      l1: settings.l1,
      rate: 1 / (1 + Math.max(0, unseen)),
      momentum: 0,
      slack: Infinity,
      reactivates: true,
    };
  }

  get isOver(): boolean {
    return this.isConverged || (this.objectives.length > 0 && this.passes >= this.settings.maxPasses);
  }

  /** The blocks of the next pass. */
  order(): number[] {
    const order = this.plan.blocks.map((_, block) => block);
    if (this.passes === 0) return order;
    const stream = mix(mix(this.settings.seed) + this.passes);
    for (let at = order.length - 1; at > 0; at--) {
      const other = (mix(stream + Math.imul(at, 0x9e3779b1)) >>> 0) % (at + 1);
      [order[at], order[other]] = [order[other], order[at]];
    }
    return order;
  }

  /** Takes the sums of the pass that `next` began. */
  finishPass({ loss, norm, violations, worstAtZero, nonzero, active, keys }: PassSums): PassReport {
    const { l1, tolerance, activeSet } = this.settings;
    const last = this.next;
    const objective = loss + l1 * norm;
    if (!Number.isFinite(objective + violations))
      throw failure('The objective is no longer finite. Scale down the largest feature values and example weights.');
    const violation = objective > 0 ? violations / objective : 0;
    const hasRisen = objective > (this.objectives.at(-1) ?? Infinity) * (1 + NOISE);
    // Along a valley each feature looks settled on its own, while momentum still makes headway.
    const headway = ((this.objectives[0] ?? objective) - objective) / Math.max(1, this.objectives.length);
    const allowed = (tolerance * LONG_RUN) / Math.max(SHORT_RUN, Math.min(LONG_RUN, this.passes));
    const isSettled = violation <= tolerance && headway <= Math.max(allowed, NOISE) * objective;
    if (this.objectives.push(objective) > PASSES_REMEMBERED) this.objectives.shift();
    const wasWhole = last.reactivates || last.slack === Infinity;
    this.isConverged = wasWhole && isSettled;
    if (wasWhole) this.checkedAt = violation;
    this.streak = hasRisen ? 0 : this.streak + 1;
    this.passes++;
    this.next = {
      l1,
      rate: hasRisen && last.momentum === 0 ? last.rate / 2 : last.rate,
      // Nesterov's sequence, started again whenever the objective rises (O'Donoghue and Candès, 2015).
      momentum: Math.fround(Math.max(0, Math.min(MAX_MOMENTUM, (this.streak - 1) / (this.streak + 2)))),
      slack: activeSet ? (SLACK_RATIO * worstAtZero) / this.plan.examples : Infinity,
      reactivates: isSettled || violation <= this.checkedAt / RECHECK_FACTOR,
    };
    return { passes: this.passes, objective, nonzero, active, keys, violation };
  }
}
