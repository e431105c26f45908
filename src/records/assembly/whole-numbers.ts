// Gives a whole number the same features as `ValueEncoder.number` does. Ids are often whole numbers.
import { byteAt, digitBytes, mayBeMissing } from './bytes';
import { finishKeys, queueFeature } from './hash';
import { fields, keys, nodes, numberStyles, setFloat, setInt, values } from './memory';

// A node's style has its column's centre and inverse scale, and then these flags. features/scanner.ts writes it.
const INVERSE_SCALE: usize = 8;
const FLAGS: usize = 16;
const HAS_BINS: u32 = 1;
const HAS_STEPS: u32 = 2;

// These equal the constants of features/feature-writer.ts and features/value-encoder.ts.
const MAGNITUDE: u32 = 1;
const AMOUNT: u32 = 2;
const STEP: u32 = 3;
const MAX_DEVIATIONS: f64 = 4;
const LARGEST_LONE_INTEGER: f64 = 3;

/** A code, a magnitude, a step and a standard score. */
const MAX_FEATURES_OF_NUMBER: usize = 4;
/** A number of this many digits is exact as a double. */
const MAX_DIGITS: usize = 15;

function mix(value: u32): u32 {
  let x = (value ^ (value >> 16)) * 0x85ebca6b;
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return x ^ (x >> 16);
}

/** Computes the same key as `hashInteger` in features/hash.ts. */
function addInteger(feature: usize, node: usize, facet: u32, integer: i32, value: f32): void {
  const field = load<u32>(node, 4);
  const b = field + facet * 0x9e3779b1;
  const high = inline.always(mix((load<u32>(node) ^ inline.always(mix(integer as u32))) + b));
  const low = inline.always(mix(b ^ high));
  store<u32>(feature << 3, high, keys);
  store<u32>(feature << 3, low ? low : 1, keys + 4);
  setFloat(values, feature, value);
  setInt(fields, feature, field as usize);
}

/** Whether a cell has only digits, without leading zeros, and the row has room for its features. */
export function isWholeNumber(start: usize, length: usize, size: usize, limit: usize): bool {
  if (length > MAX_DIGITS || size + MAX_FEATURES_OF_NUMBER > limit) return false;
  if (inline.always(digitBytes(start)) < length) return false;
  if (length > 1 && byteAt(start) === 48) return false;
  return !inline.always(mayBeMissing(start, length));
}

/**
 * Adds the features of a whole number, and returns the number of features. It also hashes those that have been queued
 * since `first`, so the caller's queue starts again at the result.
 */
export function addWholeNumber(first: usize, sizeSoFar: usize, node: usize, start: usize, length: usize): usize {
  // A style is half as long as a node.
  const style = numberStyles + ((node - nodes) >> 1);
  const flags = load<u32>(style, FLAGS);
  let digits: i64 = 0;
  for (let at = start; at < start + length; at++) digits = 10 * digits + ((byteAt(at) - 48) as i64);
  const value = digits as f64;
  let size = sizeSoFar;
  if (value > LARGEST_LONE_INTEGER || !(flags & HAS_BINS)) {
    inline.always(queueFeature(size, (size - first) << 4, node, start, length));
    size++;
  }
  finishKeys(first, size);

  const inverseScale = load<f64>(style, INVERSE_SCALE);
  if (flags & HAS_BINS || inverseScale === 0)
    inline.always(addInteger(size++, node, MAGNITUDE, reinterpret<i32>(value as f32) >> 22, 1));
  if (inverseScale === 0) return size;
  const deviations = max(-MAX_DEVIATIONS, min(MAX_DEVIATIONS, (value - load<f64>(style)) * inverseScale));
  if (flags & HAS_STEPS) inline.always(addInteger(size++, node, STEP, Math.round(2 * deviations) as i32, 1));
  if (deviations !== 0) inline.always(addInteger(size++, node, AMOUNT, 0, deviations as f32));
  return size;
}
