/*
 * Maps a score that a 32-bit float can hold to a 32-bit key in the same order, for a histogram. A float's bits rise with its value, and
 * resolve the numbers near 0 finely. Probabilities crowd near 1 as well, so from 0.5 on the bits are those of the
 * distance to 1.
 */

const float = new Float32Array(1);
const word = new Int32Array(float.buffer);
const LARGEST_FLOAT = 3e38;

/** Drops the lowest bit, so that the ranges below 0, up to 0.5, up to 1 and above 1 fit in 32 bits together. */
function bitsOf(size: number): number {
  // The sign of -0 would make it the lowest key.
  float[0] = Math.abs(size);
  return word[0] >> 1;
}

function sizeAt(bits: number): number {
  word[0] = bits << 1;
  return Math.min(float[0], LARGEST_FLOAT);
}

const KEY_OF_HALF = bitsOf(0.5);
const KEY_OF_ONE = 2 * KEY_OF_HALF;

export function keyOfScore(score: number): number {
  if (score < 0) return -bitsOf(-score);
  if (score < 0.5) return bitsOf(score);
  return score < 1 ? KEY_OF_ONE - bitsOf(1 - score) : KEY_OF_ONE + bitsOf(score - 1);
}

/** Returns the score of a key, to six digits of its distance from 0 or 1. */
export function scoreOfKey(key: number): number {
  if (key < 0) return -sizeAt(-key);
  if (key < KEY_OF_HALF) return sizeAt(key);
  return key < KEY_OF_ONE ? 1 - sizeAt(KEY_OF_ONE - key) : 1 + sizeAt(key - KEY_OF_ONE);
}
