import type { Allocate } from '../../../runtime/wasm-memory.js';
import type { TreeKernel } from './kernel.js';

/** A node's range of the row order. Sampled rows start at `start`, and unsampled rows run from `unsampled` to `end`. */
export interface RowRange {
  start: number;
  unsampled: number;
  end: number;
}

export interface IndexerArrays {
  order: Int32Array;
  scratch: Int32Array;
  results: Float64Array;
}

export const indexerArrays = (allocate: Allocate, rows: number): IndexerArrays => ({
  order: allocate(Int32Array, rows),
  scratch: allocate(Int32Array, rows),
  results: allocate(Float64Array, 3),
});

/** Returns the bytes needed for one bit for each row of a range, rounded up to whole words. */
export const sideBytesOf = ({ start, end }: RowRange): number => 4 * Math.ceil((end - start) / 32);

/**
 * Keeps one permutation of the rows, in which each node owns a range. Unsampled rows, including validation rows, are
 * partitioned with the rest, so they reach their leaves without a separate traversal of the tree.
 */
export class NodeIndexer {
  constructor(private readonly memory: IndexerArrays & { call: TreeKernel }) {}

  /** Starts a tree. Only the first `trainingRows` can be sampled. `firstRow` is the index of row 0 in the whole data set. */
  root(trainingRows: number, firstRow: number, fraction: number, seed: number): RowRange {
    const { order, scratch, call } = this.memory;
    const maxDraw = Math.ceil(fraction * 2 ** 32) - 1;
    const unsampled = call.sampleRows(
      order.byteOffset,
      scratch.byteOffset,
      order.length,
      trainingRows,
      firstRow,
      seed,
      maxDraw,
    );
    return { start: 0, unsampled, end: order.length };
  }

  addressOf({ start }: RowRange): number {
    return this.memory.order.byteOffset + 4 * start;
  }

  /** `sides` is the address of one bit for each row of the range, where 1 means right. */
  split(range: RowRange, sides: number): [left: RowRange, right: RowRange] {
    const { scratch, results, call } = this.memory;
    const { start, unsampled, end } = range;
    call.partition(
      results.byteOffset,
      this.addressOf(range),
      unsampled - start,
      end - start,
      sides,
      scratch.byteOffset,
    );
    const [sampledLeft, allLeft] = results;
    return [
      { start, unsampled: start + sampledLeft, end: start + allLeft },
      { start: start + allLeft, unsampled: unsampled + allLeft - sampledLeft, end },
    ];
  }

  addToScores(range: RowRange, scores: Float64Array, value: number): void {
    this.memory.call.addToScores(scores.byteOffset, this.addressOf(range), range.end - range.start, value);
  }
}
