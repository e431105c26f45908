import { appendSupplied, type SuppliedValue } from '../../records/expressions/supplied.js';
import type { Records } from '../../records/parser.js';
import type { Rejection } from '../../records/rejection.js';
import type { Layout } from '../../records/spec.js';
import type { AggregateValues } from './aggregates/store.js';
import type { HistoryFeature, HistorySpec } from './history-spec.js';

/** One event for each of some records. A record that is filtered or rejected has the time NaN, and no key. */
export interface RecordEvents {
  count: number;
  times: Float64Array;
  /** For each distinct list of key columns, the two halves of each record's key. */
  keys: Int32Array[];
  /** For each feature, what each record adds. `last` adds text instead, whatever the kind of its column. */
  amounts: Float64Array[];
  texts: ((string | undefined)[] | undefined)[];
  rejections: Map<number, Rejection>;
}

export function createRecordEvents(count: number, keyCount: number, features: HistoryFeature[]): RecordEvents {
  const missing = (): Float64Array => new Float64Array(count).fill(Number.NaN);
  return {
    count,
    times: missing(),
    keys: Array.from({ length: keyCount }, () => new Int32Array(2 * count)),
    amounts: features.map(missing),
    texts: features.map(({ op }) => (op === 'last' ? new Array(count) : undefined)),
    rejections: new Map(),
  };
}

/** Says where each of some merged events is: the index of its part, and of its record in that part's chunk. */
export interface Places {
  parts: number[];
  records: Int32Array;
}

export function gatherNumbers(columns: Float64Array[], { parts, records }: Places, to: Float64Array): void {
  for (let event = 0; event < records.length; event++) to[event] = columns[parts[event]][records[event]];
}

function gatherKeys(columns: Int32Array[], { parts, records }: Places, to: Int32Array): void {
  for (let event = 0; event < records.length; event++) {
    const keys = columns[parts[event]];
    to[2 * event] = keys[2 * records[event]];
    to[2 * event + 1] = keys[2 * records[event] + 1];
  }
}

/** Copies events from the parts of a merge, a column at a time. */
export function gatherEvents(sources: RecordEvents[], places: Places, to: RecordEvents): void {
  gatherNumbers(
    sources.map(({ times }) => times),
    places,
    to.times,
  );
  for (const [index, keys] of to.keys.entries())
    gatherKeys(
      sources.map((one) => one.keys[index]),
      places,
      keys,
    );
  for (const [feature, texts] of to.texts.entries()) {
    if (!texts)
      gatherNumbers(
        sources.map((one) => one.amounts[feature]),
        places,
        to.amounts[feature],
      );
    else
      for (let event = 0; event < to.count; event++)
        texts[event] = sources[places.parts[event]].texts[feature]?.[places.records[event]];
  }
}

export function valueAt({ numbers, texts }: AggregateValues, event: number): SuppliedValue {
  if (!texts) return numbers[event];
  const text = texts[event];
  const isNumber = text !== undefined && String(Number(text)) === text;
  return isNumber ? Number(text) : text;
}

/** Appends history values to records. The batcher compares layouts by identity, so each is made only once. */
export class ValueAppender {
  private readonly layouts = new WeakMap<Layout, Layout>();
  private readonly row: SuppliedValue[];

  constructor(private readonly history: HistorySpec) {
    this.row = history.features.map(() => null);
  }

  /** `eventOf` returns the index of a record's values, or the reason why the record is rejected. */
  append(records: Records, values: AggregateValues[], eventOf: (record: number) => number | Rejection): Records {
    const { row } = this;
    const appended = appendSupplied(records, (record) => {
      const event = eventOf(record);
      if (typeof event !== 'number') return event;
      for (let feature = 0; feature < row.length; feature++) row[feature] = valueAt(values[feature], event);
      return row;
    });
    const { labels, labelValues } = records;
    return { ...appended, labels, labelValues, layout: this.layoutFor(records.layout) };
  }

  private layoutFor(own: Layout): Layout {
    const layout = this.layouts.get(own) ?? { ...own, supplied: this.history.features.map(({ name }) => name) };
    this.layouts.set(own, layout);
    return layout;
  }
}
