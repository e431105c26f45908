import { failure } from '../../../base/errors.js';
import { mix } from '../../../records/features/hash.js';
import type { PassStart, PassSums } from '../generated/darlin.js';
import type { BlockPlan } from './plan.js';
import type { DarlinSettings } from './settings.js';

/** The KKT filter's slack is this ratio times the last pass's worst violation at zero, divided by the examples. */
const SLACK_RATIO = 10;
/** Every feature is reactivated each time that the violation has fallen by this factor. */
const RECHECK_FACTOR = 10;
const MAX_MOMENTUM = 0.95;
const PASSES_REMEMBERED = 5;
/**
 * The remaining gain is about the last pass's gain times the passes so far, so a short run may stop at a larger gain
 * per pass.
 */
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

/** Chooses each pass's parameters, and when to stop. Every worker receives the same sums, and so decides the same. */
export class PassSchedule {
  isConverged = false;
  next: PassStart;
  /** The objectives of the last few passes. */
  private readonly objectives: number[] = [];
  /** Passes since the objective last rose. */
  private streak = 0;
  private violationAtFullPass = Infinity;

  constructor(
    private readonly settings: DarlinSettings,
    private readonly plan: BlockPlan,
    /** Starts at the passes of an earlier run, if this run resumes it. */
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

  /** Returns the order of the blocks in the next pass. */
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

  /** Takes the sums of the pass that began with `next`, and plans the following pass. */
  finishPass({ loss, norm, violations, worstAtZero, nonzero, active, keys }: PassSums): PassReport {
    const { l1, tolerance, activeSet } = this.settings;
    const last = this.next;
    const objective = loss + l1 * norm;
    if (!Number.isFinite(objective + violations))
      throw failure('The objective is no longer finite. Scale down the largest feature values and example weights.');
    const violation = objective > 0 ? violations / objective : 0;
    const hasRisen = objective > (this.objectives.at(-1) ?? Infinity) * (1 + NOISE);
    // In a narrow valley each feature alone seems converged, while momentum still lowers the objective.
    const gainPerPass = ((this.objectives[0] ?? objective) - objective) / Math.max(1, this.objectives.length);
    const allowed = (tolerance * LONG_RUN) / Math.max(SHORT_RUN, Math.min(LONG_RUN, this.passes));
    const isSettled = violation <= tolerance && gainPerPass <= Math.max(allowed, NOISE) * objective;
    this.objectives.push(objective);
    if (this.objectives.length > PASSES_REMEMBERED) this.objectives.shift();
    const wasFullPass = last.reactivates || last.slack === Infinity;
    this.isConverged = wasFullPass && isSettled;
    if (wasFullPass) this.violationAtFullPass = violation;
    this.streak = hasRisen ? 0 : this.streak + 1;
    this.passes++;
    this.next = {
      l1,
      rate: hasRisen && last.momentum === 0 ? last.rate / 2 : last.rate,
      // Nesterov's sequence, started again whenever the objective rises (O'Donoghue and Candès, 2015).
      momentum: Math.fround(Math.max(0, Math.min(MAX_MOMENTUM, (this.streak - 1) / (this.streak + 2)))),
      slack: activeSet ? (SLACK_RATIO * worstAtZero) / this.plan.examples : Infinity,
      reactivates: isSettled || violation <= this.violationAtFullPass / RECHECK_FACTOR,
    };
    return { passes: this.passes, objective, nonzero, active, keys, violation };
  }
}
