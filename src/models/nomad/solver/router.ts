import type { Seat } from './messages.js';
import { draw } from './random.js';

/**
 * Where a token goes for a given hop, if that is fixed. Every other hop follows a rotation, so that no worker is starved
 * however slow it is; and so do the first and the last epoch, so that every rating is in both.
 */
export function fixedStop(item: number, hops: number, workers: number, lastHop: number): number | undefined {
  if (hops < workers || hops >= lastHop - workers || workers === 1) return (item + hops) % workers;
  return hops % 2 === 0 ? (item + hops / 2) % workers : undefined;
}

/** Chooses a token's next worker. It knows other queues only from the tokens that have come from them. */
export class Router {
  private readonly lengths: Int32Array;
  private draws = 0;

  constructor(
    private readonly seat: Seat,
    private readonly lastHop: number,
    private readonly seed: number,
  ) {
    this.lengths = new Int32Array(seat.workers);
  }

  heard(worker: number, length: number): void {
    this.lengths[worker] = length;
  }

  /** A free hop goes to the shorter of two queues. One of them is in this process, where a hop costs nothing. */
  choose(item: number, hops: number): number {
    const { lengths } = this;
    const { workers, firstLocal, locals } = this.seat;
    let chosen = fixedStop(item, hops, workers, this.lastHop);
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
    return Math.floor(draw(this.seed + this.seat.worker, this.draws) * count);
  }
}
