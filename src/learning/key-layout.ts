import { MAX_FEATURES, MAX_WIDE_FLOATS } from '../records/kernel.js';

/*
 * The floats that are pulled and pushed for one key, whatever the model. The head is three floats for the key's first
 * weight. Then come `groups` groups, each with `size` weights and one accumulator of squared gradients.
 *
 *   in a pull:  weight    accumulator  scale           [ weights    accumulator ] ...
 *   in a push:  gradient  squares      largest value   [ gradients  squares     ] ...
 *
 * Factors, a key's weights for further classes and the pieces of dense tensors are all such groups, so shards, checkpoints
 * and worker synchronisation need not know which model they carry.
 */

export const HEAD_WIDTH = 3;
export const ACCUMULATOR_PLACE = 1;
/** The index of a key's scale, which is about the largest value that its feature has had. An unknown key pulls 0. */
export const SCALE_PLACE = 2;
/** A scale that no value reaches. It marks a piece of a dense tensor, which is always admitted and never dropped. */
export const PINNED_SCALE = 2 ** 120;
/** Floats for each row in a list of scores: its margin, label and weight. For softmax, see `classScore`. */
export const SCORE_WIDTH = 3;

export interface Shape {
  groups: number;
  size: number;
  /** The groups of one weight that come between the head and the others. They are the lanes of a key with factors. */
  lanes?: number;
}

/** Floats for each key in a pull and in a push. */
export function widthOf({ groups, size, lanes = 0 }: Shape = { groups: 0, size: 1 }): number {
  return HEAD_WIDTH + 2 * lanes + groups * (size + 1);
}

/** Returns the indices, among a key's floats, of its weights in a pull and of their gradients in a push. */
export function weightPlaces({ groups, size, lanes = 0 }: Shape = { groups: 0, size: 1 }): Int32Array {
  const inLanes = Array.from({ length: lanes }, (_, lane) => HEAD_WIDTH + 2 * lane);
  const first = HEAD_WIDTH + 2 * lanes;
  const inGroups = Array.from({ length: groups * size }, (_, weight) => first + weight + Math.floor(weight / size));
  return Int32Array.from([0, ...inLanes, ...inGroups]);
}

/**
 * Returns the weight that a key is ranked by. That is its first weight, or the largest one where each group is a single
 * weight, as under softmax. `from` is the index at which its groups start.
 */
export function leadingWeight(shape: Shape | undefined, first: number, floats: Float32Array, from: number): number {
  let leading = first;
  if (shape?.size !== 1) return leading;
  for (let at = from; at < from + 2 * shape.groups; at += 2)
    if (Math.abs(floats[at]) > Math.abs(leading)) leading = floats[at];
  return leading;
}

/** Adds one key's floats in `push` to its floats in `sum`. The caller adds up the counts. */
export function addPush(sum: Float32Array, to: number, push: Float32Array, from: number, width: number): void {
  const largest = Math.max(sum[to + SCALE_PLACE], push[from + SCALE_PLACE]);
  for (let place = 0; place < width; place++) sum[to + place] += push[from + place];
  sum[to + SCALE_PLACE] = largest;
}

/** A shard's table, and a model file, group keys into this many segments by the low bits of their high half. */
export const SEGMENTS = 256;
/** The most factors that one key may have, over all fields. */
export const MAX_FACTORS = 4096;

/** Returns the most features, and the most rows, in one batch. The kernel pads each group to whole SIMD vectors. */
export function capacityFor(shape: Shape | undefined): number {
  if (!shape) return Infinity;
  const padded = HEAD_WIDTH + shape.groups * (4 * Math.ceil(shape.size / 4) + 2);
  return Math.min(MAX_FEATURES, Math.floor(MAX_WIDE_FLOATS / padded)) - 2;
}

/** The most floats that a user's update rule may keep for each weight. */
export const MAX_STATE_SIZE = 8;
