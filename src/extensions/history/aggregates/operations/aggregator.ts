import type { EntryList } from '../keys/entry-list.js';
import type { AggregateInput, AggregateValues } from '../store.js';

/** What is to be done with an event. */
export enum Action {
  skip = 0,
  read = 1,
  replay = 2,
  add = 3,
}

/** One aggregate's share of a batch of events. */
export interface AggregateBatch {
  times: Float64Array;
  amounts: Float64Array;
  texts: AggregateInput['texts'];
  values: AggregateValues;
}

/** Keeps one aggregate for every key. */
export interface Aggregator {
  /** Everything that it stores. Each key has the first. */
  readonly lists: EntryList[];
  /** Reads an event's value, and then adds the event if the action says so. The event's key must be open. */
  process(batch: AggregateBatch, event: number, action: number): void;
}

/** Counts the entries that an event may see, up to the near edge. A replay must not see itself. */
export function countVisible(list: EntryList, time: number, action: number): number {
  let count = list.countUpTo(time - list.timing.delay);
  if (action === Action.replay) while (count > 0 && list.timeOf(count - 1) >= time) count--;
  return count;
}
