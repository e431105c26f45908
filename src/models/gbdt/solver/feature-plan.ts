import { failure } from '../../../base/errors.js';
import { KeyNumbers } from '../../../records/features/key-numbers.js';
import type { KeyStats } from './chunk-reader.js';
import type { TreeSettings } from './settings.js';
import { sharedArray, startsOf } from './shared-arrays.js';

/*
 * The feature plan maps the keys in the data to the features of a fit. A bin code is a feature times 256, plus a bin.
 * Its bin is 0 for a numeric value that has not been binned yet, and the code is NO_FEATURE for a key that the fit
 * ignores.
 */

/** With at most 256 cells for each feature, this keeps bin codes and cell indices within 31 bits. */
const MAX_FEATURES = 1 << 22;
const MAX_CATEGORIES = 255;
export const NO_FEATURE = -1;

/** The features of a fit. Their order breaks ties between splits, so it depends only on their keys. */
export interface FeaturePlan {
  /** The number of training rows that have each feature. */
  counts: Int32Array;
  isCategory: Uint8Array;
  /** Whether each feature has numeric values to bin. Otherwise each of its keys is a bin. */
  hasValues: Uint8Array;
  /** Where each feature's keys start in the `KeyDictionary`. */
  keyStarts: Int32Array;
  /** For each reader, the bin code of each of its keys. */
  binCodes: Int32Array[];
}

/** The keys of the planned features, with the fields and names that the stored model needs. */
export interface KeyDictionary {
  keys: Int32Array;
  fields: Int32Array;
  names: (string | undefined)[];
}

/** A category with fewer rows than this is never listed in a split. */
export const minCategoryRows = ({ categorySmoothing }: TreeSettings): number => Math.max(1, categorySmoothing);

/** Combines the readers' statistics. `numbering` maps each reader's key numbers to the combined ones. */
function merge(readerStats: KeyStats[]): KeyStats & { numbering: Int32Array[] } {
  const numbers = new KeyNumbers();
  const numbering = readerStats.map(({ keys, counts }) =>
    counts.map((_, at) => numbers.add(keys[2 * at], keys[2 * at + 1])),
  );
  const counts = new Int32Array(numbers.size);
  const fields = new Int32Array(numbers.size);
  const hasValues = new Uint8Array(numbers.size);
  const names = new Map<number, string>();
  for (const [index, keyStats] of readerStats.entries()) {
    numbering[index].forEach((key, at) => {
      counts[key] += keyStats.counts[at];
      fields[key] = keyStats.fields[at];
      hasValues[key] |= keyStats.hasValues[at];
    });
    for (const [at, name] of keyStats.names) names.set(numbering[index][at], name);
  }
  const lists = new Set(readerStats.flatMap((keyStats) => [...keyStats.lists]));
  hasValues.forEach((has, key) => {
    if (has) lists.add(fields[key]);
  });
  return { keys: numbers.keys, counts, fields, hasValues, names, lists, numbering };
}

/**
 * A field becomes one categorical feature, over its most frequent keys, if no row has two of its keys and all its
 * values are 1. Any other key becomes a feature of its own, unless it is in too few rows to fill a leaf.
 */
export function planFeatures(
  readerStats: KeyStats[],
  settings: TreeSettings,
): { plan: FeaturePlan; dictionary: KeyDictionary } {
  const { keys, counts, fields, hasValues, names, lists, numbering } = merge(readerStats);
  const byKey = (a: number, b: number): number => keys[2 * a] - keys[2 * b] || keys[2 * a + 1] - keys[2 * b + 1];
  const features: { members: number[]; isCategory: boolean }[] = [];
  const byField = new Map<number, number[]>();
  const addAlone = (key: number): void => {
    if (counts[key] >= settings.minLeafRows) features.push({ members: [key], isCategory: false });
  };
  counts.forEach((count, key) => {
    const field = fields[key];
    if (field === 0 || lists.has(field) || count < minCategoryRows(settings)) addAlone(key);
    else if (byField.has(field)) byField.get(field)?.push(key);
    else byField.set(field, [key]);
  });
  for (const members of byField.values()) {
    members.sort((a, b) => counts[b] - counts[a] || byKey(a, b));
    for (const key of members.splice(MAX_CATEGORIES)) addAlone(key);
    features.push({ members, isCategory: true });
  }
  if (features.length > MAX_FEATURES)
    throw failure(`The data has more than ${MAX_FEATURES} features that could fill a leaf. Raise model.minLeafRows.`);
  features.sort((a, b) => byKey(a.members[0], b.members[0]));

  const binCodeOf = new Int32Array(counts.length).fill(NO_FEATURE);
  const plan: FeaturePlan = {
    counts: sharedArray(Int32Array, features.length),
    isCategory: sharedArray(Uint8Array, features.length),
    hasValues: sharedArray(Uint8Array, features.length),
    keyStarts: startsOf(features.length, (feature) => features[feature].members.length),
    binCodes: numbering.map(({ length }) => sharedArray(Int32Array, length)),
  };
  for (const [feature, { members, isCategory }] of features.entries()) {
    plan.isCategory[feature] = Number(isCategory);
    plan.hasValues[feature] = hasValues[members[0]];
    for (const [at, key] of members.entries()) {
      plan.counts[feature] += counts[key];
      binCodeOf[key] = (feature << 8) | (hasValues[key] ? 0 : at + 1);
    }
  }
  for (const [index, binCodes] of plan.binCodes.entries())
    for (let at = 0; at < binCodes.length; at++) binCodes[at] = binCodeOf[numbering[index][at]];
  const used = features.flatMap(({ members }) => members);
  const dictionary: KeyDictionary = {
    keys: Int32Array.from(used.flatMap((key) => [keys[2 * key], keys[2 * key + 1]])),
    fields: Int32Array.from(used, (key) => fields[key]),
    names: used.map((key) => names.get(key)),
  };
  return { plan, dictionary };
}
