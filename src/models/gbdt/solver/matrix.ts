import { copyBytes } from '../../../base/bytes.js';
import { bytesOf } from '../../../base/vectors.js';
import type { Allocate } from '../../../runtime/wasm-memory.js';
import type { Bins } from './bins.js';
import { type Piece, translate, widestOf } from './chunks.js';
import { isDense } from './division.js';
import type { TreeKernel } from './kernel.js';
import { NO_ROUTE, type Plan } from './plan.js';
import type { Span } from './shared-arrays.js';

/** A block of gathered rows stays in the second-level cache, beside a histogram. */
const BLOCK_BYTES = 96 << 10;
const SPARSE_BLOCK_ROWS = 128;
/** Dense rows are padded to a multiple of four, and each byte of padding has a cell past the last feature's. */
export const PADDING_CELLS = 3;
const SPARSE = -1;

/** The sizes of one worker's part of the data. Its features are numbered from the first that it holds. */
export class MatrixShape {
  readonly rows: number;
  readonly features: number;
  readonly cells: number;
  readonly width: number;
  readonly blockRows: number;
  readonly routes: Int32Array[];
  /** Each feature's place in a dense row, or SPARSE. */
  readonly columnOf: Int32Array;
  /** Where each sparse feature's values start. */
  readonly columnStarts: Uint32Array;

  constructor(
    readonly pieces: Piece[],
    readonly held: Span,
    readonly plan: Plan,
    readonly bins: Bins,
    allRows: number,
  ) {
    const { from, to } = held;
    this.rows = pieces.reduce((sum, piece) => sum + piece.to - piece.from, 0);
    this.features = to - from;
    this.cells = bins.starts[to] - bins.starts[from];
    this.routes = plan.routes.map((routes) =>
      routes.map((route) => (route >> 8 >= from && route >> 8 < to ? route - (from << 8) : NO_ROUTE)),
    );
    let dense = 0;
    this.columnOf = new Int32Array(this.features).map((_, at) =>
      isDense(plan, from + at, allRows) ? dense++ : SPARSE,
    );
    this.width = 4 * Math.ceil(dense / 4);
    this.blockRows = Math.max(64, Math.floor(BLOCK_BYTES / (this.width + 32)));
    this.columnStarts = new Uint32Array(this.features + 1);
    if (dense < this.features) this.countSparse();
  }

  private countSparse(): void {
    const { columnOf, columnStarts } = this;
    const routes = new Int32Array(widestOf(this.pieces));
    for (const piece of this.pieces) {
      const count = translate(piece, this.routes[piece.chunk.reader], routes);
      for (let at = 0; at < count; at++)
        if (routes[at] !== NO_ROUTE && columnOf[routes[at] >> 8] === SPARSE) columnStarts[(routes[at] >> 8) + 1]++;
    }
    for (let feature = 0; feature < this.features; feature++) columnStarts[feature + 1] += columnStarts[feature];
  }
}

export const matrixArrays = (allocate: Allocate, shape: MatrixShape) => {
  const { rows, features, width, cells } = shape;
  const entries = shape.columnStarts[features];
  const widest = widestOf(shape.pieces);
  return {
    cellStarts: allocate(Int32Array, features + 1),
    isCategory: allocate(Uint8Array, features),
    edges: allocate(Float32Array, cells),
    routes: allocate(Int32Array, widest),
    values: allocate(Float32Array, widest),
    denseRows: allocate(Uint8Array, rows * width),
    denseColumns: allocate(Uint8Array, rows * width),
    firstCells: allocate(Int32Array, width),
    rowStarts: allocate(Uint32Array, entries > 0 ? rows + 1 : 0),
    rowCells: allocate(Int32Array, entries),
    columnRows: allocate(Int32Array, entries),
    columnBins: allocate(Uint8Array, entries),
    spreadColumn: allocate(Uint8Array, rows),
    block: allocate(Uint8Array, Math.max(32 * SPARSE_BLOCK_ROWS, shape.blockRows * (width + 32))),
  };
};

/** Bins, twice over: by row for histograms, and by feature for the sides of a split. Bin 0 means missing. */
export class Matrix {
  constructor(
    readonly shape: MatrixShape,
    private readonly memory: ReturnType<typeof matrixArrays> & { call: TreeKernel },
  ) {
    const { held, bins, plan, columnOf, cells } = shape;
    const { cellStarts, firstCells, routes, values, edges, call } = memory;
    const firstCell = bins.starts[held.from];
    cellStarts.set(bins.starts.subarray(held.from, held.to + 1).map((start) => start - firstCell));
    edges.set(bins.edges.subarray(firstCell, firstCell + cells));
    memory.isCategory.set(plan.isCategory.subarray(held.from, held.to));
    firstCells.set(firstCells.map((_, column) => cells + (column % PADDING_CELLS)));
    for (const [feature, column] of columnOf.entries()) if (column !== SPARSE) firstCells[column] = cellStarts[feature];
    const next = shape.columnStarts.slice();
    let row = 0;
    for (const piece of shape.pieces) {
      const { chunk, from, to } = piece;
      const count = translate(piece, shape.routes[chunk.reader], routes);
      if (!chunk.values) values.fill(1, 0, count);
      else copyBytes(bytesOf(chunk.values.subarray(chunk.starts[from], chunk.starts[to])), bytesOf(values), 0);
      call.binValues(routes.byteOffset, values.byteOffset, count, edges.byteOffset, cellStarts.byteOffset);
      this.store(piece, row, next);
      row += to - from;
    }
  }

  /** Adds the gradients of some rows, which are listed at the address `order`. */
  addRows(histogram: number, order: number, count: number, gradients: number): void {
    const { call, denseRows, firstCells, rowStarts, rowCells, block } = this.memory;
    const { width, blockRows } = this.shape;
    const rows = [histogram, order, count, gradients] as const;
    if (width > 0)
      call.addDenseRows(...rows, denseRows.byteOffset, width, firstCells.byteOffset, block.byteOffset, blockRows);
    if (rowCells.length > 0)
      call.addSparseRows(...rows, rowStarts.byteOffset, rowCells.byteOffset, block.byteOffset, SPARSE_BLOCK_ROWS);
  }

  /** Lends the address of a feature's bin in every row. */
  withColumn(feature: number, use: (column: number) => void): void {
    const { call, denseColumns, spreadColumn, columnRows, columnBins } = this.memory;
    const { columnOf, columnStarts, rows } = this.shape;
    const start = columnStarts[feature];
    const end = columnStarts[feature + 1];
    const spread = (mask: number): void =>
      call.spreadColumn(
        spreadColumn.byteOffset,
        columnRows.byteOffset + 4 * start,
        columnBins.byteOffset + start,
        end - start,
        mask,
      );
    spread(255);
    use(columnOf[feature] === SPARSE ? spreadColumn.byteOffset : denseColumns.byteOffset + rows * columnOf[feature]);
    spread(0);
  }

  private store({ chunk: { starts }, from, to }: Piece, firstRow: number, next: Uint32Array): void {
    const { routes, denseRows, denseColumns, rowStarts, rowCells, columnRows, columnBins, cellStarts } = this.memory;
    const { columnOf, width, rows } = this.shape;
    const hasSparse = rowCells.length > 0;
    let entry = hasSparse ? rowStarts[firstRow] : 0;
    for (let row = firstRow, at = 0, source = from; source < to; row++, source++) {
      for (const end = starts[source + 1] - starts[from]; at < end; at++) {
        const route = routes[at];
        if (route === NO_ROUTE) continue;
        const column = columnOf[route >> 8];
        if (column !== SPARSE) {
          denseRows[row * width + column] = route;
          denseColumns[column * rows + row] = route;
        } else {
          const place = next[route >> 8]++;
          rowCells[entry++] = cellStarts[route >> 8] + (route & 255);
          columnRows[place] = row;
          columnBins[place] = route;
        }
      }
      if (hasSparse) rowStarts[row + 1] = entry;
    }
  }
}
