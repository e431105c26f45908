// Finds the slots of a run of keys, by linear probing. In these loops `at` is four times a key's index in the run.
import { ACCUMULATOR, absent, addresses, directory, keys, LOW, places, STEP_KEYS } from './memory';

const CACHE_LINE: usize = 64;

/** Returns the byte offset in `directory` of a key's segment. */
function entryOf(at: usize): usize {
  return (load<u8>(at << 1, keys) as usize) << 3;
}

/** Returns the address at which the search for a key starts. It must match `Segment.home`. */
function homeOf(at: usize, entry: usize, slotBytes: usize): usize {
  const slot = ((load<u32>(at << 1, keys + LOW) >> 5) as u64) * (load<u32>(entry, directory + 4) as u64);
  return load<usize>(entry, directory) + ((slot >> 27) as usize) * slotBytes;
}

function touch(at: usize, ahead: usize): u32 {
  const address = load<usize>(at, addresses);
  return load<u32>(address) ^ load<u32>(address + ahead);
}

/** Loads each slot into the cache. A tight loop lets the processor wait for many cache misses at once. */
function prefetch(start: usize, end: usize, ahead: usize): void {
  v128.store(end, i32x4.splat(0), addresses);
  let sum: u32 = 0;
  for (let at = start; at < end; at += 16) {
    sum ^= inline.always(touch(at, ahead)) ^ inline.always(touch(at + 4, ahead));
    sum ^= inline.always(touch(at + 8, ahead)) ^ inline.always(touch(at + 12, ahead));
  }
  store<u32>(end, sum, addresses);
}

/**
 * Loads the slots that longer searches will pass, for the keys that are listed in `absent` up to byte `listEnd`. In a
 * full segment, the search for a new key passes about fifteen.
 */
function prefetchClusters(listEnd: usize): void {
  let sum: u32 = 0;
  for (let item: usize = 0; item < listEnd; item += 4) {
    const home = load<usize>(load<usize>(item, absent), addresses);
    sum ^= load<u32>(home) ^ load<u32>(home, CACHE_LINE) ^ load<u32>(home, 2 * CACHE_LINE);
    sum ^= load<u32>(home, 3 * CACHE_LINE) ^ load<u32>(home, 4 * CACHE_LINE);
  }
  store<u32>(listEnd, sum, absent);
}

/**
 * Tests whether a slot is the key's own or empty. It is a single test, because a branch between the two is
 * unpredictable.
 */
function endsSearch(slot: usize, key: u64): bool {
  const held = load<u64>(slot);
  return !min<u64>(held, held ^ key);
}

function probe(at: usize, home: usize, slotBytes: usize): usize {
  const key = load<u64>(at << 1, keys);
  const entry = inline.always(entryOf(at));
  const start = load<usize>(entry, directory);
  let slot = home;
  if (!inline.always(endsSearch(slot, key))) {
    const end = start + load<usize>(entry, directory + 4) * slotBytes;
    do {
      slot += slotBytes;
      if (slot === end) slot = start;
    } while (!inline.always(endsSearch(slot, key)));
    store<usize>(at, slot, addresses);
  }
  store<usize>(at, (slot - start) >> 2, places);
  return slot;
}

/**
 * Finds the slots of up to `STEP_KEYS` keys from index `first`. A key that is absent gets the empty slot that it would
 * take. Returns the index at which it stopped, which is before the first key that belongs to another slab.
 */
export function find(first: usize, count: usize, slotBytes: usize): usize {
  const stepEnd = min(count, first + STEP_KEYS) << 2;
  let end = first << 2;
  for (; end < stepEnd; end += 4) {
    const home = inline.always(homeOf(end, inline.always(entryOf(end)), slotBytes));
    if (!home) break;
    store<usize>(end, home, addresses);
  }
  prefetch(first << 2, end, ACCUMULATOR);
  let listEnd: usize = 0;
  for (let at = first << 2; at < end; at += 4) {
    const home = load<usize>(at, addresses);
    store<usize>(at, (home - load<usize>(inline.always(entryOf(at)), directory)) >> 2, places);
    store<usize>(listEnd, at, absent);
    listEnd += usize(!inline.always(endsSearch(home, load<u64>(at << 1, keys)))) << 2;
  }
  prefetchClusters(listEnd);
  for (let item: usize = 0; item < listEnd; item += 4) {
    const at = load<usize>(item, absent);
    inline.always(probe(at, load<usize>(at, addresses), slotBytes));
  }
  return end >> 2;
}

/**
 * Like `find`, but first tries the guesses in `places`, which may hold any values. Lists the keys that have no slot in
 * `absent`, and ends that list with -1.
 */
export function confirm(first: usize, count: usize, slotBytes: usize): usize {
  const stepEnd = min(count, first + STEP_KEYS) << 2;
  let end = first << 2;
  for (; end < stepEnd; end += 4) {
    const entry = inline.always(entryOf(end));
    const start = load<usize>(entry, directory);
    if (!start) break;
    const last = (load<usize>(entry, directory + 4) - 1) * slotBytes;
    const guess = min<usize>(load<usize>(end, places) << 2, last);
    store<usize>(end, start + guess, addresses);
    store<usize>(end, guess >> 2, places);
  }
  prefetch(first << 2, end, ACCUMULATOR);
  let wrong: usize = 0;
  for (let at = first << 2; at < end; at += 4) {
    store<usize>(wrong, at, absent);
    wrong += usize(load<u64>(load<usize>(at, addresses)) !== load<u64>(at << 1, keys)) << 2;
  }
  for (let item: usize = 0; item < wrong; item += 4) {
    const at = load<usize>(item, absent);
    store<usize>(at, inline.always(homeOf(at, inline.always(entryOf(at)), slotBytes)), addresses);
  }
  prefetchClusters(wrong);
  let listed: usize = 0;
  for (let item: usize = 0; item < wrong; item += 4) {
    const at = load<usize>(item, absent);
    const home = load<usize>(at, addresses);
    store<usize>(listed, at >> 2, absent);
    listed += usize(load<u64>(inline.always(probe(at, home, slotBytes))) === 0) << 2;
  }
  store<i32>(listed, -1, absent);
  return end >> 2;
}
