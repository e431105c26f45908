import { MAX_FEATURES, MAX_ROWS } from '../../../records/kernel.js';
import { createKernel, type DarlinKernel } from './kernel.js';
import type { RowStore } from './row-store.js';

/** The entries of inactive columns are moved out of the sweep once they are this fraction of the swept entries. */
const MIN_INACTIVE_FRACTION = 0.15;

/** A worker's columns in one block, in the order of their keys. */
export interface BlockColumns {
  /** Two 32-bit halves for each column's key. */
  keys: Int32Array;
  /** Each column's number of rows on this worker. */
  counts: Int32Array;
  /**
   * Each column's largest value on this worker, or 0 if all its values are 1. Absent if that is true of every column.
   */
  largest: Float32Array | undefined;
}

export interface MatrixBlock {
  entries: Int32Array;
  values: Float32Array | undefined;
  /** How many entries a sweep covers. The rest belong to inactive columns. */
  swept: number;
}

const padded = (count: number): number => 4 * Math.ceil(count / 4);

/**
 * A worker's data in blocks of columns, with its rows' margins. Within a block the entries are in row order, so a sweep
 * reads the margins sequentially, and only the block's own sums are accessed at random.
 */
export class BlockMatrix {
  readonly blocks: MatrixBlock[];
  /** The margin and signed weight of each row. An extra row with weight 0 serves as padding. */
  readonly rows: Float32Array;
  readonly offsets: Float32Array;
  /**
   * Scratch arrays by column of the current block: the input and output of `gradients`, and the input of `addSteps`.
   */
  readonly radii: Float32Array;
  readonly sums: Float64Array;
  readonly steps: Float32Array;
  private readonly flags: Uint8Array;
  private readonly earlier: Float32Array;
  private readonly call: DarlinKernel;
  private readonly staging: Record<'starts' | 'numbers' | 'places' | 'cursors', Int32Array> & { values: Float32Array };

  /**
   * The matrix is empty until `fill`, which needs room for the `keyCount` keys that the rows had before the tail
   * filter.
   */
  constructor(
    readonly rowCount: number,
    readonly columns: BlockColumns[],
    keyCount = 0,
  ) {
    const widest = columns.reduce((most, { counts }) => Math.max(most, counts.length), 1);
    const sizes = columns.map(({ counts }) => padded(counts.reduce((sum, count) => sum + count, 0)));
    const arena = createKernel((allocate) => ({
      rows: allocate(Float32Array, 2 * padded(rowCount + 1)),
      offsets: allocate(Float32Array, rowCount),
      earlier: allocate(Float32Array, rowCount),
      radii: allocate(Float32Array, widest),
      sums: allocate(Float64Array, 2 * widest),
      steps: allocate(Float32Array, widest),
      flags: allocate(Uint8Array, widest),
      blocks: sizes.map((swept, block) => ({
        swept,
        entries: allocate(Int32Array, 2 * swept),
        values: columns[block].largest && allocate(Float32Array, swept),
      })),
      staging: {
        starts: allocate(Int32Array, MAX_ROWS + 1),
        numbers: allocate(Int32Array, 2 * MAX_FEATURES),
        values: allocate(Float32Array, 2 * MAX_FEATURES),
        places: allocate(Int32Array, 2 * keyCount),
        cursors: allocate(Int32Array, 4 * columns.length),
      },
    }));
    this.blocks = arena.blocks;
    this.rows = arena.rows;
    this.offsets = arena.offsets;
    this.earlier = arena.earlier;
    this.radii = arena.radii;
    this.sums = arena.sums;
    this.steps = arena.steps;
    this.flags = arena.flags;
    this.staging = arena.staging;
    this.call = arena.call;
  }

  /** Consumes the store's chunks. `kept` has the key numbers of each block's columns. */
  fill({ chunks }: RowStore, kept: Int32Array[]): void {
    const { starts, numbers, values, places, cursors } = this.staging;
    for (const [block, { entries, values: held, swept }] of this.blocks.entries()) {
      cursors.set([entries.byteOffset, held?.byteOffset ?? 0], 4 * block);
      for (let at = Math.max(0, swept - 3); at < swept; at++) entries[2 * at] = 8 * this.rowCount;
      const list = kept[block];
      for (let column = 0; column < list.length; column++) {
        places[2 * list[column]] = cursors.byteOffset + 16 * block;
        places[2 * list[column] + 1] = column << 8;
      }
    }
    let firstRow = 0;
    for (let chunk = chunks.shift(); chunk; chunk = chunks.shift()) {
      const { weights } = chunk;
      starts.set(chunk.starts);
      numbers.set(chunk.numbers);
      if (chunk.values) values.set(chunk.values);
      const valuesAt = chunk.values ? values.byteOffset : 0;
      this.call.distribute(
        firstRow,
        weights.length,
        starts.byteOffset,
        numbers.byteOffset,
        valuesAt,
        places.byteOffset,
      );
      this.offsets.set(chunk.offsets, firstRow);
      for (let row = 0; row < weights.length; row++) this.rows[2 * firstRow++ + 1] = weights[row];
    }
  }

  /** Reads `radii`, and writes `sums`. */
  gradients(block: number): void {
    const { entries, values, swept } = this.blocks[block];
    const { rows, radii, sums } = this;
    sums.fill(0, 0, 2 * this.columns[block].counts.length);
    this.call.gradients(
      entries.byteOffset,
      swept,
      values?.byteOffset ?? 0,
      rows.byteOffset,
      radii.byteOffset,
      sums.byteOffset,
    );
  }

  /** Adds `steps` to the margins. An inactive column's step must be 0. */
  addSteps(block: number): void {
    const { entries, values, swept } = this.blocks[block];
    this.call.addSteps(entries.byteOffset, swept, values?.byteOffset ?? 0, this.rows.byteOffset, this.steps.byteOffset);
  }

  /** Leaves inactive columns out of later sweeps, if they have enough entries to make that worthwhile. */
  skipInactive(block: number, active: Uint8Array, activeEntries: number): void {
    const held = this.blocks[block];
    if (activeEntries + 4 > (1 - MIN_INACTIVE_FRACTION) * held.swept) return;
    this.flags.set(active);
    const { entries, values, swept } = held;
    held.swept = padded(
      this.call.keepActive(entries.byteOffset, swept, values?.byteOffset ?? 0, this.flags.byteOffset),
    );
  }

  includeInactive(): void {
    for (const block of this.blocks) block.swept = block.entries.length / 2;
  }

  extrapolate(momentum: number): void {
    this.call.extrapolate(this.rows.byteOffset, this.rowCount, this.earlier.byteOffset, momentum);
  }

  /** Recomputes the margins from scratch, which discards the rounding errors of many steps. */
  setWeights(weights: Float32Array[]): void {
    const { rows, offsets } = this;
    for (let row = 0; row < offsets.length; row++) rows[2 * row] = offsets[row];
    for (const [block, ofBlock] of weights.entries()) {
      if (!ofBlock.some((weight) => weight !== 0)) continue;
      this.steps.set(ofBlock);
      this.addSteps(block);
    }
  }

  loss(): number {
    return this.call.loss(this.rows.byteOffset, this.rows.length / 2);
  }
}
