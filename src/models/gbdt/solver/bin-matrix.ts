import { copyBytes } from '../../../base/bytes.js';
import { bytesOf } from '../../../base/vectors.js';
import type { Allocate } from '../../../runtime/wasm-memory.js';
import type { Bins } from './bins.js';
import { type ChunkSlice, mapKeys, maxValuesOf } from './chunks.js';
import { type FeaturePlan, NO_FEATURE } from './feature-plan.js';
import type { TreeKernel } from './kernel.js';
import { isDense } from './parallelism.js';
import type { IndexRange } from './shared-arrays.js';

/** The size at which a block of gathered rows fits the second-level cache beside a histogram. */
const BLOCK_BYTES = 96 << 10;
const SPARSE_BLOCK_ROWS = 128;
/** Dense rows are padded to a multiple of four. Padding bytes add to these spare cells, after the last feature's cells. */
export const PADDING_CELLS = 3;
const SPARSE = -1;

/** The dimensions of one worker's part of the data. Feature numbers here are relative to the first feature that it holds. */
export class MatrixShape {
  readonly rows: number;
  readonly features: number;
  readonly cells: number;
  readonly width: number;
  readonly blockRows: number;
  readonly binCodes: Int32Array[];
  /** Each feature's column in a dense row, or SPARSE. */
  readonly columnOf: Int32Array;
  /** Where each sparse feature's values start. */
  readonly columnStarts: Uint32Array;

  constructor(
    readonly slices: ChunkSlice[],
    readonly held: IndexRange,
    readonly plan: FeaturePlan,
    readonly bins: Bins,
    allRows: number,
  ) {
    const { from, to } = held;
    this.rows = slices.reduce((sum, slice) => sum + slice.to - slice.from, 0);
    this.features = to - from;
    this.cells = bins.starts[to] - bins.starts[from];
    this.binCodes = plan.binCodes.map((binCodes) =>
      binCodes.map((binCode) => (binCode >> 8 >= from && binCode >> 8 < to ? binCode - (from << 8) : NO_FEATURE)),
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
    const binCodes = new Int32Array(maxValuesOf(this.slices));
    for (const slice of this.slices) {
      const count = mapKeys(slice, this.binCodes[slice.chunk.reader], binCodes);
      for (let at = 0; at < count; at++)
        if (binCodes[at] !== NO_FEATURE && columnOf[binCodes[at] >> 8] === SPARSE)
          columnStarts[(binCodes[at] >> 8) + 1]++;
    }
    for (let feature = 0; feature < this.features; feature++) columnStarts[feature + 1] += columnStarts[feature];
  }
}

export const matrixArrays = (allocate: Allocate, shape: MatrixShape) => {
  const { rows, features, width, cells } = shape;
  const entries = shape.columnStarts[features];
  const widest = maxValuesOf(shape.slices);
  return {
    cellStarts: allocate(Int32Array, features + 1),
    isCategory: allocate(Uint8Array, features),
    edges: allocate(Float32Array, cells),
    binCodes: allocate(Int32Array, widest),
    values: allocate(Float32Array, widest),
    denseRows: allocate(Uint8Array, rows * width),
    denseColumns: allocate(Uint8Array, rows * width),
    firstCells: allocate(Int32Array, width),
    rowStarts: allocate(Uint32Array, entries > 0 ? rows + 1 : 0),
    rowCells: allocate(Int32Array, entries),
    columnRows: allocate(Int32Array, entries),
    columnBins: allocate(Uint8Array, entries),
    scatterColumn: allocate(Uint8Array, rows),
    block: allocate(Uint8Array, Math.max(32 * SPARSE_BLOCK_ROWS, shape.blockRows * (width + 32))),
  };
};

/** The binned data, stored twice: by row for building histograms, and by feature for applying splits. Bin 0 means missing. */
export class BinMatrix {
  constructor(
    readonly shape: MatrixShape,
    private readonly memory: ReturnType<typeof matrixArrays> & { call: TreeKernel },
  ) {
    const { held, bins, plan, columnOf, cells } = shape;
    const { cellStarts, firstCells, binCodes, values, edges, call } = memory;
    const firstCell = bins.starts[held.from];
    cellStarts.set(bins.starts.subarray(held.from, held.to + 1).map((start) => start - firstCell));
    edges.set(bins.edges.subarray(firstCell, firstCell + cells));
    memory.isCategory.set(plan.isCategory.subarray(held.from, held.to));
    firstCells.set(firstCells.map((_, column) => cells + (column % PADDING_CELLS)));
    for (const [feature, column] of columnOf.entries()) if (column !== SPARSE) firstCells[column] = cellStarts[feature];
    const next = shape.columnStarts.slice();
    let row = 0;
    for (const slice of shape.slices) {
      const { chunk, from, to } = slice;
      const count = mapKeys(slice, shape.binCodes[chunk.reader], binCodes);
      if (!chunk.values) values.fill(1, 0, count);
      else copyBytes(bytesOf(chunk.values.subarray(chunk.starts[from], chunk.starts[to])), bytesOf(values), 0);
      call.binValues(binCodes.byteOffset, values.byteOffset, count, edges.byteOffset, cellStarts.byteOffset);
      this.store(slice, row, next);
      row += to - from;
    }
  }

  /** Adds the gradients of `count` rows to a histogram. `order` is the address of the list of rows. */
  addRows(histogram: number, order: number, count: number, gradients: number): void {
    const { call, denseRows, firstCells, rowStarts, rowCells, block } = this.memory;
    const { width, blockRows } = this.shape;
    const rows = [histogram, order, count, gradients] as const;
    if (width > 0)
      call.addDenseRows(...rows, denseRows.byteOffset, width, firstCells.byteOffset, block.byteOffset, blockRows);
    if (rowCells.length > 0)
      call.addSparseRows(...rows, rowStarts.byteOffset, rowCells.byteOffset, block.byteOffset, SPARSE_BLOCK_ROWS);
  }

  /** Calls `use` with the address of a dense column of the feature's bins. The address is valid only during the call. */
  withColumn(feature: number, use: (column: number) => void): void {
    const { call, denseColumns, scatterColumn, columnRows, columnBins } = this.memory;
    const { columnOf, columnStarts, rows } = this.shape;
    const start = columnStarts[feature];
    const end = columnStarts[feature + 1];
    const scatter = (mask: number): void =>
      call.scatterColumn(
        scatterColumn.byteOffset,
        columnRows.byteOffset + 4 * start,
        columnBins.byteOffset + start,
        end - start,
        mask,
      );
    scatter(255);
    use(columnOf[feature] === SPARSE ? scatterColumn.byteOffset : denseColumns.byteOffset + rows * columnOf[feature]);
    scatter(0);
  }

  private store({ chunk: { starts }, from, to }: ChunkSlice, firstRow: number, next: Uint32Array): void {
    const { binCodes, denseRows, denseColumns, rowStarts, rowCells, columnRows, columnBins, cellStarts } = this.memory;
    const { columnOf, width, rows } = this.shape;
    const hasSparse = rowCells.length > 0;
    let entry = hasSparse ? rowStarts[firstRow] : 0;
    for (let row = firstRow, at = 0, source = from; source < to; row++, source++) {
      for (const end = starts[source + 1] - starts[from]; at < end; at++) {
        const binCode = binCodes[at];
        if (binCode === NO_FEATURE) continue;
        const column = columnOf[binCode >> 8];
        if (column !== SPARSE) {
          denseRows[row * width + column] = binCode;
          denseColumns[column * rows + row] = binCode;
        } else {
          const position = next[binCode >> 8]++;
          rowCells[entry++] = cellStarts[binCode >> 8] + (binCode & 255);
          columnRows[position] = row;
          columnBins[position] = binCode;
        }
      }
      if (hasSparse) rowStarts[row + 1] = entry;
    }
  }
}
