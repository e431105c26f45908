/* Boosted trees as they are stored in a model's spec. These field names are part of the file formats. */

/** A feature's 64-bit key as two halves, with its name if the model keeps names. */
export interface NamedKey {
  key: [high: number, low: number];
  name?: string;
}

/** A numeric feature is the value of one key. A categorical feature is whichever of its field's keys a row has. */
export type TreeFeature = NamedKey | { name?: string; field: number; categories: NamedKey[] };

export interface Split {
  /** An index into the forest's features. */
  feature: number;
  /** The index of the left child. The right child is the next node. */
  left: number;
  /** Values up to and including this go left. They are compared as 32-bit floats. */
  threshold?: number;
  missingLeft?: true;
  /** The categories that go left, as indices into the feature's list. Other and missing values go right. */
  categories?: number[];
  gain?: number;
}

/** `rows` counts the sampled rows that reached the node, and `value` is what a leaf adds to the score. */
export type TreeNode = { rows?: number; value?: number } & (Split | { feature?: undefined });

/** The root comes first, and every parent comes before its children. */
export type Tree = TreeNode[];

export interface Forest {
  /** The score before any tree: one number, or one for each class. */
  base: number[];
  features: TreeFeature[];
  /** In the order of the boosting rounds. With several classes, a round has one tree for each class. */
  trees: Tree[];
  /** The loss on the validation data after each round. */
  validation?: number[];
}

/** The threshold of a split that only tests whether a value is present. */
export const ANY_VALUE = 3e38;

export const roundsOf = ({ trees, base }: Forest): number => trees.length / base.length;

export const leavesOf = ({ trees }: Forest): number => trees.reduce((sum, tree) => sum + (tree.length + 1) / 2, 0);

declare module '../../../records/spec.js' {
  interface ModelSpec {
    /** Set once the model is fitted. */
    forest?: Forest;
  }
}
