import { mix } from '../../../records/features/hash.js';
import { sharedArray, startsOf } from './shared-arrays.js';

/*
 * A mergeable quantile sketch for each feature. Every row has a pseudo-random height, derived from its index: half of
 * the rows have at least 1, a quarter at least 2, and so on. A sketch keeps the values whose height is at least its
 * level, and raises that level whenever it is full. It is therefore exact until it first fills, and a uniform sample
 * afterwards. The sample does not depend on the order of the rows, or on how they are divided among workers.
 */

/** After an overflow about half or more of this capacity is in use, which keeps ranks within about 0.5%. */
const SKETCH_VALUES = 1 << 16;

/** Plain arrays, so that they can pass between threads and processes. */
export interface Sketches {
  starts: Int32Array;
  sizes: Int32Array;
  levels: Uint8Array;
  values: Float32Array;
  heights: Uint8Array;
}

export const heightOf = (row: number, seed: number): number => Math.clz32(mix((mix(row) + mix(~seed)) | 0));

/** `maxValues` bounds the number of values that each feature can receive. */
export function createSketches(maxValues: ArrayLike<number>, capacity = SKETCH_VALUES): Sketches {
  const starts = startsOf(maxValues.length, (feature) => Math.min(maxValues[feature], capacity));
  return {
    starts,
    sizes: sharedArray(Int32Array, maxValues.length),
    levels: sharedArray(Uint8Array, maxValues.length),
    values: sharedArray(Float32Array, starts[maxValues.length]),
    heights: sharedArray(Uint8Array, starts[maxValues.length]),
  };
}

/** Raises a sketch's level, which drops about half of its values. */
function raiseLevel({ starts, sizes, levels, values, heights }: Sketches, feature: number): void {
  const level = ++levels[feature];
  let kept = starts[feature];
  for (let at = kept, end = kept + sizes[feature]; at < end; at++) {
    if (heights[at] < level) continue;
    values[kept] = values[at];
    heights[kept++] = heights[at];
  }
  sizes[feature] = kept - starts[feature];
}

export function addValue(sketches: Sketches, feature: number, value: number, height: number): void {
  const { starts, sizes, levels } = sketches;
  while (height >= levels[feature]) {
    const at = starts[feature] + sizes[feature];
    if (at < starts[feature + 1]) {
      sketches.values[at] = value;
      sketches.heights[at] = height;
      sizes[feature]++;
      return;
    }
    raiseLevel(sketches, feature);
  }
}

/** Merges several workers' sketches, one feature at a time. */
export class SketchMerger {
  private readonly merged: Sketches;

  constructor(
    private readonly parts: Sketches[],
    capacity = SKETCH_VALUES,
  ) {
    this.merged = createSketches([capacity], capacity);
  }

  /** Returns the sampled values in ascending order, all of equal weight. They are valid until the next call. */
  quantiles(feature: number): Float32Array {
    const { merged, parts } = this;
    merged.sizes[0] = 0;
    merged.levels[0] = Math.max(...parts.map(({ levels }) => levels[feature]));
    for (const { starts, sizes, values, heights } of parts)
      for (let at = starts[feature]; at < starts[feature] + sizes[feature]; at++)
        addValue(merged, 0, values[at], heights[at]);
    return merged.values.subarray(0, merged.sizes[0]).sort();
  }
}
