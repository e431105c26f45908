/* The interface between the code that reads events from records, and the stores that keep their aggregates by key. */

export type Operation = 'count' | 'sum' | 'mean' | 'min' | 'max' | 'distinct' | 'last' | 'sinceLast' | 'labelRate';

/** A key keeps ten entries for each window that fits in the delay, so this limit bounds its size. */
export const MAX_DELAY_IN_WINDOWS = 200;
/** A longer text is cut at the last whole character that fits. */
export const MAX_TEXT_BYTES = 64;

/**
 * Its value at time t covers the events that were added earlier, and whose time is in (t - delay - window, t - delay].
 * Over no events, `count`, `distinct` and `sum` are 0, and the others are missing. `sinceLast` is in seconds.
 */
export interface Aggregate {
  /** Aggregates that are equal, id included, share their state. */
  id: string;
  op: Operation;
  /** In milliseconds. Only `last` and `sinceLast` may have none. */
  window?: number;
  /** In milliseconds. */
  delay: number;
}

export interface AggregateInput {
  aggregate: Aggregate;
  /**
   * Two halves of a well-mixed 64-bit hash for each event. Both are 0 if the event has no key, which gives a missing
   * value and adds nothing. Inputs with the same `by` share one array.
   */
  keys: Int32Array;
  /**
   * What each event adds, or NaN if it only reads. For `distinct` it is a 32-bit hash of the value, and for `labelRate`
   * the label. `count` and `sinceLast` take any number.
   */
  amounts: Float64Array;
  /** Replaces `amounts` for `last` of a category. `read` needs it too, but there it may be empty. */
  texts?: (string | undefined)[];
}

/**
 * A source that holds records back is read twice. Requests need each event to count from its arrival, while learning needs
 * the aggregates as they were when the event arrived. So the reader of arrivals adds to the aggregates themselves, and
 * learning uses lagging twins. These start as copies at the first arrival, and the clock follows learning.
 */
export const ARRIVALS_READER = 'arrivals';

export const laggingIdOf = (id: string): string => `${id} lagging`;

/**
 * Records that are learned from early labels are read a third time, between their arrival and their complete label. That
 * reader has twins too, which start as copies of the lagging ones.
 */
export const EARLY_READER = 'early';

export const earlyIdOf = (id: string): string => `${id} early`;

export const laggingIdOfEarly = (earlyId: string): string => laggingIdOf(earlyId.replace(/ early$/, ''));

/** Where each event came from. Within one reader and partition, events must arrive in the order of their positions. */
export interface Origin {
  reader: string;
  partitions: { name: string; identity: string }[];
  /** Each event's index in `partitions`. */
  partitionOf: Int32Array;
  offsets: Float64Array;
  rows: Float64Array;
}

export interface Events {
  count: number;
  /** Epoch milliseconds. An event whose time is NaN has missing values, and adds nothing. */
  times: Float64Array;
  inputs: AggregateInput[];
  /** Absent for events that need no protection from replay. */
  origin?: Origin;
}

/** One value for each event. NaN is missing. */
export interface AggregateValues {
  numbers: Float64Array;
  /** Replaces `numbers` if the input has `texts`. */
  texts?: (string | undefined)[];
}

export interface HistoryStatistics {
  /** A key counts once for each aggregate that holds it. */
  keys: number;
  bytes: number;
  /** The keys that were dropped at the memory limit. */
  evicted: number;
  /** The latest plausible event time, in epoch milliseconds. It is absent before the first event. */
  clock?: number;
  /** The median time of the last few events. Unlike `clock`, no single wrong time can move it. */
  typicalTime?: number;
  /** The events that had a key and a time, and were not replays. */
  added: number;
  replayed: number;
  /** Those of the added events that arrived after all of their windows had passed. */
  tooLate: number;
}

/** `observe` and `read` return the values of each input, in the order of the inputs. */
export interface HistoryStore {
  /** For each event in order: reads its values, and then adds it, unless it was added before. */
  observe(events: Events): Promise<AggregateValues[]>;
  /** Reads, and changes nothing at all. */
  read(events: Events): Promise<AggregateValues[]>;
  /** Drops every aggregate but these. */
  retain(ids: string[]): Promise<void>;
  statistics(): Promise<HistoryStatistics>;
}
