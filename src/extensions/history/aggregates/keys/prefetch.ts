import { segmentOf } from '../state/segments.js';
import type { KeyTables } from './key-tables.js';
import { Header, type RecordTable } from './record-table.js';

/** The records of this many events stay in the processor's cache together. */
export const EVENTS_PER_PREFETCH = 64;
const WORDS_PER_CACHE_LINE = 16;
/** An event reads little of a longer record, which holds a sketch. */
const MAX_PREFETCHED_WORDS = 1024;
const NO_WORDS = new Int32Array(0);

const tablesOfEvents = new Array<RecordTable | undefined>(EVENTS_PER_PREFETCH).fill(undefined);
const arrays = new Array<Int32Array>(EVENTS_PER_PREFETCH).fill(NO_WORDS);
const places = new Int32Array(EVENTS_PER_PREFETCH);
/** The words that were read end here, so that the compiler cannot remove the reads. */
const sink = new Int32Array(1);

/** This loop and the next are so short that the processor has many of their reads under way at once. */
function touchPlaces(count: number): void {
  let sum = 0;
  for (let at = 0; at < count; at++) {
    const array = arrays[at];
    sum ^= array[Math.min(places[at], array.length - 1)];
  }
  sink[0] = sum;
}

function touchWholeRecords(count: number): void {
  let sum = 0;
  for (let at = 0; at < count; at++) {
    const words = arrays[at];
    const record = Math.min(places[at], words.length - 1);
    const end = Math.min(record + Math.min(words[record + Header.length], MAX_PREFETCHED_WORDS), words.length);
    for (let word = end - 1; word > record; word -= WORDS_PER_CACHE_LINE) sum ^= words[word];
  }
  sink[0] = sum;
}

/** Brings the slots and then the records of some events' keys into the cache, so that the misses overlap. */
export function prefetch(tables: KeyTables, keys: Int32Array, start: number, end: number): void {
  let count = 0;
  for (let event = start; event < end; event++) {
    const table = tables.tableOf(segmentOf(keys[2 * event]));
    tablesOfEvents[event - start] = table;
    if (table === undefined) continue;
    arrays[count] = table.slots;
    places[count++] = table.home(keys[2 * event], keys[2 * event + 1]);
  }
  touchPlaces(count);

  count = 0;
  for (let event = start; event < end; event++) {
    const table = tablesOfEvents[event - start];
    if (table === undefined) continue;
    arrays[count] = table.words;
    places[count++] = table.likelyPlace(keys[2 * event], keys[2 * event + 1]);
  }
  touchPlaces(count);
  touchWholeRecords(count);

  // These references would keep replaced tables in memory.
  arrays.fill(NO_WORDS, 0, count);
  tablesOfEvents.fill(undefined, 0, end - start);
}
