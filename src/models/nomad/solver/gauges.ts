import type { EpochSums, Task } from './messages.js';

/** Until there are this many errors, the first estimate counts too. */
const ENOUGH_ERRORS = 50;
/** The noise of a stream is that of about this many of its latest ratings. */
const RECENT_ERRORS = 5000;

/** A worker's estimate of the error on ratings that it has not learned. */
export class NoiseGauge {
  private count = 0;
  private sum = 0;
  /** The sum of each item's probes at its last visit. */
  private readonly byItem = new Map<number, number>();

  constructor(private readonly initial: number) {}

  /** No model need be worse than the mean, whose error is the first estimate of a new one. */
  get noise(): number {
    const { initial, count, sum } = this;
    const weight = Math.max(0, ENOUGH_ERRORS - count) / 10;
    return Math.min(1, Math.sqrt((Math.max(0, sum) + weight * initial ** 2) / (count + weight)));
  }

  addFresh(squaredError: number): void {
    if (this.count < RECENT_ERRORS) this.count++;
    else this.sum -= this.sum / this.count;
    this.sum += squaredError;
  }

  setProbes(item: number, count: number, sum: number): void {
    const before = this.byItem.get(item);
    if (before === undefined) this.count += count;
    this.sum += sum - (before ?? 0);
    this.byItem.set(item, sum);
  }
}

/**
 * A worker's errors by epoch, with no pause. Each token is in an epoch of its own, and may pass a worker by for one; that
 * epoch then takes the errors of the next visit. So every rating counts once in each.
 */
export class EpochGauge {
  private readonly counted: Int32Array;
  private readonly open = new Map<number, EpochSums & { tokens: number }>();
  private readonly closed: EpochSums[] = [];

  constructor(private readonly epochs: NonNullable<Task['epochs']>) {
    this.counted = new Int32Array(epochs.tokens).fill(epochs.done);
  }

  isFirst(item: number): boolean {
    return this.counted[item] === this.epochs.done;
  }

  isDue(item: number, epoch: number): boolean {
    return this.counted[item] < epoch;
  }

  /** Epochs count from 1. */
  add(item: number, reached: number, train: number, trained: number, test: number, tested: number): void {
    while (this.counted[item] < reached) {
      const epoch = ++this.counted[item];
      let sums = this.open.get(epoch);
      if (!sums) {
        sums = { epoch, train: 0, trained: 0, test: 0, tested: 0, tokens: 0 };
        this.open.set(epoch, sums);
      }
      sums.train += train;
      sums.trained += trained;
      sums.test += test;
      sums.tested += tested;
      if (++sums.tokens < this.epochs.tokens) continue;
      this.open.delete(epoch);
      this.closed.push(sums);
    }
  }

  takeClosed(): EpochSums[] {
    return this.closed.splice(0);
  }
}
