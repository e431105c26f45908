/** This many distinct times are kept on each side of `until`. */
const KEPT = 100;
const MAX_PENDING = 4 * KEPT;

/** Keeps the smallest distinct numbers of a stream. */
class Smallest {
  private values: number[] = [];
  private ceiling = Infinity;

  add(value: number): void {
    if (value >= this.ceiling) return;
    this.values.push(value);
    if (this.values.length >= MAX_PENDING) this.ascending();
  }

  ascending(): number[] {
    this.values = [...new Set(this.values)].sort((a, b) => a - b).slice(0, KEPT);
    this.ceiling = this.values[KEPT - 1] ?? Infinity;
    return [...this.values];
  }
}

/** The event times that are nearest to `until`, on each side of it. They show whether some data reaches `until`. */
export class Edge {
  private readonly negatedEarlier = new Smallest();
  private readonly later = new Smallest();

  constructor(private readonly until: number) {}

  /** NaN is ignored. */
  add(times: ArrayLike<number>): void {
    // Going backwards, most events of a file in time order are dismissed by one comparison.
    for (let row = times.length - 1; row >= 0; row--) if (times[row] < this.until) this.negatedEarlier.add(-times[row]);
    for (let row = 0; row < times.length; row++) if (times[row] >= this.until) this.later.add(times[row]);
  }

  /** The last times before `until`, latest first. */
  get before(): number[] {
    return this.negatedEarlier.ascending().map((time) => -time);
  }

  /** The first times from `until` on, earliest first. */
  get after(): number[] {
    return this.later.ascending();
  }
}

/** Returns the longest interval between neighbours in a sorted list of times. */
export function longestInterval(times: number[]): number {
  return Math.max(0, ...times.slice(1).map((time, index) => Math.abs(time - times[index])));
}
