import { SCALE_PLACE } from '../../learning/key-layout.js';

const MAX_GRADIENT = 1e15;

/** Some keys' weights as a module sees them, side by side, with what is summed for their push. */
export class Block {
  readonly weights: Float32Array;
  /** The module adds to these, and `take` empties them. */
  readonly gradients: Float32Array;
  private readonly accumulators: Float32Array;
  private readonly sums: Float32Array;
  private readonly squares: Float32Array;
  private readonly size: number;

  /** `places` are those of the weights among a key's floats. Each is followed by its accumulator. */
  constructor(
    keys: number,
    private readonly places: Int32Array,
  ) {
    this.size = places.length;
    [this.weights, this.gradients, this.accumulators, this.sums, this.squares] = Array.from(
      { length: 5 },
      () => new Float32Array(keys * places.length),
    );
  }

  read(key: number, pulled: Float32Array, from: number): void {
    const { places, size, weights, accumulators } = this;
    for (let at = 0; at < size; at++) {
      weights[key * size + at] = pulled[from + places[at]];
      accumulators[key * size + at] = pulled[from + places[at] + 1];
    }
  }

  /**
   * Moves the gradients of the keys from `first` up to `end` into the push, and returns whether all were finite. With a
   * `step` the local weights follow them, damped as in the linear model's pass.
   */
  take(first: number, end: number, step: number, beta: number, concurrency: number): boolean {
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

  /** A view of one of its arrays for each key. */
  byKey(array: Float32Array): Float32Array[] {
    const { size } = this;
    return Array.from({ length: array.length / size }, (_, key) => array.subarray(key * size, (key + 1) * size));
  }
}
