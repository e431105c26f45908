import { formatKey } from '../../../records/features/hash.js';
import { ANY_VALUE, type Forest, type Split, type Tree, type TreeFeature } from './forest.js';

export interface Importance {
  key: string;
  name?: string;
  splits: number;
  /** Summed over its splits. */
  gain: number;
  meanGain: number;
  /** Of the gain of all features. */
  share: number;
}

const MAX_SHOWN_CATEGORIES = 4;

export const keyOf = (feature: TreeFeature): string =>
  'key' in feature ? formatKey(...feature.key) : formatKey(0, feature.field);

export const nameOf = (feature: TreeFeature): string => feature.name ?? `(key ${keyOf(feature)})`;

/** The features that the trees split on, those with the most gain first. */
export function importanceOf({ features, trees }: Forest): Importance[] {
  const found = features.map((feature) => ({ key: keyOf(feature), name: feature.name, splits: 0, gain: 0 }));
  let total = 0;
  for (const node of trees.flat()) {
    if (node.feature === undefined) continue;
    found[node.feature].splits++;
    found[node.feature].gain += node.gain ?? 0;
    total += node.gain ?? 0;
  }
  return found
    .filter(({ splits }) => splits > 0)
    .map((one) => ({ ...one, meanGain: one.gain / one.splits, share: one.gain / total }))
    .sort((a, b) => b.gain - a.gain);
}

function conditionOf(feature: TreeFeature, split: Split, isLeft: boolean): string {
  const name = nameOf(feature);
  const { threshold = 0, missingLeft = false, categories = [] } = split;
  if ('categories' in feature) {
    const names = categories.map((at) => nameOf(feature.categories[at]).replace(`${name}=`, ''));
    const rest = names.splice(MAX_SHOWN_CATEGORIES).length;
    return `${name} ${isLeft ? 'in' : 'not in'} {${names.join(', ')}${rest > 0 ? ` and ${rest} more` : ''}}`;
  }
  if (threshold >= ANY_VALUE) return `${isLeft ? 'has' : 'lacks'} ${name}`;
  return `${name} ${isLeft ? '≤' : '>'} ${Number(threshold.toPrecision(5))}${missingLeft === isLeft ? '?' : ''}`;
}

/** The conditions that lead to each node of a tree. A question mark says that a missing value meets one too. */
export function pathsOf(tree: Tree, features: TreeFeature[]): string[] {
  const paths = [''];
  for (const [index, node] of tree.entries()) {
    if (node.feature === undefined) continue;
    const before = index === 0 ? '' : `${paths[index]} & `;
    for (const side of [0, 1]) paths[node.left + side] = before + conditionOf(features[node.feature], node, side === 0);
  }
  return paths;
}
