import { formatKey } from '../../../records/features/hash.js';
import { ANY_VALUE, type Forest, type Split, type Tree, type TreeFeature } from './forest.js';

export interface Importance {
  key: string;
  name?: string;
  splits: number;
  /** The total over the feature's splits. */
  gain: number;
  meanGain: number;
  /** The feature's fraction of the gain of all features. */
  share: number;
}

const MAX_SHOWN_CATEGORIES = 4;

export const keyOf = (feature: TreeFeature): string =>
  'key' in feature ? formatKey(...feature.key) : formatKey(0, feature.field);

export const nameOf = (feature: TreeFeature): string => feature.name ?? `(key ${keyOf(feature)})`;

/** Lists the features that the trees split on, by descending gain. */
export function importanceOf({ features, trees }: Forest): Importance[] {
  const totals = features.map((feature) => ({ key: keyOf(feature), name: feature.name, splits: 0, gain: 0 }));
  let total = 0;
  for (const node of trees.flat()) {
    if (node.feature === undefined) continue;
    totals[node.feature].splits++;
    totals[node.feature].gain += node.gain ?? 0;
    total += node.gain ?? 0;
  }
  return totals
    .filter(({ splits }) => splits > 0)
    .map((entry) => ({ ...entry, meanGain: entry.gain / entry.splits, share: entry.gain / total }))
    .sort((a, b) => b.gain - a.gain);
}

function conditionOf(feature: TreeFeature, split: Split, isLeft: boolean): string {
  const name = nameOf(feature);
  const { threshold = 0, missingLeft = false, categories = [] } = split;
  if ('categories' in feature) {
    const names = categories.map((index) => nameOf(feature.categories[index]).replace(`${name}=`, ''));
    const rest = names.splice(MAX_SHOWN_CATEGORIES).length;
    const more = rest > 0 ? ` and ${rest} more` : '';
    const operator = isLeft ? 'in' : 'not in';
    return `${name} ${operator} {${names.join(', ')}${more}}`;
  }
  if (threshold >= ANY_VALUE) return isLeft ? `has ${name}` : `lacks ${name}`;
  const operator = isLeft ? '≤' : '>';
  const missingMark = missingLeft === isLeft ? '?' : '';
  return `${name} ${operator} ${Number(threshold.toPrecision(5))}${missingMark}`;
}

/** Returns the conditions that lead to each node. A question mark follows a condition that a missing value also meets. */
export function pathsOf(tree: Tree, features: TreeFeature[]): string[] {
  const paths = [''];
  for (const [index, node] of tree.entries()) {
    if (node.feature === undefined) continue;
    const before = index === 0 ? '' : `${paths[index]} & `;
    for (const side of [0, 1]) paths[node.left + side] = before + conditionOf(features[node.feature], node, side === 0);
  }
  return paths;
}
