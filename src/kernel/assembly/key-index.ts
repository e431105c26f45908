// Numbers the distinct keys of a batch from 0, so that each is pulled and pushed once.
import {
  buckets,
  entries,
  floatAt,
  ids,
  intAt,
  keys,
  labels,
  order,
  results,
  setFloat,
  setInt,
  slots,
  starts,
  values,
  wireKeys,
} from './memory';

// An entry is a key, its last occurrence, and how many labelled rows hold it.
export const ENTRY_SHIFT: usize = 4;
const LAST: usize = 8;
export const COUNT: usize = 12;

/** The last batch predicts the next, and a table that fits it stays in the cache. */
let lastSize = 0;

export function entryOf(id: i32): usize {
  return entries + ((id as usize) << ENTRY_SHIFT);
}

/** Makes a table of key numbers plus 1 that is at most a quarter full with `most` keys, and returns its mask. */
function resize(size: i32, most: i32): i32 {
  const mask = -1 >>> clz((4 * most) | 255);
  memory.fill(slots, 0, ((mask as usize) + 1) << 2);
  for (let id = 0; id < size; id++) {
    let slot = load<i32>(entryOf(id), 4) & mask;
    while (intAt(slots, slot)) slot = (slot + 1) & mask;
    setInt(slots, slot, id + 1);
  }
  return mask;
}

/**
 * Returns the number of keys; the first result says whether every value is 1. A key that a row repeats has its values
 * summed into the first occurrence, and 0 left in the others.
 */
export function indexKeys(rowCount: i32): i32 {
  const table = slots;
  const allKeys = keys;
  const allIds = ids;
  const beforeEntries = entries - (1 << ENTRY_SHIFT);
  const features = intAt(starts, rowCount);
  let size = 0;
  let mask = resize(0, min(lastSize, features));
  for (let row = 0; row < rowCount; row++) {
    const start = intAt(starts, row);
    const end = intAt(starts, row + 1);
    const label = load<f64>(labels + ((row as usize) << 3));
    const labelled = i32(!isNaN(label));
    if (3 * (size + end - start) > mask) mask = resize(size, size + end - start);
    for (let feature = start; feature < end; feature++) {
      const key = load<u64>(allKeys + ((feature as usize) << 3));
      let slot = ((key >> 32) as i32) & mask;
      let number = intAt(table, slot);
      while (number && load<u64>(beforeEntries + ((number as usize) << ENTRY_SHIFT)) !== key) {
        slot = (slot + 1) & mask;
        number = intAt(table, slot);
      }
      if (number) {
        const entry = beforeEntries + ((number as usize) << ENTRY_SHIFT);
        const last = load<i32>(entry, LAST);
        if (last < start) {
          store<i32>(entry, feature, LAST);
          store<i32>(entry, load<i32>(entry, COUNT) + labelled, COUNT);
        } else {
          setFloat(values, last, floatAt(values, last) + floatAt(values, feature));
          setFloat(values, feature, 0);
        }
      } else {
        number = ++size;
        const entry = beforeEntries + ((number as usize) << ENTRY_SHIFT);
        setInt(table, slot, number);
        store<u64>(entry, key);
        store<i32>(entry, feature, LAST);
        store<i32>(entry, labelled, COUNT);
      }
      setInt(allIds, feature, number - 1);
    }
  }
  lastSize = size;
  store<i32>(results, i32(areAllOne(features)));
  return size;
}

function areAllOne(count: i32): bool {
  let feature = 0;
  for (; feature + 4 <= count; feature += 4) {
    if (v128.any_true(f32x4.ne(v128.load(values + ((feature as usize) << 2)), f32x4.splat(1)))) return false;
  }
  for (; feature < count; feature++) if (floatAt(values, feature) !== 1) return false;
  return true;
}

function bucketOf(id: i32, shardCount: i32, segments: i32): i32 {
  const high = load<u32>(entryOf(id));
  return ((((high as u64) * (shardCount as u64)) >> 32) as i32) * segments + ((high as i32) & (segments - 1));
}

/**
 * Orders the keys by shard, and within a shard by table segment, so that the shard's probes stay near each other. Each
 * bucket is left holding where its keys end.
 */
export function sortKeys(size: i32, shardCount: i32, segments: i32): void {
  const bucketCount = shardCount * segments;
  memory.fill(buckets, 0, (bucketCount as usize) << 2);
  for (let id = 0; id < size; id++) {
    const bucket = bucketOf(id, shardCount, segments);
    setInt(buckets, bucket, intAt(buckets, bucket) + 1);
  }
  for (let bucket = 0, total = 0; bucket < bucketCount; bucket++) {
    const count = intAt(buckets, bucket);
    setInt(buckets, bucket, total);
    total += count;
  }
  for (let id = 0; id < size; id++) {
    const bucket = bucketOf(id, shardCount, segments);
    const place = intAt(buckets, bucket);
    setInt(buckets, bucket, place + 1);
    setInt(order, place, id);
    store<u64>(wireKeys + ((place as usize) << 3), load<u64>(entryOf(id)));
  }
}
