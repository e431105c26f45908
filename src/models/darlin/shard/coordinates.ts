import type { PassStart } from '../generated/darlin.js';

/** A trust region's radius is the most by which one step may move a margin. */
const INITIAL_RADIUS = 1;
const MIN_RADIUS = 0.1;
const MAX_RADIUS = 5;

/**
 * DARLIN's state for some features. A shard has the original, and each worker keeps a copy in sync by making the same
 * calls.
 */
export class Coordinates {
  /** The weights at the end of the previous pass. */
  readonly earlier: Float32Array;
  /** Each feature's trust region, in units of its weight. */
  readonly radii: Float32Array;
  /** 0 for a feature that the KKT filter has made inactive. */
  readonly active: Uint8Array;

  constructor(
    readonly weights: Float32Array,
    /** Each feature's largest value. Absent where all are 1. */
    readonly scales: Float32Array | undefined,
  ) {
    this.earlier = weights.slice();
    this.radii =
      scales?.map((scale) => INITIAL_RADIUS / scale) ?? new Float32Array(weights.length).fill(INITIAL_RADIUS);
    this.active = new Uint8Array(weights.length).fill(1);
  }

  beginPass({ momentum, reactivates }: PassStart): void {
    const { weights, earlier } = this;
    if (reactivates) this.active.fill(1);
    for (let at = 0; at < weights.length; at++) {
      const weight = weights[at];
      weights[at] = weight + momentum * (weight - earlier[at]);
      earlier[at] = weight;
    }
  }

  /** Sets a weight, adapts its trust region, and returns the step. */
  move(at: number, weight: number): number {
    const step = weight - this.weights[at];
    const unit = this.scales ? 1 / this.scales[at] : 1;
    const radius = 2 * Math.abs(step) + MIN_RADIUS * unit;
    this.weights[at] = weight;
    this.radii[at] = radius < MAX_RADIUS * unit ? radius : MAX_RADIUS * unit;
    return step;
  }
}
