import type { Allocate } from '../../../runtime/wasm-memory.js';
import type { TreeKernel } from './kernel.js';

/** A node's positions in the order: its sampled rows from `start`, and its unsampled ones from `unsampled` up to `end`. */
export interface Range {
  start: number;
  unsampled: number;
  end: number;
}

export interface IndexerArrays {
  order: Int32Array;
  spare: Int32Array;
  results: Float64Array;
}

export const indexerArrays = (allocate: Allocate, rows: number): IndexerArrays => ({
  order: allocate(Int32Array, rows),
  spare: allocate(Int32Array, rows),
  results: allocate(Float64Array, 3),
});

/** The bytes of one bit for each position of a range, in whole words. */
export const sideBytesOf = ({ start, end }: Range): number => 4 * Math.ceil((end - start) / 32);

/**
 * One permutation of the rows, in which each node owns a range. Unsampled rows, validation rows among them, are
 * partitioned with the rest, so they reach their leaves without a walk of the tree.
 */
export class NodeIndexer {
  constructor(private readonly memory: IndexerArrays & { call: TreeKernel }) {}

  /** Starts a tree. Only the first `learned` rows can be sampled, and they are numbered from `firstRow` in the data. */
  root(learned: number, firstRow: number, share: number, seed: number): Range {
    const { order, spare, call } = this.memory;
    const highestLot = Math.ceil(share * 2 ** 32) - 1;
    const unsampled = call.sampleRows(
      order.byteOffset,
      spare.byteOffset,
      order.length,
      learned,
      firstRow,
      seed,
      highestLot,
    );
    return { start: 0, unsampled, end: order.length };
  }

  addressOf({ start }: Range): number {
    return this.memory.order.byteOffset + 4 * start;
  }

  /** `sides` is the address of a bit for each of the range's positions, 1 meaning right. */
  split(range: Range, sides: number): [left: Range, right: Range] {
    const { spare, results, call } = this.memory;
    const { start, unsampled, end } = range;
    call.partition(results.byteOffset, this.addressOf(range), unsampled - start, end - start, sides, spare.byteOffset);
    const [sampledLeft, allLeft] = results;
    return [
      { start, unsampled: start + sampledLeft, end: start + allLeft },
      { start: start + allLeft, unsampled: unsampled + allLeft - sampledLeft, end },
    ];
  }

  addToScores(range: Range, scores: Float64Array, value: number): void {
    this.memory.call.addToScores(scores.byteOffset, this.addressOf(range), range.end - range.start, value);
  }
}
