import { ANY_VALUE } from '../forest/forest.js';
import type { Plan } from './plan.js';
import type { TreeSettings } from './settings.js';
import { sharedArray, startsOf } from './shared-arrays.js';
import { type Sketches, SketchMerger } from './sketch.js';

/** Every feature's cells, end to end. The first of a feature is for missing values. */
export interface Bins {
  starts: Int32Array;
  /** By cell, the largest number that falls into it. */
  edges: Float32Array;
}

/** Bins much finer than a leaf cost time and memory, and add little. */
const BINS_TO_A_LEAF = 4;

function edgeBetween(below: number, above: number): number {
  const middle = Math.fround((below + above) / 2);
  return middle < above ? middle : below;
}

/** The upper edges of at most `most` bins of nearly equal counts. A value that would fill one gets it to itself. */
export function edgesOf(sorted: Float32Array, most: number): number[] {
  const [values, counts]: number[][] = [[], []];
  for (let at = 0; at < sorted.length; at++) {
    if (at > 0 && sorted[at] === sorted[at - 1]) counts[counts.length - 1]++;
    else {
      values.push(sorted[at]);
      counts.push(1);
    }
  }
  const isHeavy = (at: number): boolean => values.length <= most || counts[at] * most >= sorted.length;
  let lightLeft = 0;
  let binsLeft = most;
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
    if (edges.length < most - 1) edges.push(edgeBetween(values[at], values[at + 1]));
    lightLeft -= filled;
    filled = 0;
  }
  return [...edges, ANY_VALUE];
}

export function cutBins(plan: Plan, sketches: Sketches[], { bins, minLeafRows }: TreeSettings): Bins {
  const merger = new SketchMerger(sketches);
  const rowsToABin = Math.max(1, minLeafRows / BINS_TO_A_LEAF);
  const all: number[] = [];
  const starts = startsOf(plan.counts.length, (feature) => {
    const most = Math.min(bins, Math.max(2, Math.floor(plan.counts[feature] / rowsToABin)));
    const edges = plan.hasValues[feature]
      ? edgesOf(merger.quantiles(feature), most)
      : new Array<number>(plan.keyStarts[feature + 1] - plan.keyStarts[feature]).fill(ANY_VALUE);
    all.push(0, ...edges);
    return 1 + edges.length;
  });
  const edges = sharedArray(Float32Array, all.length);
  edges.set(all);
  return { starts, edges };
}
