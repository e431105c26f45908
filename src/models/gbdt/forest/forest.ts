/* Boosted trees as they are stored in a model's spec, so these fields are part of the file formats. */

/** A key as two halves, with its name unless the model keeps none. */
export interface NamedKey {
  key: [high: number, low: number];
  name?: string;
}

/** A number is the value of one key. A category is whichever of its column's keys a row holds. */
export type TreeFeature = NamedKey | { name?: string; field: number; categories: NamedKey[] };

export interface Split {
  /** An index into the forest's features. */
  feature: number;
  /** The index of the left child, which the right one follows. */
  left: number;
  /** Numbers up to this go left. Both are compared as 32-bit floats. */
  threshold?: number;
  missingLeft?: true;
  /** These go left, by their index in the feature. Every other value goes right, and so does none. */
  categories?: number[];
  gain?: number;
}

/** `rows` counts the sampled rows that reached it, and `value` is what a leaf adds to the score. */
export type TreeNode = { rows?: number; value?: number } & (Split | { feature?: undefined });

/** The root comes first, and a parent before its children. */
export type Tree = TreeNode[];

export interface Forest {
  /** The score before any tree: one number, or one for each class. */
  base: number[];
  features: TreeFeature[];
  /** Round by round. With several classes, a round has a tree for each. */
  trees: Tree[];
  /** The loss on the validation data after each round. */
  validation?: number[];
}

/** The threshold of a split that asks only whether a value is there. */
export const ANY_VALUE = 3e38;

export const roundsOf = ({ trees, base }: Forest): number => trees.length / base.length;

export const leavesOf = ({ trees }: Forest): number => trees.reduce((sum, tree) => sum + (tree.length + 1) / 2, 0);

declare module '../../../records/spec.js' {
  interface ModelSpec {
    /** Set once the model is fitted. */
    forest?: Forest;
  }
}
