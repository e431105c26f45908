/*
 * What travels for one key, whatever the model: a head of three floats, then `groups` groups of `size` floats and one more.
 *
 *   in a pull:  weight    accumulator  scale           [ weights    accumulator ] ...
 *   in a push:  gradient  squares      largest value   [ gradients  squares     ] ...
 *
 * Factors, a key's weights for further classes and the pieces of dense tensors are all such groups, so shards, checkpoints
 * and the ways to synchronise workers need not know which model they carry.
 */

export const HEAD_WIDTH = 3;
/** The place of the scale, which is 0 in a pull of a key that is not held. */
export const SCALE_PLACE = 2;
/** Floats for each row in a list of scores: its margin, label and weight. */
export const SCORE_WIDTH = 3;

export interface Shape {
  groups: number;
  size: number;
}

/** Floats for each key in a pull and in a push. */
export const widthOf = (shape: Shape | undefined): number => HEAD_WIDTH + (shape ? shape.groups * (shape.size + 1) : 0);

/** The places, among a key's floats, of its weights in a pull and of their gradients in a push. */
export function weightPlaces({ groups, size }: Shape = { groups: 0, size: 1 }): Int32Array {
  return Int32Array.from({ length: 1 + groups * size }, (_, weight) =>
    weight === 0 ? 0 : HEAD_WIDTH + weight - 1 + Math.floor((weight - 1) / size),
  );
}

/** Adds one key's floats of a push to those of another, which then stands for both. Their counts add up too. */
export function addPush(sum: Float32Array, to: number, push: Float32Array, from: number, width: number): void {
  const largest = Math.max(sum[to + SCALE_PLACE], push[from + SCALE_PLACE]);
  for (let place = 0; place < width; place++) sum[to + place] += push[from + place];
  sum[to + SCALE_PLACE] = largest;
}
