import { computedNames } from '../../../learning/inference/computed-columns.js';
import { ExpressionReader } from '../../../records/expressions/reader.js';
import { columnExpression, WHOLE_RECORD } from '../../../records/expressions/syntax.js';
import { asText, Duration, Fields, Time, type Value } from '../../../records/expressions/value.js';
import { foldName } from '../../../records/features/column-names.js';
import type { Decoders, Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';

/* Shows records as the expressions leave them, for `freshet features`, `freshet test` and `freshet check`. */

/** Writes a value as JSON, with long whole numbers in full. A duration is its seconds. */
export function valueJson(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(valueJson).join(',')}]`;
  if (value instanceof Map)
    return `{${[...value].map(([name, item]) => `${JSON.stringify(name)}:${valueJson(item)}`).join(',')}}`;
  if (typeof value === 'bigint' || value instanceof Duration) return asText(value);
  return JSON.stringify(value instanceof Time ? asText(value) : value);
}

/** Reads each record's own columns, and its computed ones. */
export class RowReader {
  readonly computed: string[];
  private readonly replaced: Set<string>;
  /** The columns of a table. A JSON record is read whole, so it keeps its nesting and its types. */
  private own: string[] | undefined;
  private reader: ExpressionReader | undefined;

  constructor(
    private readonly spec: ModelSpec,
    private readonly decoders: Decoders,
  ) {
    this.computed = computedNames(spec);
    this.replaced = new Set(this.computed.map(foldName));
  }

  open(records: Records): void {
    const { columns } = records.layout;
    if (!this.reader || JSON.stringify(columns) !== JSON.stringify(this.own)) {
      const expressions = [...this.computed, ...(columns ?? [WHOLE_RECORD])].map(columnExpression);
      this.reader = new ExpressionReader(this.spec, this.decoders, expressions);
      this.own = columns;
    }
    this.reader.open(records);
  }

  /** Returns undefined for a blank or filtered record, and throws a Rejection for a bad one. */
  read(index: number): Fields | undefined {
    const values = this.reader?.read(index);
    if (!values) return undefined;
    const { computed } = this;
    const ownValues = values.slice(computed.length);
    const own = this.own?.map((name, at): [string, Value] => [name, ownValues[at]]) ?? [...(ownValues[0] as Fields)];
    const row = new Fields(own.filter(([name]) => !this.replaced.has(foldName(name))));
    for (const [at, name] of computed.entries()) row.set(name, values[at]);
    return row;
  }
}
