import type { Tree } from './forest.js';
import type { Walker } from './walker.js';

/*
 * Exact Shapley values of trees (TreeSHAP; Lundberg, Erion and Lee, 2018). A feature that is left out sends a row down
 * both sides of its splits, in the shares that the training rows took.
 */

/** A feature on the way to a node: the share of a row that arrives without knowing it, and with knowing it (0 or 1). */
interface Step {
  feature: number;
  without: number;
  known: number;
}

/** `weights[k]` is the Shapley weight of all subsets of k of the steps, times the share that arrives under each. */
function extended(weights: number[], { without, known }: Step): number[] {
  const size = weights.length;
  const next = new Array<number>(size + 1).fill(0);
  for (let k = 0; k < size; k++) {
    next[k] += (without * weights[k] * (size - k)) / (size + 1);
    next[k + 1] += (known * weights[k] * (k + 1)) / (size + 1);
  }
  return next;
}

/** The inverse of `extended`. */
function unwound(weights: number[], { without, known }: Step): number[] {
  const size = weights.length - 1;
  const before = new Array<number>(size).fill(0);
  let carried = weights[size];
  for (let k = size - 1; k >= 0; k--) {
    if (known === 0) before[k] = (weights[k] * (size + 1)) / (without * (size - k));
    else {
      before[k] = (carried * (size + 1)) / (k + 1);
      carried = weights[k] - (without * before[k] * (size - k)) / (size + 1);
    }
  }
  return before;
}

/** Adds one tree's contributions by feature, and returns its mean value. */
function addTree(tree: Tree, childOf: (node: number) => number, contributions: Float64Array): number {
  const visit = (index: number, steps: Step[], weights: number[]): number => {
    const node = tree[index];
    if (node.feature === undefined) {
      const { value = 0 } = node;
      for (const step of steps) {
        const weight = unwound(weights, step).reduce((sum, part) => sum + part, 0);
        contributions[step.feature] += weight * (step.known - step.without) * value;
      }
      return value;
    }
    const { feature, left, rows = 1 } = node;
    const earlier = steps.find((step) => step.feature === feature);
    const others = earlier ? steps.filter((step) => step !== earlier) : steps;
    const before = earlier ? unwound(weights, earlier) : weights;
    const taken = childOf(index);
    let mean = 0;
    for (const child of [left, left + 1]) {
      const share = (tree[child].rows ?? 1) / rows;
      const step = {
        feature,
        without: share * (earlier?.without ?? 1),
        known: child === taken ? (earlier?.known ?? 1) : 0,
      };
      mean += share * visit(child, [...others, step], extended(before, step));
    }
    return mean;
  };
  return visit(0, [], [1]);
}

/** What each feature adds to one class's score of the walker's row, and the mean score that they start from. */
export function shapleyValues(walker: Walker, chosenClass: number): { baseline: number; contributions: Float64Array } {
  const { base, trees, features } = walker.forest;
  const contributions = new Float64Array(features.length);
  let baseline = base[chosenClass];
  for (let tree = chosenClass; tree < trees.length; tree += base.length)
    baseline += addTree(trees[tree], (node) => walker.childOf(tree, node), contributions);
  return { baseline, contributions };
}
