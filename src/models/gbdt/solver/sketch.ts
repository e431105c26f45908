import { mix } from '../../../records/features/hash.js';
import { sharedArray, startsOf } from './shared-arrays.js';

/*
 * A mergeable quantile sketch for each feature. Every row has a height, drawn from its number: half have at least 1, a
 * quarter at least 2, and so on. A sketch keeps the values from some height up, the lowest at which they fit. So it is
 * exact until it is full, and afterwards a uniform sample, which is the same in whatever order and parts the values came.
 */

/** At least about half of it is in use once it has overflowed, which leaves ranks within 0.5% or so. */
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

/** `most` is how many values each feature could get. */
export function createSketches(most: ArrayLike<number>, capacity = SKETCH_VALUES): Sketches {
  const starts = startsOf(most.length, (feature) => Math.min(most[feature], capacity));
  return {
    starts,
    sizes: sharedArray(Int32Array, most.length),
    levels: sharedArray(Uint8Array, most.length),
    values: sharedArray(Float32Array, starts[most.length]),
    heights: sharedArray(Uint8Array, starts[most.length]),
  };
}

function thin({ starts, sizes, levels, values, heights }: Sketches, feature: number): void {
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
    thin(sketches, feature);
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

  /** The values in rising order, each standing for equally many. They are valid until the next call. */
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
