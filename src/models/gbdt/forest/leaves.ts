import { foldName } from '../../../records/features/columns.js';
import { hashInteger, hashText } from '../../../records/features/hash.js';
import { USUAL_TOKENS } from '../../../records/features/missing.js';
import type { Rows } from '../../../records/features/rows.js';
import { tooLarge } from '../../../records/rejection.js';
import type { ModelSpec } from '../../../records/spec.js';
import { pathsOf } from './describe.js';
import type { Forest, Tree } from './forest.js';
import { Walker } from './walker.js';

/* A tree model's leaves as features of another model (He et al., "Practical Lessons from Predicting Clicks on Ads", 2014). */

/** No column can have this name, so no other key is made from it. It is part of the keys. */
const LEAF_SEED = hashText('\0leaves');

/** A tree model's spec, without what only its own scores and explanations need. */
export function forLeaves(spec: ModelSpec): ModelSpec {
  const { base, features, trees } = spec.forest as Forest;
  const bare = (tree: Tree): Tree =>
    tree.map(({ rows: _, value: __, ...node }) => (node.feature === undefined ? {} : { ...node, gain: undefined }));
  return JSON.parse(JSON.stringify({ ...spec, feed: undefined, forest: { base, features, trees: trees.map(bare) } }));
}

/** The trees' own way of reading, with the settings that a rejected record's message asks the pipeline for. */
export function readingOf(trees: ModelSpec, { declared, limits }: ModelSpec): ModelSpec {
  const { missing: own, dayFirst = declared.dayFirst } = trees.declared;
  const missing = declared.missing ? [...(own ?? USUAL_TOKENS), ...declared.missing] : own;
  return { ...trees, limits, declared: { ...trees.declared, missing, dayFirst } };
}

function columnsAskedBy(leaves: ModelSpec | undefined): string[] {
  const names = (leaves?.forest?.features ?? []).map(({ name = '' }) => name);
  return (leaves?.columns ?? [])
    .map(({ name }) => name)
    .filter((column) => column && names.some((name) => name === column || name.startsWith(`${column}=`)));
}

/** Trees that split on the label would give it away. */
export function refusalOfLeaves({ leaves, declared }: ModelSpec): string | undefined {
  const leaked = columnsAskedBy(leaves).find((column) => foldName(column) === foldName(declared.label ?? ''));
  return (
    leaked &&
    `model.leaves: the trees split on ${leaked}, which is the label here. Fit them again with it in input.ignore.`
  );
}

/** The ways in which some data is not what the trees were fitted to. */
export function leafWarnings({ leaves, columns }: ModelSpec): string[] {
  const present = new Set(columns.map(({ name }) => foldName(name)));
  const absent = columnsAskedBy(leaves).filter((column) => !present.has(foldName(column)));
  return absent.length > 0
    ? [`the trees of model.leaves split on ${absent.join(', ')}, which the first records lack`]
    : [];
}

/** Gives a row one feature for each tree: the leaf that it reaches. */
export class Leaves {
  private readonly walker: Walker;
  private readonly paths: string[][] = [];

  /** If given, `names` receives the conditions of each leaf, at the feature's index. */
  constructor(
    private readonly forest: Forest,
    private readonly names?: string[],
  ) {
    this.walker = new Walker(forest);
  }

  /** Adds to the unfinished row of `rows`. The first row of `raw` is the same record, as the trees read it. */
  add(raw: Rows, rows: Rows): void {
    const { walker, names } = this;
    const { trees, features } = this.forest;
    if (rows.size + trees.length > rows.limit)
      throw tooLarge('with its leaves, the row has too many features', 'features');
    walker.load(raw, 0);
    for (let tree = 0; tree < trees.length; tree++) {
      const leaf = walker.leafOf(tree);
      const at = rows.size++;
      hashInteger(rows.keys, 2 * at, tree, leaf, LEAF_SEED);
      rows.values[at] = 1;
      rows.fields[at] = LEAF_SEED.low;
      if (!names) continue;
      this.paths[tree] ??= pathsOf(trees[tree], features).map((path) => `tree ${tree + 1}: ${path || 'any row'}`);
      names[at] = this.paths[tree][leaf];
    }
  }
}
