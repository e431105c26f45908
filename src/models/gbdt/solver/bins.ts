import { ANY_VALUE } from '../forest/forest.js';
import type { FeaturePlan } from './feature-plan.js';
import type { TreeSettings } from './settings.js';
import { sharedArray, startsOf } from './shared-arrays.js';
import { type Sketches, SketchMerger } from './sketch.js';

/** The histogram cells of all features, concatenated. A feature's first cell is for missing values. */
export interface Bins {
  /** The first cell of each feature, followed by the total. */
  starts: Int32Array;
  /** The largest value that falls into each cell. */
  edges: Float32Array;
}

/** Bins that hold far fewer rows than a leaf cost time and memory, and add little accuracy. */
const BINS_PER_LEAF = 4;

function edgeBetween(below: number, above: number): number {
  const middle = Math.fround((below + above) / 2);
  return middle < above ? middle : below;
}

/**
 * Returns the upper edges of at most `maxBins` bins of nearly equal counts. A heavy value, one that is frequent enough
 * to fill a bin, gets a bin of its own.
 */
export function edgesOf(sorted: Float32Array, maxBins: number): number[] {
  const values: number[] = [];
  const counts: number[] = [];
  for (let at = 0; at < sorted.length; at++) {
    if (at > 0 && sorted[at] === sorted[at - 1]) counts[counts.length - 1]++;
    else {
      values.push(sorted[at]);
      counts.push(1);
    }
  }
  const isHeavy = (at: number): boolean => values.length <= maxBins || counts[at] * maxBins >= sorted.length;
  let lightLeft = 0;
  let binsLeft = maxBins;
  for (let at = 0; at < values.length; at++) {
    if (isHeavy(at)) binsLeft--;
    else lightLeft += counts[at];
  }
  const edges: number[] = [];
  let filled = 0;
  for (let at = 0; at + 1 < values.length; at++) {
    if (!isHeavy(at)) {
      filled += counts[at];
      const isFull = isHeavy(at + 1) || filled * binsLeft >= lightLeft;
      if (!isFull || binsLeft <= (isHeavy(at + 1) && filled === lightLeft ? 0 : 1)) continue;
      binsLeft--;
    }
    if (edges.length < maxBins - 1) edges.push(edgeBetween(values[at], values[at + 1]));
    lightLeft -= filled;
    filled = 0;
  }
  return [...edges, ANY_VALUE];
}

/** Merges the workers' quantile sketches, and chooses every feature's bins from them. */
export function cutBins(plan: FeaturePlan, sketches: Sketches[], { bins, minLeafRows }: TreeSettings): Bins {
  const merger = new SketchMerger(sketches);
  const rowsPerBin = Math.max(1, minLeafRows / BINS_PER_LEAF);
  const all: number[] = [];
  const starts = startsOf(plan.counts.length, (feature) => {
    const maxBins = Math.min(bins, Math.max(2, Math.floor(plan.counts[feature] / rowsPerBin)));
    const edges = plan.hasValues[feature]
      ? edgesOf(merger.quantiles(feature), maxBins)
      : new Array<number>(plan.keyStarts[feature + 1] - plan.keyStarts[feature]).fill(ANY_VALUE);
    all.push(0, ...edges);
    return 1 + edges.length;
  });
  const edges = sharedArray(Float32Array, all.length);
  edges.set(all);
  return { starts, edges };
}
