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

export function copyEvent(from: RecordEvents, record: number, to: RecordEvents, event: number): void {
  to.times[event] = from.times[record];
  for (let index = 0; index < to.keys.length; index++) {
    to.keys[index][2 * event] = from.keys[index][2 * record];
    to.keys[index][2 * event + 1] = from.keys[index][2 * record + 1];
  }
  for (let feature = 0; feature < to.amounts.length; feature++) {
    to.amounts[feature][event] = from.amounts[feature][record];
    const texts = to.texts[feature];
    if (texts) texts[event] = from.texts[feature]?.[record];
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
    return { ...appended, labels: records.labels, layout: this.layoutFor(records.layout) };
  }

  private layoutFor(own: Layout): Layout {
    const layout = this.layouts.get(own) ?? { ...own, supplied: this.history.features.map(({ name }) => name) };
    this.layouts.set(own, layout);
    return layout;
  }
}
