import type { EpochSums, NomadTask } from './messages.js';

/** Until this many errors have been seen, the initial estimate is blended in. */
const ENOUGH_ERRORS = 50;
/** On a stream, the noise is a moving average over about this many ratings. */
const RECENT_ERRORS = 5000;

/** A worker's estimate of the noise: the RMSE, in normalised units, on ratings that it has not learned. */
export class NoiseEstimator {
  private count = 0;
  private sum = 0;
  /** The sum of squared errors of each item's probes, at its token's last visit. */
  private readonly byItem = new Map<number, number>();

  constructor(private readonly initial: number) {}

  /** The noise is capped at 1, which is the error of always predicting the mean. */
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
 * Sums a worker's errors by epoch, without synchronising the workers. Each token has its own epoch count, and may skip
 * a worker during an epoch. That epoch then takes the errors of the next visit, so every rating counts once in each.
 */
export class EpochErrors {
  private readonly counted: Int32Array;
  private readonly open = new Map<number, EpochSums & { tokens: number }>();
  private readonly finished: EpochSums[] = [];

  constructor(private readonly epochs: NonNullable<NomadTask['epochs']>) {
    this.counted = new Int32Array(epochs.tokens).fill(epochs.done);
  }

  isFirst(item: number): boolean {
    return this.counted[item] === this.epochs.done;
  }

  isDue(item: number, epoch: number): boolean {
    return this.counted[item] < epoch;
  }

  /** Adds a visit's errors to each of the item's uncounted epochs, up to `reached`. Epochs count from 1. */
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
      this.finished.push(sums);
    }
  }

  takeFinished(): EpochSums[] {
    return this.finished.splice(0);
  }
}
