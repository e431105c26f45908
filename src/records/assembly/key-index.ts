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

// A slot holds a key's number, and `distinct` the key. Frequent keys come early, so theirs share few lines of the cache.
// Number 0 marks an empty slot, and in `ids` a key's repeats in a row. In what follows, `at` is a place in `ids`.

/** Features are looked up this many at a time, so that the processor waits for many slots at once. */
const STRETCH: usize = 64;

/** The last batch predicts the next. */
let lastSize: usize = 0;

/** Makes a table that is at most half full with `most` keys, but for the very largest, and returns its mask. */
function resize(size: usize, most: usize): usize {
  const mask = (min<usize>((-1 as usize) >> clz((most * 2) | 255), 2 * MAX_FEATURES - 1) as usize) << 2;
  memory.fill(slots, 0, mask + 4);
  for (let number: usize = 1; number <= size; number++) {
    let slot = load<usize>(number << 3, distinct + 4) & mask;
    while (load<u32>(slot, slots)) slot = (slot + 4) & mask;
    store<usize>(slot, number, slots);
  }
  return mask;
}

/** Gives a feature the number in its key's first slot, and returns 1 if that is not its key's. */
function guess(at: usize, mask: usize): u64 {
  const number = load<usize>(load<usize>(at << 1, keys + 4) & mask, slots);
  store<usize>(at, number, ids);
  return u64(load<u64>(number << 3, distinct) !== load<u64>(at << 1, keys));
}

/** Returns a bit for each wrong guess. Nothing can predict which they are, so no branch or address depends on it. */
function guessAll(first: usize, end: usize, mask: usize): u64 {
  let wrong: u64 = 0;
  for (let at = first; at < end; at += 16) {
    const two = inline.always(guess(at, mask)) + 2 * inline.always(guess(at + 4, mask));
    const four = two + 4 * (inline.always(guess(at + 8, mask)) + 2 * inline.always(guess(at + 12, mask)));
    wrong |= four << (((at - first) >> 2) as u64);
  }
  return wrong & (u64.MAX_VALUE >> ((STRETCH - ((end - first) >> 2)) as u64));
}

/** Searches for the keys that were guessed wrong, and numbers those that are new. */
function correct(first: usize, wrong: u64, before: usize, mask: usize): usize {
  let next = before + 1;
  for (let left = wrong; left; left &= left - 1) {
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

/** `order` holds, for each number, where its last occurrence ends in `ids`. */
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
 * Returns the number of keys; the first result says whether every value is 1. A key that a row repeats has its values
 * summed into the first occurrence, and 0 left in the others.
 */
export function indexKeys(rowCount: usize): usize {
  const features = intAt(starts, rowCount) as usize;
  let size: usize = 0;
  let mask = resize(0, min(lastSize, features));
  for (let start: usize = 0; start < features; start += STRETCH) {
    const end = min(start + STRETCH, features);
    if ((size + end - start) * 2 > mask >> 2) mask = resize(size, size + end - start);
    size = correct(start << 2, guessAll(start << 2, end << 2, mask), size, mask);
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

/** The place in `buckets` for a key's high half. */
function bucketOf(high: u32, shardCount: u64, segments: usize): usize {
  return (((((high as u64) * shardCount) >> 32) as usize) * segments + ((high as usize) & (segments - 1))) << 2;
}

/**
 * Orders the keys by shard, and within a shard by table segment, so that the shard's probes stay near each other. Each
 * bucket is left holding where its keys end.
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
