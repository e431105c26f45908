import type { WorkerPlacement } from './messages.js';
import { draw } from './random.js';

/**
 * Returns a token's worker for this hop, or undefined if the router may choose. Every second hop follows a rotation, so
 * that even a slow worker sees every token. The first and last epochs follow it too, so that both include every rating.
 */
export function scheduledWorker(item: number, hops: number, workers: number, lastHop: number): number | undefined {
  if (hops < workers || hops >= lastHop - workers || workers === 1) return (item + hops) % workers;
  return hops % 2 === 0 ? (item + hops / 2) % workers : undefined;
}

/** Chooses a token's next worker, to balance load. It learns other workers' queue lengths only from the tokens they send. */
export class TokenRouter {
  private readonly lengths: Int32Array;
  private draws = 0;

  constructor(
    private readonly placement: WorkerPlacement,
    private readonly lastHop: number,
    private readonly seed: number,
  ) {
    this.lengths = new Int32Array(placement.workers);
  }

  setQueueLength(worker: number, length: number): void {
    this.lengths[worker] = length;
  }

  /** An unscheduled hop goes to the shorter of two random queues. One is always in this process, where a hop is cheap. */
  choose(item: number, hops: number): number {
    const { lengths } = this;
    const { workers, firstLocal, locals } = this.placement;
    let chosen = scheduledWorker(item, hops, workers, this.lastHop);
    if (chosen === undefined) {
      const near = firstLocal + this.below(locals);
      const other = (near + 1 + this.below(workers - 1)) % workers;
      chosen = lengths[other] < lengths[near] ? other : near;
    }
    lengths[chosen]++;
    return chosen;
  }

  private below(count: number): number {
    this.draws = (this.draws + 1) | 0;
    return Math.floor(draw(this.seed + this.placement.worker, this.draws) * count);
  }
}
