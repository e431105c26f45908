import { segmentOf } from '../state/segments.js';
import { EVENTS_PER_BLOCK } from './clock.js';
import type { KeyTables } from './key-tables.js';
import type { RecordTable } from './record-table.js';

const WORDS_PER_CACHE_LINE = 16;
const NO_WORDS = new Int32Array(0);

const tablesOfEvents = new Array<RecordTable | undefined>(EVENTS_PER_BLOCK).fill(undefined);
const arrays = new Array<Int32Array>(EVENTS_PER_BLOCK).fill(NO_WORDS);
const places = new Int32Array(EVENTS_PER_BLOCK);
/** The words that were read end here, so that the compiler cannot remove the reads. */
const sink = new Int32Array(1);

/** The loop is so short that the processor has many of its reads under way at once. */
function touch(count: number, offset: number): void {
  let sum = 0;
  for (let at = 0; at < count; at++) {
    const array = arrays[at];
    sum ^= array[Math.min(places[at] + offset, array.length - 1)];
  }
  sink[0] = sum;
}

/** Brings the slots and then the records of a block of events' keys into the cache, so that the misses overlap. */
export function prefetch(tables: KeyTables, keys: Int32Array, start: number, end: number): void {
  let count = 0;
  for (let event = start; event < end; event++) {
    const table = tables.tableOf(segmentOf(keys[2 * event]));
    tablesOfEvents[event - start] = table;
    if (table === undefined) continue;
    arrays[count] = table.slots;
    places[count++] = table.home(keys[2 * event], keys[2 * event + 1]);
  }
  touch(count, 0);

  count = 0;
  for (let event = start; event < end; event++) {
    const table = tablesOfEvents[event - start];
    if (table === undefined) continue;
    arrays[count] = table.words;
    places[count++] = table.likelyPlace(keys[2 * event], keys[2 * event + 1]);
  }
  touch(count, 0);
  touch(count, WORDS_PER_CACHE_LINE);

  // These references would keep replaced tables in memory.
  arrays.fill(NO_WORDS, 0, count);
  tablesOfEvents.fill(undefined, 0, end - start);
}
