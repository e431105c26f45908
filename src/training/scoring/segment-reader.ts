import type { SegmentCodes } from '../../learning/evaluation/segments.js';
import { defaultModelType } from '../../learning/model-type.js';
import { type Column, ColumnCatalog, columnAt } from '../../records/features/columns.js';
import type { Rows } from '../../records/features/rows.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import { isSparseFormat, type ModelSpec } from '../../records/spec.js';
import { NO_KEY, ValueCoder } from './value-coder.js';

/** Returns a spec whose only features are these columns' values, so that the scanners can skip everything else. */
function specOfOnly(chosen: Column[], spec: ModelSpec): ModelSpec {
  const { encoding, loss, normalize, target, rowNorm, layout, limits } = spec;
  const columns = [...spec.columns.map(({ name }) => name), ...(spec.laterColumns ?? [])].map((name) => ({ name }));
  const { missing } = spec.declared;
  const categorical = chosen.map(({ name }) => name);
  const declared = { ignore: ['*'], categorical, numeric: [], text: [], time: [], crosses: [], missing };
  return {
    encoding,
    type: defaultModelType(),
    loss,
    bias: false,
    normalize,
    target,
    rowNorm,
    layout,
    columns,
    declared,
    limits,
  };
}

/** One column of `evaluation.by`. */
class SegmentColumn {
  /** The key of each row's value. */
  keys = new Int32Array(0);
  /** The offset within its row at which the column's feature was last found. */
  private lastOffset = 0;

  constructor(
    readonly setting: string,
    readonly column: Column,
    readonly coder: ValueCoder,
  ) {}

  /** Returns the low half of the key of the column's first feature in a row. */
  keyOf({ starts, fields, keys }: Rows, row: number): number {
    const { low } = this.column;
    const end = starts[row + 1];
    let at = starts[row] + this.lastOffset;
    if (at >= end || fields[at] !== low || (this.lastOffset > 0 && fields[at - 1] === low)) {
      for (at = starts[row]; at < end && fields[at] !== low; ) at++;
      if (at === end) return NO_KEY;
      this.lastOffset = at - starts[row];
    }
    return keys[2 * at + 1];
  }
}

/** Finds each row's value in the columns of `evaluation.by`, from the key that the value was hashed to. */
export class SegmentReader {
  private readonly all: SegmentColumn[];
  /** The rows have no key for a column that is not categorical in the model, so those columns are parsed again. */
  private readonly reparsed: SegmentColumn[];
  private readonly parser: Parser | undefined;

  constructor(names: string[], spec: ModelSpec, { decode }: Decoders) {
    // Only records that became rows are reread, and they have already passed the user's filter.
    const decoders = { decode };
    const layout = spec.feed ?? spec.layout;
    const catalog = new ColumnCatalog(spec);
    this.all = names.map((name) => {
      const column = catalog.column(columnAt(layout, name), isSparseFormat(layout.format));
      return new SegmentColumn(name, column, new ValueCoder(column.name, spec, decoders));
    });
    this.reparsed = this.all.filter(({ column }) => column.role !== 'category');
    const columns = this.reparsed.map(({ column }) => column);
    if (columns.length > 0) this.parser = new Parser(specOfOnly(columns, spec), 'predict', decoders, undefined, spec);
  }

  read(records: Records, rows: Rows): SegmentCodes[] {
    for (const one of this.all) {
      const keys = new Int32Array(rows.count).fill(NO_KEY);
      one.keys = keys;
      if (!this.reparsed.includes(one)) for (let row = 0; row < rows.count; row++) keys[row] = one.keyOf(rows, row);
    }
    if (this.parser) this.reparse(this.parser, records, rows);
    return this.all.map(({ setting, keys, coder }) => ({ column: setting, ...coder.encode(keys, records, rows) }));
  }

  private reparse(parser: Parser, { layout, bytes, starts, ends }: Records, rows: Rows): void {
    const records: Records = { layout, bytes, starts, ends, count: rows.records[rows.count - 1] + 1 };
    const own = parser.encoder.rows;
    for (let row = 0, first = rows.records[0]; first < records.count; ) {
      first = parser.parse(records, first).next;
      for (let at = 0; at < own.count; at++) {
        while (row < rows.count - 1 && rows.records[row] < own.records[at]) row++;
        if (rows.records[row] === own.records[at]) for (const one of this.reparsed) one.keys[row] = one.keyOf(own, at);
      }
    }
  }
}
