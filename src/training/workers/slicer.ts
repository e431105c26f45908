import { grown } from '../../base/bytes.js';
import { MISSING_VALUE, OTHER_VALUES, type SavedSlices } from '../../learning/evaluation/slices.js';
import { Tally } from '../../learning/evaluation/tally.js';
import { SCORE_WIDTH } from '../../learning/key-layout.js';
import { defaultModelType } from '../../learning/model-type.js';
import type { Column } from '../../records/features/columns.js';
import { MissingValues } from '../../records/features/missing.js';
import type { Rows } from '../../records/features/rows.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import type { Loss, ModelSpec } from '../../records/spec.js';
import { CellReader } from './cell-reader.js';

/** The most values that are cached by key, and the most that get their own slice in one batch. */
const MAX_REMEMBERED = 4096;
const MAX_VALUES_PER_BATCH = 1000;
/**
 * Finding a new value's text rereads its record. After the first MAX_REMEMBERED, one reread is allowed per this many
 * rows.
 */
const ROWS_PER_REREAD = 64;
const MAX_VALUE_LENGTH = 100;
/** Stands for the key of a row that has no value. */
const NO_KEY = 0;

/** The rows of a batch that share a value. */
interface Group {
  key: number;
  firstRow: number;
  size: number;
  /** Where the group's next row goes when the scores are sorted by group. */
  next: number;
}

/** Returns a spec whose only feature is this column's value, so that the scanners can skip everything else. */
function specOfOnly({ name }: Column, spec: ModelSpec): ModelSpec {
  const { encoding, loss, normalize, target, rowNorm, layout, limits } = spec;
  const columns = [...spec.columns.map((column) => column.name), ...(spec.laterColumns ?? [])].map((one) => ({
    name: one,
  }));
  const { missing } = spec.declared;
  const declared = { ignore: ['*'], categorical: [name], numeric: [], text: [], time: [], crosses: [], missing };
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

/** Sums the scores of every row of a batch by the value of one column. */
export class Slicer {
  private readonly cells: CellReader;
  private readonly missing: MissingValues;
  /**
   * Parses the column separately if it is not categorical in the model, since the rows then have no key for its value.
   */
  private readonly parser: Parser | undefined;
  private readonly loss: Loss;
  /** Maps the low half of a key to the text of its value. */
  private readonly values = new Map<number, string>();
  private rereadsLeft = MAX_REMEMBERED;
  /** The offset within its row at which the column's feature was last found. */
  private lastOffset = 0;
  /** The key of each row's value. */
  private keys = new Int32Array(1024);
  private sorted = new Float32Array(1024);

  constructor(
    private readonly column: Column,
    spec: ModelSpec,
    decoders: Decoders,
  ) {
    this.cells = new CellReader(column.name, spec, decoders);
    this.missing = new MissingValues(spec.declared.missing);
    this.parser =
      column.role === 'category'
        ? undefined
        : new Parser(specOfOnly(column, spec), 'predict', decoders, undefined, spec);
    this.loss = spec.loss;
  }

  sum(records: Records, rows: Rows, scores: Float32Array): SavedSlices {
    if (this.keys.length < rows.count) this.keys = grown(this.keys, rows.count);
    if (this.parser) this.readKeys(this.parser, records, rows);
    else for (let row = 0; row < rows.count; row++) this.keys[row] = this.keyOf(rows, row);
    this.rereadsLeft = Math.min(MAX_REMEMBERED, this.rereadsLeft + rows.count / ROWS_PER_REREAD);
    const groups = this.sortScores(rows.count, scores);
    const slices: SavedSlices = [];
    const tally = new Tally(this.loss, false);
    const others = new Tally(this.loss, false);
    for (const { key, firstRow, size, next } of groups.sort((a, b) => b.size - a.size)) {
      const value =
        slices.length < MAX_VALUES_PER_BATCH ? this.textOf(key, records, rows.records[firstRow]) : undefined;
      if (value === undefined) {
        others.add(this.sorted, next - size, next);
        continue;
      }
      tally.clear();
      tally.add(this.sorted, next - size, next);
      slices.push([value, tally.save()]);
    }
    return [...slices, [OTHER_VALUES, others.save()]];
  }

  /** Sorts the scores by group into `sorted`, since a tally adds consecutive rows much faster. */
  private sortScores(count: number, scores: Float32Array): Group[] {
    const byKey = new Map<number, Group>();
    const groupOfRow = new Array<Group>(count);
    for (let row = 0; row < count; row++) {
      const key = this.keys[row];
      let group = byKey.get(key);
      if (!group) {
        group = { key, firstRow: row, size: 0, next: 0 };
        byKey.set(key, group);
      }
      group.size++;
      groupOfRow[row] = group;
    }
    let start = 0;
    for (const group of byKey.values()) {
      group.next = start;
      start += group.size;
    }
    if (this.sorted.length < SCORE_WIDTH * count) this.sorted = grown(this.sorted, SCORE_WIDTH * count);
    const { sorted } = this;
    for (let row = 0; row < count; row++) {
      const to = SCORE_WIDTH * groupOfRow[row].next++;
      for (let at = 0; at < SCORE_WIDTH; at++) sorted[to + at] = scores[SCORE_WIDTH * row + at];
    }
    return [...byKey.values()];
  }

  /** Returns a key's text, or undefined for a new value once there have been too many, as in a column of ids. */
  private textOf(key: number, records: Records, record: number): string | undefined {
    if (key === NO_KEY) return MISSING_VALUE;
    const known = this.values.get(key);
    if (known !== undefined || this.rereadsLeft < 1) return known;
    this.rereadsLeft--;
    const text = this.cells.read(records, record) ?? '';
    const value = this.missing.has(text) ? MISSING_VALUE : text.slice(0, MAX_VALUE_LENGTH);
    if (this.values.size >= MAX_REMEMBERED) this.values.clear();
    this.values.set(key, value);
    return value;
  }

  /** Parses the records of the rows once more, for this column alone. */
  private readKeys(parser: Parser, { layout, bytes, starts, ends }: Records, rows: Rows): void {
    const records: Records = { layout, bytes, starts, ends, count: rows.records[rows.count - 1] + 1 };
    const own = parser.encoder.rows;
    this.keys.fill(NO_KEY, 0, rows.count);
    for (let row = 0, first = rows.records[0]; first < records.count; ) {
      first = parser.parse(records, first).next;
      for (let at = 0; at < own.count && row < rows.count; at++) {
        while (row < rows.count - 1 && rows.records[row] < own.records[at]) row++;
        if (rows.records[row] === own.records[at]) this.keys[row] = this.keyOf(own, at);
      }
    }
  }

  /** Returns the low half of the key of the column's first feature in a row. */
  private keyOf({ starts, fields, keys }: Rows, row: number): number {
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
