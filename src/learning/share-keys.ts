import { mix } from '../records/features/hash.js';
import { SEGMENTS } from './key-layout.js';
import type { OptimizerSettings } from './optimizers/optimizer.js';
import { isAdaptive } from './optimizers/optimizer-type.js';

/*
 * The model of the early share keeps its weights in the same table as the model that it serves. Its keys have 40 bits
 * of hash and 24 check bits, so that rankings of features can tell them apart without knowing their features.
 */

const CHECK_SEED = 0x3c6ef372;
const SEGMENT_MASK = SEGMENTS - 1;

const checkBitsOf = (low: number): number => mix(low ^ CHECK_SEED) & ~SEGMENT_MASK;

/** Writes the key under which the model of the early share knows a feature. */
export function writeShareKey(keys: Int32Array, at: number, high: number, low: number, seed: number): void {
  const ownLow = low ^ mix(high ^ seed) || 1;
  keys[at] = checkBitsOf(ownLow) | (high & SEGMENT_MASK);
  keys[at + 1] = ownLow;
}

/** Returns the rate at which a shard steps along such a key's gradient, given the key's accumulator after the push. */
export function shareRateOf({ type, learningRate, beta }: OptimizerSettings, accumulator: number): number {
  return isAdaptive(type) ? learningRate / Math.max(Number.EPSILON, beta + Math.sqrt(accumulator)) : learningRate;
}

export const isShareKey = (high: number, low: number): boolean => (high & ~SEGMENT_MASK) === checkBitsOf(low);
