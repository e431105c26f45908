import { MAX_FEATURES, MAX_ROWS } from '../../../records/kernel.js';
import { createKernel, type DarlinKernel } from './kernel.js';
import type { RowStore } from './row-store.js';

/** The entries of inactive columns are set aside once they are this share of those that are swept. */
const WASTE_WORTH_SORTING = 0.15;

/** A worker's columns in one block, in the order of their keys. */
export interface BlockColumns {
  /** Two halves for each. */
  keys: Int32Array;
  /** Its rows on this worker. */
  counts: Int32Array;
  /** Its largest value here, or 0 if all are 1. Absent if that is so of every column. */
  largest: Float32Array | undefined;
}

export interface MatrixBlock {
  entries: Int32Array;
  values: Float32Array | undefined;
  /** The entries that sweeps cover. Those behind belong to inactive columns. */
  swept: number;
}

const padded = (count: number): number => 4 * Math.ceil(count / 4);

/**
 * A worker's data by blocks of columns, with its rows' margins. Within a block the entries lie in the order of their rows,
 * so a sweep reads the margins as a stream, and only the block's own sums are met at random.
 */
export class BlockMatrix {
  readonly blocks: MatrixBlock[];
  /** Margin and signed weight of each row. Past the last there is one of no weight, for padding. */
  readonly rows: Float32Array;
  readonly offsets: Float32Array;
  /** For the block in hand, by column: what `gradients` takes and gives, and what `addSteps` takes. */
  readonly reaches: Float32Array;
  readonly sums: Float64Array;
  readonly steps: Float32Array;
  private readonly flags: Uint8Array;
  private readonly earlier: Float32Array;
  private readonly call: DarlinKernel;
  private readonly staging: Record<'starts' | 'numbers' | 'places' | 'cursors', Int32Array> & { values: Float32Array };

  /** It is empty until it is filled. That takes room for the `keyCount` keys that the rows had before any was dropped. */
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
      reaches: allocate(Float32Array, widest),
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
    ({ blocks: this.blocks, rows: this.rows, offsets: this.offsets, earlier: this.earlier, call: this.call } = arena);
    ({ reaches: this.reaches, sums: this.sums, steps: this.steps, flags: this.flags, staging: this.staging } = arena);
  }

  /** Takes the store's chunks away. `kept` has the numbers of each block's columns. */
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

  /** From `reaches` to `sums`. */
  gradients(block: number): void {
    const { entries, values, swept } = this.blocks[block];
    const { rows, reaches, sums } = this;
    sums.fill(0, 0, 2 * this.columns[block].counts.length);
    this.call.gradients(
      entries.byteOffset,
      swept,
      values?.byteOffset ?? 0,
      rows.byteOffset,
      reaches.byteOffset,
      sums.byteOffset,
    );
  }

  /** From `steps` to the margins. An inactive column's step must be 0. */
  addSteps(block: number): void {
    const { entries, values, swept } = this.blocks[block];
    this.call.addSteps(entries.byteOffset, swept, values?.byteOffset ?? 0, this.rows.byteOffset, this.steps.byteOffset);
  }

  /** Leaves inactive columns out of later sweeps, where they hold enough entries for that to pay. */
  narrow(block: number, active: Uint8Array, activeEntries: number): void {
    const held = this.blocks[block];
    if (activeEntries + 4 > (1 - WASTE_WORTH_SORTING) * held.swept) return;
    this.flags.set(active);
    const { entries, values, swept } = held;
    held.swept = padded(
      this.call.keepActive(entries.byteOffset, swept, values?.byteOffset ?? 0, this.flags.byteOffset),
    );
  }

  widen(): void {
    for (const block of this.blocks) block.swept = block.entries.length / 2;
  }

  extrapolate(momentum: number): void {
    this.call.extrapolate(this.rows.byteOffset, this.rowCount, this.earlier.byteOffset, momentum);
  }

  /** Works the margins out afresh, which sheds the rounding errors of many steps. */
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
