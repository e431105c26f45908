import { bytesOf, floatsOf } from '../../../base/vectors.js';
import type { PassStart, PassSums, Solved } from '../generated/darlin.js';
import type { PreparedData } from './preprocess.js';
import { type PassReport, PassSchedule } from './schedule.js';
import type { DarlinSettings } from './settings.js';
import { ReplyQueue, type ShardSession } from './shard-session.js';

const PRIORITY_SWEEPS = 5;
const MAX_FLOAT = 3e38;

export interface DescentResult extends PassReport {
  isConverged: boolean;
}

/** A worker's side of delayed block proximal descent: Li et al., "Scaling distributed machine learning with the parameter server" (2014). */
export class Descent {
  private readonly replies = new ReplyQueue();

  constructor(
    private readonly session: ShardSession,
    private readonly prepared: PreparedData,
    private readonly settings: DarlinSettings,
  ) {}

  async run(passesBefore: number, report: (pass: PassReport) => void): Promise<DescentResult> {
    const { settings } = this;
    const { plan } = this.prepared;
    const schedule = new PassSchedule(settings, plan, passesBefore);
    this.recomputeMargins();
    const priority = plan.blocks.flatMap(({ isPriority }, block) => (isPriority ? [block] : []));
    for (let sweep = 0; sweep < PRIORITY_SWEEPS && priority.length > 0 && passesBefore === 0; sweep++)
      await this.sweep({ ...schedule.next, rate: 1 }, priority, 0);
    for (;;) {
      await this.sweep(schedule.next, schedule.order(), settings.maxDelay);
      const pass = schedule.finishPass(await this.sum());
      report(pass);
      if (!schedule.isOver) continue;
      this.recomputeMargins();
      const { loss, norm } = await this.sum();
      return { ...pass, objective: loss + settings.l1 * norm, isConverged: schedule.isConverged };
    }
  }

  private recomputeMargins(): void {
    this.prepared.matrix.setWeights(this.prepared.blockStates.map(({ state }) => state.weights));
  }

  /** A block starts once every earlier block, except the last `delay`, has been applied. */
  private async sweep(begin: PassStart, order: number[], delay: number): Promise<void> {
    const { matrix, blockStates } = this.prepared;
    const begun = this.session.callAll(() => ({ begin }));
    await this.replies.add(
      begun.then(() => () => {}),
      1,
    );
    for (const { state } of blockStates) state.beginPass(begin);
    if (begin.reactivates) matrix.includeInactive();
    matrix.extrapolate(begin.momentum);
    for (const block of order) {
      if (blockStates[block].parts.length === 0) continue;
      await this.replies.add(
        this.push(block).then((answers) => () => this.apply(block, answers)),
        delay,
      );
    }
    await this.replies.drain();
  }

  private push(block: number): Promise<Solved[]> {
    const { matrix, blockStates } = this.prepared;
    const { state, parts } = blockStates[block];
    const { active, radii } = state;
    const { radii: kernelRadii, sums } = matrix;
    if (matrix.blocks[block].values) kernelRadii.set(radii);
    else for (let at = 0; at < active.length; at++) if (active[at]) kernelRadii[at] = Math.exp(Math.min(60, radii[at]));
    matrix.gradients(block);
    return Promise.all(
      parts.map(({ shard, start, end, keys }) => {
        let count = 0;
        for (let at = start; at < end; at++) count += active[at];
        const gradients = new Float32Array(count);
        const curvatures = new Float32Array(count);
        for (let at = start, to = 0; to < count; at++) {
          gradients[to] = -sums[2 * at];
          curvatures[to] = sums[2 * at + 1] < MAX_FLOAT ? sums[2 * at + 1] : MAX_FLOAT;
          to += active[at];
        }
        return this.session.call(shard, {
          step: { block, keys, gradients: bytesOf(gradients), curvatures: bytesOf(curvatures) },
        });
      }),
    );
  }

  private apply(block: number, answers: Solved[]): void {
    const { matrix, blockStates } = this.prepared;
    const { state, parts } = blockStates[block];
    const { active } = state;
    const { steps } = matrix;
    const { counts } = matrix.columns[block];
    let activeEntries = 0;
    let hasMoved = false;
    steps.fill(0, 0, active.length);
    for (const [part, { start, end }] of parts.entries()) {
      const weights = floatsOf(answers[part].weights);
      const flags = answers[part].flags as Uint8Array;
      for (let at = start, from = 0; at < end; at++) {
        if (active[at] === 0) continue;
        steps[at] = state.move(at, weights[from]);
        hasMoved ||= steps[at] !== 0;
        active[at] = (flags[from >> 3] >> (from & 7)) & 1;
        activeEntries += active[at] * counts[at];
        from++;
      }
    }
    if (hasMoved) matrix.addSteps(block);
    matrix.skipInactive(block, active, activeEntries);
  }

  /** Each shard has summed the workers' losses, and its own features. */
  private async sum(): Promise<PassSums> {
    const end = { loss: this.prepared.matrix.loss() };
    const parts = (await this.session.callAll(() => ({ end }))).map(({ sums }) => sums as PassSums);
    const total = (figure: keyof PassSums): number => parts.reduce((sum, part) => sum + part[figure], 0);
    return {
      loss: parts[0].loss,
      worstAtZero: Math.max(...parts.map(({ worstAtZero }) => worstAtZero)),
      norm: total('norm'),
      violations: total('violations'),
      nonzero: total('nonzero'),
      active: total('active'),
      keys: total('keys'),
    };
  }
}
