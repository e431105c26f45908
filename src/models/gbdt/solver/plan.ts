import { failure } from '../../../base/errors.js';
import { KeyNumbers } from '../../../records/features/key-numbers.js';
import type { Census } from './reader.js';
import type { TreeSettings } from './settings.js';
import { sharedArray, startsOf } from './shared-arrays.js';

/** A route keeps eight bits for the bin. With at most 256 cells each, the cells of all features can be counted in 31 bits. */
const MAX_FEATURES = 1 << 22;
const MAX_CATEGORIES = 255;
export const NO_ROUTE = -1;

/** The features of a fit. Their order depends on their keys alone, since it breaks ties between splits. */
export interface Plan {
  /** The training rows that hold each feature. */
  counts: Int32Array;
  isCategory: Uint8Array;
  /** Whether it has numbers to cut into bins. Otherwise each of its keys is a bin. */
  hasValues: Uint8Array;
  keyStarts: Int32Array;
  /** For each census and each of its keys: the feature times 256, plus the bin unless the value chooses it. */
  routes: Int32Array[];
}

/** What a model must say of the plan's keys, which `keyStarts` divides among the features. */
export interface Glossary {
  keys: Int32Array;
  fields: Int32Array;
  names: (string | undefined)[];
}

/** A category with fewer rows is never listed in a split. */
export const leastCategoryRows = ({ categorySmoothing }: TreeSettings): number => Math.max(1, categorySmoothing);

function merge(censuses: Census[]): Census & { numbering: Int32Array[] } {
  const numbers = new KeyNumbers();
  const numbering = censuses.map(({ keys, counts }) =>
    counts.map((_, at) => numbers.add(keys[2 * at], keys[2 * at + 1])),
  );
  const counts = new Int32Array(numbers.size);
  const fields = new Int32Array(numbers.size);
  const hasValues = new Uint8Array(numbers.size);
  const names = new Map<number, string>();
  for (const [index, census] of censuses.entries()) {
    numbering[index].forEach((key, at) => {
      counts[key] += census.counts[at];
      fields[key] = census.fields[at];
      hasValues[key] |= census.hasValues[at];
    });
    for (const [at, name] of census.names) names.set(numbering[index][at], name);
  }
  const lists = new Set(censuses.flatMap((census) => [...census.lists]));
  hasValues.forEach((has, key) => void (has && lists.add(fields[key])));
  return { keys: numbers.keys, counts, fields, hasValues, names, lists, numbering };
}

/**
 * A field of which no row holds two keys, and whose values are all 1, is a category of its commonest keys. Any other key
 * is a feature of its own, unless so few rows hold it that it could never fill a leaf.
 */
export function planFeatures(censuses: Census[], settings: TreeSettings): { plan: Plan; glossary: Glossary } {
  const { keys, counts, fields, hasValues, names, lists, numbering } = merge(censuses);
  const byKey = (a: number, b: number): number => keys[2 * a] - keys[2 * b] || keys[2 * a + 1] - keys[2 * b + 1];
  const features = [] as { members: number[]; isCategory: boolean }[];
  const byField = new Map<number, number[]>();
  const addAlone = (key: number): void => {
    if (counts[key] >= settings.minLeafRows) features.push({ members: [key], isCategory: false });
  };
  counts.forEach((count, key) => {
    const field = fields[key];
    if (field === 0 || lists.has(field) || count < leastCategoryRows(settings)) addAlone(key);
    else if (byField.get(field)?.push(key) === undefined) byField.set(field, [key]);
  });
  for (const members of byField.values()) {
    members.sort((a, b) => counts[b] - counts[a] || byKey(a, b));
    for (const key of members.splice(MAX_CATEGORIES)) addAlone(key);
    features.push({ members, isCategory: true });
  }
  if (features.length > MAX_FEATURES)
    throw failure(`The data has more than ${MAX_FEATURES} features that could fill a leaf. Raise model.minLeafRows.`);
  features.sort((a, b) => byKey(a.members[0], b.members[0]));

  const routeOf = new Int32Array(counts.length).fill(NO_ROUTE);
  const plan: Plan = {
    counts: sharedArray(Int32Array, features.length),
    isCategory: sharedArray(Uint8Array, features.length),
    hasValues: sharedArray(Uint8Array, features.length),
    keyStarts: startsOf(features.length, (feature) => features[feature].members.length),
    routes: numbering.map(({ length }) => sharedArray(Int32Array, length)),
  };
  for (const [feature, { members, isCategory }] of features.entries()) {
    plan.isCategory[feature] = Number(isCategory);
    plan.hasValues[feature] = hasValues[members[0]];
    for (const [at, key] of members.entries()) {
      plan.counts[feature] += counts[key];
      routeOf[key] = (feature << 8) | (hasValues[key] ? 0 : at + 1);
    }
  }
  for (const [index, routes] of plan.routes.entries())
    for (let at = 0; at < routes.length; at++) routes[at] = routeOf[numbering[index][at]];
  const used = features.flatMap(({ members }) => members);
  const glossary: Glossary = {
    keys: Int32Array.from(used.flatMap((key) => [keys[2 * key], keys[2 * key + 1]])),
    fields: Int32Array.from(used, (key) => fields[key]),
    names: used.map((key) => names.get(key)),
  };
  return { plan, glossary };
}
