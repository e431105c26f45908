import type { Scaling } from '../../records/spec.js';

/** A scaling from fewer values than this could be far off. */
export const MIN_VALUES_FOR_SCALING = 20;

/** Returns the mean and standard deviation, winsorised at 1% so that an outlier cannot move them. */
export function robustScaling(numbers: number[]): Scaling {
  const sorted = Float64Array.from(numbers).sort();
  const cut = sorted.length < 5 ? 0 : Math.ceil(sorted.length * 0.01);
  const low = sorted[cut];
  const high = sorted[sorted.length - 1 - cut];
  const winsorized = sorted.map((value) => Math.max(low, -1e30, Math.min(high, 1e30, value)));
  const center = winsorized.reduce((sum, value) => sum + value, 0) / winsorized.length;
  const deviation = Math.sqrt(winsorized.reduce((sum, value) => sum + (value - center) ** 2, 0) / winsorized.length);
  return { center, scale: deviation > 1e-12 * Math.abs(center) ? deviation : 0 };
}

/** Returns the share of the items that pass a test. It is NaN if there are none, which fails every comparison. */
export const shareOf = <Item>(items: Item[], test: (item: Item, index: number) => boolean): number =>
  items.filter(test).length / items.length;
