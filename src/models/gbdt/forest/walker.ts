import { KeyNumbers } from '../../../records/features/key-numbers.js';
import type { Rows } from '../../../records/features/rows.js';
import type { Forest } from './forest.js';

const FEATURE = 0;
const LEFT = 1;
const MISSING_SIDE = 2;
const LIST = 3;
const NODE_WORDS = 4;
const NONE = -1;

/** Evaluates a forest on one row at a time, from a flat copy of its nodes. */
export class TreeWalker {
  /** The current row: a number, the index of a category, or NaN, for each of the forest's features. */
  readonly values: Float32Array;
  private readonly filled: number[] = [];
  private readonly keys = new KeyNumbers();
  private readonly featureOf: number[] = [];
  private readonly categoryOf: number[] = [];
  private readonly roots: number[] = [];
  private readonly nodes: Int32Array;
  /** A split's threshold, or a leaf's value. */
  private readonly numbers: Float64Array;
  /** For each categorical split, the side (0 for left, 1 for right) of each category of its feature. */
  private readonly lists: Uint8Array;

  constructor(readonly forest: Forest) {
    const { features, trees } = forest;
    this.values = new Float32Array(features.length).fill(Number.NaN);
    for (const [index, feature] of features.entries()) {
      const isNumber = 'key' in feature;
      for (const [category, { key }] of (isNumber ? [feature] : feature.categories).entries()) {
        const input = this.keys.add(...key);
        this.featureOf[input] = index;
        this.categoryOf[input] = isNumber ? NONE : category;
      }
    }
    const count = trees.reduce((sum, tree) => sum + tree.length, 0);
    this.nodes = new Int32Array(NODE_WORDS * count).fill(NONE);
    this.numbers = new Float64Array(count);
    const lists: number[] = [];
    let at = 0;
    for (const tree of trees) {
      const root = at;
      this.roots.push(root);
      for (const node of tree) {
        if (node.feature === undefined) this.numbers[at] = node.value ?? 0;
        else {
          const feature = features[node.feature];
          const list = 'key' in feature ? NONE : lists.length;
          this.numbers[at] = Math.fround(node.threshold ?? 0);
          this.nodes.set([node.feature, root + node.left, node.missingLeft ? 0 : 1, list], NODE_WORDS * at);
          if ('categories' in feature) for (const _ of feature.categories) lists.push(1);
          for (const category of node.categories ?? []) lists[list + category] = 0;
        }
        at++;
      }
    }
    this.lists = Uint8Array.from(lists);
  }

  /** Returns the index to pass to `put` for a key, or -1 if no tree uses the key. */
  inputOf(high: number, low: number): number {
    return this.keys.find(high, low);
  }

  clear(): void {
    const { filled, values } = this;
    while (filled.length > 0) values[filled.pop() as number] = Number.NaN;
  }

  /** The values of a repeated key are summed, as they are in training. */
  put(input: number, value: number): void {
    if (input === NONE) return;
    const { values } = this;
    const feature = this.featureOf[input];
    const category = this.categoryOf[input];
    const isFirst = Number.isNaN(values[feature]);
    if (isFirst) this.filled.push(feature);
    if (category !== NONE) values[feature] = category;
    else values[feature] = isFirst ? value : values[feature] + value;
  }

  load({ starts, keys, values }: Rows, row: number): void {
    this.clear();
    for (let at = starts[row]; at < starts[row + 1]; at++)
      this.put(this.inputOf(keys[2 * at], keys[2 * at + 1]), values[at]);
  }

  /** Returns the child that the current row takes at a split. Node indices are relative to their tree. */
  childOf(tree: number, node: number): number {
    return this.step(this.roots[tree] + node) - this.roots[tree];
  }

  leafOf(tree: number): number {
    let node = this.roots[tree];
    while (this.nodes[NODE_WORDS * node + FEATURE] !== NONE) node = this.step(node);
    return node - this.roots[tree];
  }

  /** Writes the current row's score for each class. Trees are summed in training order, so the scores match exactly. */
  score(margins: Float64Array, offset: number): void {
    const { roots, numbers } = this;
    const { base } = this.forest;
    for (let at = 0; at < base.length; at++) margins[at] = base[at] + offset;
    for (let tree = 0; tree < roots.length; tree++)
      margins[tree % base.length] += numbers[roots[tree] + this.leafOf(tree)];
  }

  private step(node: number): number {
    const { nodes } = this;
    const at = NODE_WORDS * node;
    const value = this.values[nodes[at + FEATURE]];
    if (Number.isNaN(value)) return nodes[at + LEFT] + nodes[at + MISSING_SIDE];
    const list = nodes[at + LIST];
    return nodes[at + LEFT] + (list === NONE ? Number(value > this.numbers[node]) : this.lists[list + value]);
  }
}
