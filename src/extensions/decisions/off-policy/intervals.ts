/** The normal quantile of a two-sided 95% interval. */
const Z = 1.959964;
/** With only a few rewards, a score interval is too tight at its shorter end. This makes it close to the exact one. */
const SHORTER_END_DAMPING = 0.7;

export interface Estimate {
  value: number;
  /** The ends of the 95% interval. */
  low: number;
  high: number;
}

/** The sums from which the first three moments of some weighted values follow. */
export class PowerSums {
  /** For each power k up to 3, and each j up to k, the sum of weightᵏ × valueʲ. */
  private readonly sums = [[0], [0, 0], [0, 0, 0], [0, 0, 0, 0]];

  add(value: number, weight = 1): void {
    let weightPower = 1;
    for (const sums of this.sums) {
      let term = weightPower;
      for (let part = 0; part < sums.length; part++) {
        sums[part] += term;
        term *= value;
      }
      weightPower *= weight;
    }
  }

  get count(): number {
    return this.sums[0][0];
  }

  /** Returns the sum of a power of the weights. */
  weights(power: 1 | 2 | 3): number {
    return this.sums[power][0];
  }

  /** The weighted mean. */
  get mean(): number {
    return this.sums[1][1] / this.sums[1][0];
  }

  /** The sum of (weight × (value − mean))². */
  get squares(): number {
    const { mean } = this;
    const [ones, values, squares] = this.sums[2];
    return Math.max(0, squares - 2 * mean * values + mean ** 2 * ones);
  }

  /** The sum of (weight × (value − mean))³ over that of the squares: the signed size of a typical large deviation. */
  get lean(): number {
    const { mean } = this;
    const [ones, values, squares, cubes] = this.sums[3];
    const third = cubes - 3 * mean * squares + 3 * mean ** 2 * values - mean ** 3 * ones;
    return this.squares > 0 ? third / this.squares : 0;
  }
}

/**
 * Returns a weighted mean with a score interval. Rewards are rare and weights uneven, so a sample that has missed a few
 * heavy rewards has a low mean and a low variance at once, and mean ± 1.96 standard errors then falls short. Like
 * Wilson's interval, this one uses the variance that the mean would have at each end: a shift of d adds d × lean.
 * The sample may lack those very rewards, so each end takes the more cautious of its own lean and `expectedLean`.
 */
export function meanWithInterval(terms: PowerSums, expectedLean = terms.lean): Estimate {
  const total = terms.weights(1);
  const variance = terms.squares / total ** 2;
  const reach = (lean: number): number => {
    const damped = lean < 0 ? SHORTER_END_DAMPING * lean : lean;
    const shift = (Z ** 2 * damped) / total / 2;
    return shift + Math.sqrt(shift ** 2 + Z ** 2 * variance);
  };
  return {
    value: terms.mean,
    low: terms.mean - reach(-Math.min(terms.lean, expectedLean)),
    high: terms.mean + reach(Math.max(terms.lean, expectedLean)),
  };
}
