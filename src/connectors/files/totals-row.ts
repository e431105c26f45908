import { Bytes } from '../../base/bytes.js';
import { Cells } from '../../records/formats/delimited.js';
import { Spans } from '../../records/formats/framing.js';
import { SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { Rejection } from '../../records/rejection.js';
import type { Layout } from '../../records/spec.js';
import { END_OF_PARTITION, position } from '../../records/stream/ranges.js';
import type { Piece } from '../../records/stream/source.js';
import { RowSample } from './row-sample.js';
import { amountOf, isSummaryWord, isTotals, isUnits, type OtherRows } from './summary-rows.js';

/* Leaves out the rows at the top and the bottom of a table that are no records: units, and totals with what follows them. */

const MAX_LEADING_ROWS = 3;
const MAX_TRAILING_ROWS = 16;
/** A row is first compared with this many others, which rules out nearly every record. */
const QUICK_ROWS = 32;

type Rows = Pick<Piece, 'layout' | 'bytes' | 'spans'>;

const rowAt = ({ bytes, spans }: Rows, index: number): Uint8Array =>
  bytes.subarray(spans.starts[index], spans.ends[index]);

/** Examines the first and last rows of one table, as its pieces arrive. */
class TableEdges {
  private readonly cells: Cells;
  private readonly sample = new RowSample<Uint8Array>();
  private count = 0;
  /** For each column, the largest amount in the rows that a row was last compared with. */
  private largest: number[] = [];
  /** Words such as "Total" that several of those rows have. */
  private categories = new Set<string>();

  constructor(private readonly layout: Layout) {
    this.cells = new Cells(layout.delimiter ?? ',');
  }

  /** Returns what each of the first rows is, as long as they are no records. */
  leading(table: Rows): string[] {
    const end = Math.min(table.spans.count, SAMPLE_RECORDS);
    const kinds: string[] = [];
    for (let index = 0; index < Math.min(MAX_LEADING_ROWS, end - 1); index++) {
      const row = this.split(rowAt(table, index));
      const below = (most: number): OtherRows => {
        const length = Math.min(most, end - index - 1);
        return this.others(Array.from({ length }, (_, next) => rowAt(table, index + 1 + next)));
      };
      const few = below(QUICK_ROWS);
      if (isUnits(row, few)) kinds.push('units');
      else if (this.standsOut(row) && isTotals(row, below(end))) kinds.push('totals');
      else break;
    }
    return kinds;
  }

  add(rows: Rows): void {
    const { count } = rows.spans;
    for (const row of this.sample.wanted(this.count, this.count + count))
      this.sample.add(row, new Uint8Array(rowAt(rows, row - this.count)));
    this.count += count;
  }

  /** Takes the latest rows. It returns the index at which totals would start if no more followed, or else their count. */
  startOfTotals(rows: Rows): number {
    const { count } = rows.spans;
    let start = count;
    for (let index = count - 1; index >= Math.max(0, count - MAX_TRAILING_ROWS); index--) {
      const row = this.split(rowAt(rows, index));
      const above = this.count - count + index;
      const mayBeTotals = above <= QUICK_ROWS || this.standsOut(row);
      if (mayBeTotals && isTotals(row, this.others(this.sample.values(above), above))) start = index;
      else if (!this.mayFollowTotals(row)) break;
    }
    return start;
  }

  /** An empty row, a note such as the source of the data, or a further summary such as the averages. */
  private mayFollowTotals(row: string[]): boolean {
    const filled = row.filter(Boolean);
    const isNote = filled.length <= 1 || row.length < (this.layout.columns as string[]).length;
    return (
      (isNote && filled.every((cell) => Number.isNaN(amountOf(cell, this.layout.decimal)))) ||
      this.hasNewSummaryWord(row)
    );
  }

  private standsOut(row: string[]): boolean {
    const isLarge = (cell: string, index: number): boolean =>
      Math.abs(amountOf(cell, this.layout.decimal)) > 2 * (this.largest[index] ?? 0);
    return row.some(isLarge) || this.hasNewSummaryWord(row);
  }

  private hasNewSummaryWord(row: string[]): boolean {
    return row.some((cell) => isSummaryWord(cell) && !this.categories.has(cell));
  }

  private others(records: Uint8Array[], count = records.length): OtherRows {
    const { decimal } = this.layout;
    const rows = records.map((record) => this.split(record));
    this.largest = (this.layout.columns as string[]).map((_, index) =>
      rows.reduce((largest, row) => Math.max(largest, Math.abs(amountOf(row[index] ?? '', decimal)) || 0), 0),
    );
    const words = rows.flat().filter(isSummaryWord);
    this.categories = new Set(words.filter((word, index) => words.indexOf(word) < index));
    return { rows, count, decimal };
  }

  private split(record: Uint8Array): string[] {
    const bytes = new Bytes(record);
    try {
      return this.cells.texts(bytes, 0, record.length);
    } catch (error) {
      if (error instanceof Rejection) return [bytes.text(0, record.length)];
      throw error;
    }
  }
}

/** Removes the rows that are no records from a file's first rows, for inference. The first `skip` rows are its header. */
export function dropSummaryRows(head: Rows, skip: number): void {
  head.spans.dropFirst(skip);
  if (!head.layout.columns) return;
  const edges = new TableEdges(head.layout);
  head.spans.dropFirst(edges.leading(head).length);
  edges.add(head);
  head.spans.count = edges.startOfTotals(head);
}

/** Copies the rows of some pieces, from row `first` of the first, into one piece with its own memory. */
function joined(pieces: Piece[], first: number): Piece {
  const rows: Uint8Array[] = [];
  const spans = new Spans();
  let length = 0;
  for (const piece of pieces) {
    for (let index = piece === pieces[0] ? first : 0; index < piece.spans.count; index++) {
      const row = rowAt(piece, index);
      rows.push(row);
      spans.add(length, length + row.length, piece.spans.offsets[index], piece.spans.places[index]);
      length += row.length;
    }
  }
  const start = first === 0 ? pieces[0].start : position(spans.offsets[0]);
  return { ...(pieces.at(-1) as Piece), bytes: Buffer.concat(rows), spans, start };
}

/** Drops a table's rows of units and totals. Possible totals are withheld until it is known whether a record follows. */
export async function* withoutTotals(
  pieces: AsyncIterable<Piece>,
  onDropped: (row: string, kind: string) => void,
): AsyncIterable<Piece> {
  let edges: TableEdges | undefined;
  let isAtTop: boolean | undefined;
  let withheld: Piece | undefined;
  for await (const next of pieces) {
    if (!next.layout.columns) {
      yield next;
      continue;
    }
    edges ??= new TableEdges(next.layout);
    // The rows that a file has gained since an earlier run are not at its top.
    isAtTop ??= next.start === 0n;
    if (isAtTop && next.spans.count > 0) {
      const kinds = edges.leading(next);
      for (const kind of kinds) onDropped('first', kind);
      next.spans.dropFirst(kinds.length);
      isAtTop = false;
    }
    edges.add(next);
    const piece = withheld ? joined([withheld, next], 0) : next;
    const start = edges.startOfTotals(piece);
    const hasTotals = start < piece.spans.count;
    if (hasTotals && piece.end === END_OF_PARTITION) onDropped('last', 'totals');
    withheld = hasTotals && piece.end !== END_OF_PARTITION ? joined([piece], start) : undefined;
    piece.spans.count = start;
    const end = withheld?.start ?? piece.end;
    if (end > piece.start) yield { ...piece, end };
  }
}
