import { SCALE_PLACE } from '../../learning/key-layout.js';

const MAX_GRADIENT = 1e15;

/** The weights of several keys, contiguous as a module sees them, with the sums for their push. */
export class WeightBlock {
  readonly weights: Float32Array;
  /** The module adds to these gradients, and `collectGradients` resets them to 0. */
  readonly gradients: Float32Array;
  private readonly accumulators: Float32Array;
  private readonly sums: Float32Array;
  private readonly squares: Float32Array;
  private readonly size: number;

  /**
   * `places` are the indices of the weights among a key's pulled floats. Each weight is followed by its accumulator.
   */
  constructor(
    keys: number,
    private readonly places: Int32Array,
  ) {
    this.size = places.length;
    const length = keys * places.length;
    this.weights = new Float32Array(length);
    this.gradients = new Float32Array(length);
    this.accumulators = new Float32Array(length);
    this.sums = new Float32Array(length);
    this.squares = new Float32Array(length);
  }

  read(key: number, pulled: Float32Array, from: number): void {
    const { places, size, weights, accumulators } = this;
    for (let at = 0; at < size; at++) {
      weights[key * size + at] = pulled[from + places[at]];
      accumulators[key * size + at] = pulled[from + places[at] + 1];
      this.sums[key * size + at] = 0;
      this.squares[key * size + at] = 0;
    }
  }

  /**
   * Moves the gradients of the keys from `first` up to `end` into the push, and returns whether all were finite. With a
   * `step`, it also updates the local weights, damped as in the local pass of learning/assembly/linear.ts.
   */
  collectGradients(first: number, end: number, step: number, beta: number, concurrency: number): boolean {
    const { weights, gradients, accumulators, sums, squares } = this;
    for (let at = first * this.size; at < end * this.size; at++) {
      const gradient = gradients[at];
      if (!(Math.abs(gradient) <= MAX_GRADIENT)) return false;
      gradients[at] = 0;
      sums[at] += gradient;
      squares[at] += gradient * gradient;
      if (step === 0) continue;
      weights[at] -=
        (step * gradient) / (beta > 0 ? beta + Math.sqrt(accumulators[at] + concurrency * squares[at]) : 1);
    }
    return true;
  }

  write(key: number, largest: number, push: Float32Array, to: number): void {
    const { places, size, sums, squares } = this;
    for (let at = 0; at < size; at++) {
      push[to + places[at]] = Math.max(-MAX_GRADIENT, Math.min(MAX_GRADIENT, sums[key * size + at]));
      push[to + places[at] + 1] = Math.min(1e30, squares[key * size + at]);
    }
    push[to + SCALE_PLACE] = largest;
  }

  /** Splits `weights` or `gradients` into one view for each key. */
  byKey(array: Float32Array): Float32Array[] {
    const { size } = this;
    return Array.from({ length: array.length / size }, (_, key) => array.subarray(key * size, (key + 1) * size));
  }
}
