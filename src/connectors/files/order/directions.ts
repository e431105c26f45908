/* Tells whether a series of targets, or of times, goes one way. */

/** A sorted series has at least this many steps for each sorted stretch. */
const MIN_STEPS = 20;
const MAX_STRETCHES = 4;
/** A long series may step back more often, up to this share of its steps. */
const MAX_BACKWARD_SHARE = 0.005;

/** Counts the steps up and down between consecutive values. A trend with any noise has many of both. */
export class Steps<Value extends number | string> {
  private ups = 0;
  private downs = 0;
  private previous: Value | undefined;

  /** The step from one file to the next is not counted. */
  startFile(): void {
    this.previous = undefined;
  }

  add(value: Value): void {
    const { previous = value } = this;
    if (value > previous) this.ups++;
    else if (value < previous) this.downs++;
    this.previous = value;
  }

  /** Whether the values so far rule out that they are sorted. */
  get isMixed(): boolean {
    return this.backward >= Math.max(MAX_STRETCHES, MAX_BACKWARD_SHARE * (this.ups + this.downs));
  }

  get isSorted(): boolean {
    return !this.isMixed && this.ups + this.downs >= MIN_STEPS * (this.backward + 1);
  }

  private get backward(): number {
    return Math.min(this.ups, this.downs);
  }
}

const MIN_TIMES = 5;
/** Events arrive a little out of order. Sorting by another column sends time back by most of its span. */
const MAX_SETBACK_SHARE = 0.05;

/** Follows a column of times, to tell whether the rows are in time order, with either the oldest or the newest first. */
export class Timeline {
  private count = 0;
  private earliest = Infinity;
  private latest = -Infinity;
  private largestFall = 0;
  private largestRise = 0;

  add(time: number): void {
    if (Number.isNaN(time)) return;
    this.count++;
    this.earliest = Math.min(this.earliest, time);
    this.latest = Math.max(this.latest, time);
    this.largestFall = Math.max(this.largestFall, this.latest - time);
    this.largestRise = Math.max(this.largestRise, time - this.earliest);
  }

  get isInOrder(): boolean {
    const setback = Math.min(this.largestFall, this.largestRise);
    return this.count >= MIN_TIMES && setback < MAX_SETBACK_SHARE * (this.latest - this.earliest);
  }
}
