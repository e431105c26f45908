// Numbers the distinct keys of a batch from 1, so that each is pulled and pushed once.
import {
  buckets,
  distinct,
  floatAt,
  ids,
  intAt,
  keys,
  MAX_FEATURES,
  order,
  results,
  slots,
  starts,
  values,
  wireKeys,
} from './memory';

// A slot holds a key's number, and `distinct` holds the key. Frequent keys get low numbers, so they share few cache
// lines. Number 0 marks an empty slot. In `ids`, it marks a key's repeats within a row. Below, `at` is a byte offset in
// `ids`.

/** Features are looked up this many at a time, so that the processor can overlap their cache misses. */
const LOOKUP_GROUP: usize = 64;

/** The number of keys in the previous batch, which sets the table's initial size for the next. */
let lastSize: usize = 0;

/** Rebuilds the table so that `maxKeys` fill at most half of it, up to its maximum size. It returns the table's mask. */
function resize(size: usize, maxKeys: usize): usize {
  const mask = (min<usize>((-1 as usize) >> clz((maxKeys * 2) | 255), 2 * MAX_FEATURES - 1) as usize) << 2;
  memory.fill(slots, 0, mask + 4);
  for (let number: usize = 1; number <= size; number++) {
    let slot = load<usize>(number << 3, distinct + 4) & mask;
    while (load<u32>(slot, slots)) slot = (slot + 4) & mask;
    store<usize>(slot, number, slots);
  }
  return mask;
}

/** Assigns a feature the number in its key's first slot. It returns 1 if that number belongs to another key. */
function guess(at: usize, mask: usize): u64 {
  const number = load<usize>(load<usize>(at << 1, keys + 4) & mask, slots);
  store<usize>(at, number, ids);
  return u64(load<u64>(number << 3, distinct) !== load<u64>(at << 1, keys));
}

/** Returns a bit for each wrong guess. Wrong guesses are unpredictable, so no branch or address here depends on them. */
function guessAll(first: usize, end: usize, mask: usize): u64 {
  let misses: u64 = 0;
  for (let at = first; at < end; at += 16) {
    const two = inline.always(guess(at, mask)) + 2 * inline.always(guess(at + 4, mask));
    const four = two + 4 * (inline.always(guess(at + 8, mask)) + 2 * inline.always(guess(at + 12, mask)));
    misses |= four << (((at - first) >> 2) as u64);
  }
  return misses & (u64.MAX_VALUE >> ((LOOKUP_GROUP - ((end - first) >> 2)) as u64));
}

/** Probes the table for the keys that were guessed wrong, and numbers the new ones. It returns the new count of keys. */
function resolveMisses(first: usize, misses: u64, before: usize, mask: usize): usize {
  let next = before + 1;
  for (let left = misses; left; left &= left - 1) {
    const at = first + ((ctz(left) as usize) << 2);
    const key = load<u64>(at << 1, keys);
    let slot = ((key >> 32) as usize) & mask;
    let number = load<usize>(slot, slots);
    while (min<u64>(number as u64, load<u64>(number << 3, distinct) ^ key)) {
      slot = (slot + 4) & mask;
      number = load<usize>(slot, slots);
    }
    const isNew = usize(number === 0);
    number |= next & (0 - isNew);
    store<u64>(next << 3, key, distinct);
    next += isNew;
    store<usize>(slot, number, slots);
    store<usize>(at, number, ids);
  }
  return next - 1;
}

/**
 * Merges a feature into an earlier one of its row with the same key. `order` holds the end of each key's last
 * occurrence.
 */
function sumRepeat(at: usize, first: usize): void {
  const entry = load<usize>(at, ids) << 2;
  const last = load<usize>(entry, order);
  store<usize>(entry, at + 4, order);
  if (last <= first) return;
  store<usize>(entry, last, order);
  store<f32>(last - 4, load<f32>(last - 4, values) + load<f32>(at, values), values);
  store<f32>(at, 0, values);
  store<u32>(at, 0, ids);
}

function sumRepeats(rowCount: usize, size: usize): void {
  memory.fill(order, 0, (size + 1) << 2);
  for (let row: usize = 0; row < rowCount; row++) {
    const first = (intAt(starts, row) as usize) << 2;
    const end = (intAt(starts, row + 1) as usize) << 2;
    for (let at = first; at < end; at += 4) inline.always(sumRepeat(at, first));
  }
}

/**
 * Returns the number of distinct keys, and sets `results[0]` if every value is 1. If a row repeats a key, the first
 * occurrence receives the sum of the values and the others become 0.
 */
export function indexKeys(rowCount: usize): usize {
  const features = intAt(starts, rowCount) as usize;
  let size: usize = 0;
  let mask = resize(0, min(lastSize, features));
  for (let start: usize = 0; start < features; start += LOOKUP_GROUP) {
    const end = min(start + LOOKUP_GROUP, features);
    if ((size + end - start) * 2 > mask >> 2) mask = resize(size, size + end - start);
    size = resolveMisses(start << 2, guessAll(start << 2, end << 2, mask), size, mask);
  }
  lastSize = size;
  sumRepeats(rowCount, size);
  store<i32>(results, i32(areAllOne(features)));
  return size;
}

function areAllOne(count: usize): bool {
  const ones = f32x4.splat(1);
  let differing = i32x4.splat(0);
  let feature: usize = 0;
  for (; feature + 8 <= count; feature += 8) {
    const first = v128.xor(v128.load(feature << 2, values), ones);
    differing = v128.or(differing, v128.or(first, v128.xor(v128.load(feature << 2, values + 16), ones)));
  }
  for (; feature < count; feature++) if (floatAt(values, feature) !== 1) return false;
  return !v128.any_true(differing);
}

/** Returns the byte offset in `buckets` for a key's high half. */
function bucketOf(high: u32, shardCount: u64, segments: usize): usize {
  return (((((high as u64) * shardCount) >> 32) as usize) * segments + ((high as usize) & (segments - 1))) << 2;
}

/**
 * Sorts the keys by shard, and within a shard by table segment, so that a shard's probes stay near each other. This is
 * a counting sort, which leaves the end position of each bucket in `buckets`.
 */
export function sortKeys(size: usize, shardCount: usize, segments: usize): void {
  const bucketBytes = (shardCount * segments) << 2;
  memory.fill(buckets, 0, bucketBytes);
  for (let number: usize = 1; number <= size; number++) {
    const bucket = inline.always(bucketOf(load<u32>(number << 3, distinct), shardCount as u64, segments));
    store<u32>(bucket, load<u32>(bucket, buckets) + 1, buckets);
  }
  for (let bucket: usize = 0, total: u32 = 0; bucket < bucketBytes; bucket += 4) {
    const count = load<u32>(bucket, buckets);
    store<u32>(bucket, total, buckets);
    total += count;
  }
  for (let number: usize = 1; number <= size; number++) {
    const key = load<u64>(number << 3, distinct);
    const bucket = inline.always(bucketOf(key as u32, shardCount as u64, segments));
    const place = load<usize>(bucket, buckets);
    store<usize>(bucket, place + 1, buckets);
    store<usize>(place << 2, number, order);
    store<u64>(place << 3, key, wireKeys);
  }
}
