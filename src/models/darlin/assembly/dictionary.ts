// Numbers all the distinct keys of a worker's rows from 0. Arrays are passed by address.

// A slot holds a key, its number, and one more than the index of its last occurrence among all entries.
const SLOT_BYTES: usize = 16;
const RESULTS = memory.data(16, 16);

function slotOf(key: u64, slots: usize, mask: usize): usize {
  let slot = ((key >> 32) as usize) & mask;
  let held = load<u64>(slots + slot);
  while (min<u64>(held, held ^ key)) {
    slot = (slot + SLOT_BYTES) & mask;
    held = load<u64>(slots + slot);
  }
  return slots + slot;
}

/** Inserts the known keys into an empty table. */
export function rehash(slots: usize, capacity: usize, known: usize, size: usize): void {
  for (let number: usize = 0; number < size; number++) {
    const key = load<u64>(known + (number << 3));
    const slot = inline.always(slotOf(key, slots, (capacity - 1) * SLOT_BYTES));
    store<u64>(slot, key);
    store<usize>(slot, number, 8);
  }
}

/** Loads all of a row's slots at once, so that their cache misses overlap. */
function prefetch(first: usize, end: usize, slots: usize, mask: usize): void {
  let sum: u32 = 0;
  for (let at = first; at < end; at += 8) sum ^= load<u32>(slots + (load<usize>(at, 4) & mask));
  store<u32>(RESULTS, sum);
}

/**
 * Replaces each row's `fields` by the numbers of its keys, and returns the new count of known keys. A key that a row
 * repeats has its values summed, and a row without a label is emptied, so `starts` and `values` are rewritten too. A
 * key's tally is two words: the rows that have it, and the rows in which it follows another key of its group.
 */
export function numberKeys(
  slots: usize,
  capacity: usize,
  known: usize,
  groups: usize,
  tallies: usize,
  size: usize,
  entriesBefore: usize,
  rowCount: usize,
  starts: usize,
  labels: usize,
  keys: usize,
  fields: usize,
  values: usize,
): usize {
  const mask = (capacity - 1) * SLOT_BYTES;
  let next = size;
  let out: usize = 0;
  let at: usize = 0;
  for (let row: usize = 0; row < rowCount; row++) {
    const end = load<usize>(starts + (row << 2), 4);
    const rowStart = entriesBefore + out;
    let lastField: u32 = 0x9e3779b1;
    if (isNaN(load<f64>(labels + (row << 3)))) at = end;
    inline.always(prefetch(keys + (at << 3), keys + (end << 3), slots, mask));
    for (; at < end; at++) {
      const key = load<u64>(keys + (at << 3));
      const field = load<u32>(fields + (at << 2));
      const value = load<f32>(values + (at << 2));
      const slot = inline.always(slotOf(key, slots, mask));
      if (load<u64>(slot) === 0) {
        store<u64>(slot, key);
        store<usize>(slot, next, 8);
        store<u64>(known + (next << 3), key);
        store<u16>(groups + (next << 1), field);
        next++;
      }
      const last = load<usize>(slot, 12);
      if (last > rowStart) {
        const earlier = values + ((last - 1 - entriesBefore) << 2);
        store<f32>(earlier, load<f32>(earlier) + value);
        continue;
      }
      const number = load<usize>(slot, 8);
      const tally = tallies + (number << 3);
      store<u64>(tally, load<u64>(tally) + 1 + (u64(field === lastField) << 32));
      store<usize>(fields + (out << 2), number);
      store<f32>(values + (out << 2), value);
      out++;
      store<usize>(slot, entriesBefore + out, 12);
      lastField = field;
    }
    store<usize>(starts + (row << 2), out, 4);
  }
  return next;
}

export function areAllOne(values: usize, count: usize): bool {
  let differing: u32 = 0;
  for (let at = values; at < values + (count << 2); at += 4) differing |= load<u32>(at) ^ reinterpret<u32>(1 as f32);
  return differing === 0;
}
