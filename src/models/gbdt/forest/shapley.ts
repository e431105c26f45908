import type { Tree } from './forest.js';
import type { TreeWalker } from './walker.js';

/*
 * Exact Shapley values of trees (TreeSHAP; Lundberg, Erion and Lee, 2018). When a feature is left out, a row goes down
 * both sides of that feature's splits, in the proportions that the training rows did.
 */

/**
 * A feature on the path to a node, with the fraction of a row that follows the path when the feature is left out
 * (`zeroFraction`) and when it is known (`oneFraction`, 0 or 1).
 */
interface PathElement {
  feature: number;
  zeroFraction: number;
  oneFraction: number;
}

/**
 * Adds an element to the path. `weights[k]` is the Shapley weight of all subsets of k elements, times the fraction of
 * the row that arrives under each subset.
 */
function extendPath(weights: number[], { zeroFraction, oneFraction }: PathElement): number[] {
  const size = weights.length;
  const next = new Array<number>(size + 1).fill(0);
  for (let k = 0; k < size; k++) {
    next[k] += (zeroFraction * weights[k] * (size - k)) / (size + 1);
    next[k + 1] += (oneFraction * weights[k] * (k + 1)) / (size + 1);
  }
  return next;
}

/** The inverse of `extendPath`. */
function unwindPath(weights: number[], { zeroFraction, oneFraction }: PathElement): number[] {
  const size = weights.length - 1;
  const before = new Array<number>(size).fill(0);
  let carried = weights[size];
  for (let k = size - 1; k >= 0; k--) {
    if (oneFraction === 0) before[k] = (weights[k] * (size + 1)) / (zeroFraction * (size - k));
    else {
      before[k] = (carried * (size + 1)) / (k + 1);
      carried = weights[k] - (zeroFraction * before[k] * (size - k)) / (size + 1);
    }
  }
  return before;
}

/** Adds one tree's contributions to each feature's total, and returns the tree's mean value. */
function addTree(tree: Tree, childOf: (node: number) => number, contributions: Float64Array): number {
  const visit = (index: number, path: PathElement[], weights: number[]): number => {
    const node = tree[index];
    if (node.feature === undefined) {
      const { value = 0 } = node;
      for (const element of path) {
        const weight = unwindPath(weights, element).reduce((sum, part) => sum + part, 0);
        contributions[element.feature] += weight * (element.oneFraction - element.zeroFraction) * value;
      }
      return value;
    }
    const { feature, left, rows = 1 } = node;
    const earlier = path.find((element) => element.feature === feature);
    const others = earlier ? path.filter((element) => element !== earlier) : path;
    const before = earlier ? unwindPath(weights, earlier) : weights;
    const taken = childOf(index);
    let mean = 0;
    for (const child of [left, left + 1]) {
      const fraction = (tree[child].rows ?? 1) / rows;
      const element = {
        feature,
        zeroFraction: fraction * (earlier?.zeroFraction ?? 1),
        oneFraction: child === taken ? (earlier?.oneFraction ?? 1) : 0,
      };
      mean += fraction * visit(child, [...others, element], extendPath(before, element));
    }
    return mean;
  };
  return visit(0, [], [1]);
}

/** Returns each feature's contribution to one class's score for the walker's current row, and the mean score. */
export function shapleyValues(
  walker: TreeWalker,
  chosenClass: number,
): { baseline: number; contributions: Float64Array } {
  const { base, trees, features } = walker.forest;
  const contributions = new Float64Array(features.length);
  let baseline = base[chosenClass];
  for (let tree = chosenClass; tree < trees.length; tree += base.length)
    baseline += addTree(trees[tree], (node) => walker.childOf(tree, node), contributions);
  return { baseline, contributions };
}
