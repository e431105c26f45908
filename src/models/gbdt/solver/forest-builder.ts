import { shortFloat } from '../../../records/formats/json-text.js';
import { keyOf } from '../forest/describe.js';
import type { Forest, NamedKey, Split, TreeFeature } from '../forest/forest.js';
import type { Bins } from './bins.js';
import type { BinTree } from './booster.js';
import type { FeaturePlan, KeyDictionary } from './feature-plan.js';
import type { BinSplit } from './splits.js';

/** Converts splits on bins to splits on values. The forest lists only the features and categories that its splits use. */
export class ForestBuilder {
  nodes: number;
  private readonly indices: Map<string, number>;

  /**
   * `forest` may hold the rounds of an earlier run. `columns` names the input's columns, which prefix the names of
   * categories.
   */
  constructor(
    readonly forest: Forest,
    private readonly plan: FeaturePlan,
    private readonly bins: Bins,
    private readonly dictionary: KeyDictionary,
    private readonly columns: string[],
  ) {
    this.indices = new Map(forest.features.map((feature, index) => [keyOf(feature), index]));
    this.nodes = forest.trees.reduce((sum, tree) => sum + tree.length, 0);
  }

  add(tree: BinTree): void {
    this.nodes += tree.length;
    this.forest.trees.push(
      tree.map((node) => ('value' in node ? node : { rows: node.rows, ...this.convertSplit(node.split, node.left) })),
    );
  }

  private convertSplit({ feature: planIndex, bins, missingLeft, gain }: BinSplit, left: number): Split {
    const firstKey = this.plan.keyStarts[planIndex];
    const index = this.indexOf(this.plan.isCategory[planIndex] ? this.categoryAt(firstKey) : this.keyAt(firstKey));
    const feature = this.forest.features[index];
    const split: Split = { feature: index, left, gain: Number(gain.toPrecision(6)) };
    if (typeof bins === 'number') {
      split.threshold = shortFloat(this.bins.edges[this.bins.starts[planIndex] + bins]);
      if (missingLeft) split.missingLeft = true;
    } else if ('categories' in feature) {
      split.categories = bins.map((bin) => {
        const category = this.keyAt(firstKey + bin - 1);
        const known = feature.categories.findIndex(
          ({ key }) => key[0] === category.key[0] && key[1] === category.key[1],
        );
        return known >= 0 ? known : feature.categories.push(category) - 1;
      });
    }
    return split;
  }

  private indexOf(feature: TreeFeature): number {
    const key = keyOf(feature);
    if (!this.indices.has(key)) this.indices.set(key, this.forest.features.push(feature) - 1);
    return this.indices.get(key) as number;
  }

  private keyAt(at: number): NamedKey {
    const { keys, names } = this.dictionary;
    return { name: names[at], key: [keys[2 * at], keys[2 * at + 1]] };
  }

  private categoryAt(at: number): TreeFeature {
    const { fields, names } = this.dictionary;
    const value = names[at];
    const column = value?.includes('=') ? value.split('=')[0] : value && '(unnamed)';
    const name =
      this.columns.find((columnName) => columnName.includes('=') && value?.startsWith(`${columnName}=`)) ?? column;
    return { name, field: fields[at], categories: [] };
  }
}
