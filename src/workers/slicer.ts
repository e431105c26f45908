import { MISSING_VALUE, OTHER_VALUES, type SavedSlices } from '../evaluation/slices.js';
import { Tally } from '../evaluation/tally.js';
import type { Column } from '../features/columns.js';
import { MissingValues } from '../features/missing.js';
import type { Rows } from '../features/rows.js';
import type { ModelSpec } from '../features/spec.js';
import type { Decoders, Records } from '../formats/parser.js';
import { CellReader } from './cell-reader.js';

/** Rows of a batch that are looked at, where keys tell their values and where the records have to be read again. */
const ROWS_BY_KEY = 512;
const ROWS_BY_READING = 32;
const MAX_REMEMBERED = 4096;
const MAX_VALUE_LENGTH = 100;

/** Calls `visit` with one random row from each of at most `most` equal stretches. Returns the rows that each stands for. */
export function sampleRows(count: number, most: number, visit: (row: number) => void): number {
  const stretch = Math.max(1, count / most);
  if (stretch === 1) for (let row = 0; row < count; row++) visit(row);
  else for (let at = 0; at < most; at++) visit(Math.floor((at + Math.random()) * stretch));
  return stretch;
}

/** Sums a batch's scores by the value of one column. */
export class Slicer {
  private readonly cells: CellReader;
  private readonly missing: MissingValues;
  /** By the low half of their keys. */
  private readonly values = new Map<number, string>();
  /** Where in its row the column's feature was last found. */
  private place = 0;

  constructor(
    private readonly column: Column,
    private readonly spec: ModelSpec,
    decoders: Decoders,
  ) {
    this.cells = new CellReader(column.name, spec, decoders);
    this.missing = new MissingValues(spec.declared.missing);
  }

  sum(records: Records, rows: Rows, scores: Float32Array, weight: number): SavedSlices {
    const isKeyed = this.column.role === 'category';
    const tallies = new Map<string, Tally>();
    let readings = 0;
    const valueByKey = (row: number): string => {
      const at = this.featureIn(rows, row);
      if (at < 0) return MISSING_VALUE;
      const known = this.values.get(rows.keys[2 * at + 1]);
      if (known !== undefined) return known;
      if (readings++ >= ROWS_BY_READING) return OTHER_VALUES;
      const value = this.read(records, rows.records[row]);
      if (this.values.size >= MAX_REMEMBERED) this.values.clear();
      this.values.set(rows.keys[2 * at + 1], value);
      return value;
    };
    const stretch = sampleRows(rows.count, isKeyed ? ROWS_BY_KEY : ROWS_BY_READING, (row) => {
      const value = isKeyed ? valueByKey(row) : this.read(records, rows.records[row]);
      let tally = tallies.get(value);
      if (!tally) {
        tally = new Tally(this.spec.loss, false);
        tallies.set(value, tally);
      }
      tally.add(scores, row, row + 1);
    });
    return [...tallies].map(([value, tally]) => [value, tally.save(stretch * weight)]);
  }

  private read(records: Records, record: number): string {
    const text = this.cells.read(records, record) ?? '';
    return this.missing.has(text) ? MISSING_VALUE : text.slice(0, MAX_VALUE_LENGTH);
  }

  /** The index of the column's first feature in a row, or -1. */
  private featureIn({ starts, fields }: Rows, row: number): number {
    const { low } = this.column;
    const end = starts[row + 1];
    let at = starts[row] + this.place;
    if (at < end && fields[at] === low && (this.place === 0 || fields[at - 1] !== low)) return at;
    for (at = starts[row]; at < end && fields[at] !== low; ) at++;
    if (at === end) return -1;
    this.place = at - starts[row];
    return at;
  }
}
