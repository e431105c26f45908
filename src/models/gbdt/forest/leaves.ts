import { usageError } from '../../../base/errors.js';
import { hashInteger, hashText } from '../../../records/features/hash.js';
import type { Rows } from '../../../records/features/rows.js';
import type { LeafEncoder, LeafFeatures } from '../../../records/model-input.js';
import { tooLarge } from '../../../records/rejection.js';
import type { ModelSpec } from '../../../records/spec.js';
import { pathsOf } from './describe.js';
import type { Forest, Tree } from './forest.js';
import { leavesOf } from './forest.js';
import { TreeWalker } from './walker.js';

/*
 * Uses a tree model's leaves as features of another model (He et al., "Practical Lessons from Predicting Clicks on
 * Ads", 2014).
 */

/** Seeds the keys of leaves, so it must never change. No column can have this name, so no other key shares the seed. */
const LEAF_SEED = hashText('\0leaves');

/** The limit exists because the trees are sent with the spec to every shard, worker and checkpoint. */
const MAX_LEAVES = 50_000;

/** Strips a tree model's spec of the values, row counts and gains, which finding a row's leaves does not need. */
function compact(spec: ModelSpec, path: string): ModelSpec {
  const count = leavesOf(spec.forest as Forest);
  if (count > MAX_LEAVES)
    throw usageError(`model.leaves: ${path} has ${count} leaves, over ${MAX_LEAVES}. Fit fewer or smaller trees.`);
  const { base, features, trees } = spec.forest as Forest;
  const stripped = (tree: Tree): Tree =>
    tree.map(({ rows: _, value: __, ...node }) => (node.feature === undefined ? {} : { ...node, gain: undefined }));
  return JSON.parse(
    JSON.stringify({ ...spec, feed: undefined, forest: { base, features, trees: trees.map(stripped) } }),
  );
}

function columnsUsedBy(leaves: ModelSpec | undefined): string[] {
  const names = (leaves?.forest?.features ?? []).map(({ name = '' }) => name);
  return (leaves?.columns ?? [])
    .map(({ name }) => name)
    .filter(
      (column) =>
        column && names.some((name) => name === column || ['=', '['].some((mark) => name.startsWith(column + mark))),
    );
}

/** Encodes a row as one feature for each tree: the leaf that the row reaches. */
class TreeLeafEncoder implements LeafEncoder {
  private readonly walker: TreeWalker;
  private readonly paths: string[][] = [];

  /** If given, `names` receives the conditions of each leaf, at the index of its feature. */
  constructor(
    private readonly forest: Forest,
    private readonly names?: string[],
  ) {
    this.walker = new TreeWalker(forest);
  }

  /** Appends to the unfinished row of `rows`. The first row of `raw` is the same record, parsed with the trees' spec. */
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
      this.paths[tree] ??= pathsOf(trees[tree], features)
        .map((path) => path || 'any row')
        .map((path) => `tree ${tree + 1}: ${path}`);
      names[at] = this.paths[tree][leaf];
    }
  }
}

export const leafFeatures: LeafFeatures = {
  compact,
  columnsUsed: columnsUsedBy,
  describe: ({ forest }) => `of ${forest?.trees.length} trees`,
  createEncoder: ({ forest }, names) => new TreeLeafEncoder(forest as Forest, names),
};
