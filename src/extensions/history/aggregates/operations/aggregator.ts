import type { EntryList } from '../keys/entry-list.js';
import type { KeyTables } from '../keys/key-tables.js';
import type { AggregateInput, AggregateValues } from '../store.js';

/** What is to be done with an event. */
export const Action = { skip: 0, read: 1, replay: 2, add: 3 } as const;

/** A part of a batch, for one aggregate. */
export interface Chunk {
  start: number;
  end: number;
  times: Float64Array;
  actions: Uint8Array;
  input: AggregateInput;
  values: AggregateValues;
}

/** Keeps one aggregate for every key. */
export interface Aggregator {
  /** Everything that it stores. The first has a record for each key. */
  readonly tables: KeyTables[];
  /** Reads each event's value, and then adds the event if its action says so. */
  process(chunk: Chunk): void;
}

/** Counts the entries that an event may see, up to the near edge. A replay must not see itself. */
export function countVisible(list: EntryList, time: number, action: number): number {
  let count = list.countUpTo(time - list.tables.timing.delay);
  if (action === Action.replay) while (count > 0 && list.timeOf(count - 1) >= time) count--;
  return count;
}
