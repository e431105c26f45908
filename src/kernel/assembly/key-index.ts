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

// A slot is a key, its number, and where its last occurrence ends in `ids`. Number 0 is for a key's repeats in a row.
const SLOT_BYTES: usize = 16;
const NUMBER: usize = slots + 8;
const LAST: usize = slots + 12;

/** The last batch predicts the next, and a table that fits it stays in the cache. */
let lastSize: usize = 0;

/** Makes a table that is at most a third full with `most` keys, but for the very largest, and returns its mask. */
function resize(size: usize, most: usize): usize {
  const mask = (min<usize>((-1 as usize) >> clz((most * 3) | 255), 2 * MAX_FEATURES - 1) as usize) * SLOT_BYTES;
  memory.fill(slots, 0, mask + SLOT_BYTES);
  for (let number: usize = 1; number <= size; number++) {
    const key = load<u64>(number << 3, distinct);
    let slot = ((key >> 32) as usize) & mask;
    while (load<u32>(slot, NUMBER)) slot = (slot + SLOT_BYTES) & mask;
    store<u64>(slot, key, slots);
    store<usize>(slot, number, NUMBER);
  }
  return mask;
}

function homeOf(at: usize, mask: usize): u32 {
  return load<u32>(load<usize>(at << 1, keys + 4) & mask, slots);
}

/** With few instructions for each load, the processor waits for all of a row's slots at once. */
function prefetch(first: usize, end: usize, mask: usize): void {
  let sum: u32 = 0;
  for (let at = first; at < end; at += 16) {
    sum ^= inline.always(homeOf(at, mask)) ^ inline.always(homeOf(at + 4, mask));
    sum ^= inline.always(homeOf(at + 8, mask)) ^ inline.always(homeOf(at + 12, mask));
  }
  store<u32>(results, sum);
}

/** `first` and `end` are places in `ids`. Whether a key is new cannot be predicted, so nothing branches on it. */
function indexRow(first: usize, end: usize, before: usize, mask: usize): usize {
  let next = before + 1;
  for (let at = first; at < end; at += 4) {
    const key = load<u64>(at << 1, keys);
    let slot = ((key >> 32) as usize) & mask;
    let held = load<u64>(slot, slots);
    if (min<u64>(held, held ^ key)) {
      do {
        slot = (slot + SLOT_BYTES) & mask;
        held = load<u64>(slot, slots);
      } while (min<u64>(held, held ^ key));
    }
    const last = load<usize>(slot, LAST);
    if (last > first) {
      store<f32>(last - 4, load<f32>(last - 4, values) + load<f32>(at, values), values);
      store<f32>(at, 0, values);
      store<u32>(at, 0, ids);
      continue;
    }
    const isNew = usize(held === 0);
    const number = load<usize>(slot, NUMBER) | (next & (0 - isNew));
    store<u64>(next << 3, key, distinct);
    next += isNew;
    store<u64>(slot, key, slots);
    store<usize>(slot, number, NUMBER);
    store<usize>(slot, at + 4, LAST);
    store<usize>(at, number, ids);
  }
  return next - 1;
}

/**
 * Returns the number of keys; the first result says whether every value is 1. A key that a row repeats has its values
 * summed into the first occurrence, and 0 left in the others.
 */
export function indexKeys(rowCount: usize): usize {
  const features = intAt(starts, rowCount) as usize;
  let size: usize = 0;
  let mask = resize(0, min(lastSize, features));
  for (let row: usize = 0; row < rowCount; row++) {
    const start = intAt(starts, row) as usize;
    const end = intAt(starts, row + 1) as usize;
    if ((size + end - start) * 2 > mask / SLOT_BYTES) mask = resize(size, size + end - start);
    inline.always(prefetch(start << 2, end << 2, mask));
    size = inline.always(indexRow(start << 2, end << 2, size, mask));
  }
  lastSize = size;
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
