import { mix } from '../../records/features/hash.js';

const MAX_ROWS = 1024;

/**
 * Returns the row that stands for a block of 2^level rows. It is the row that stands for one of the block's halves, so a
 * thinner sample is part of a denser one. A fixed stride would not do, since it could match a period in the data.
 */
function representative(level: number, block: number): number {
  let row = block;
  for (let half = level; half > 0; half--) row = 2 * row + (mix(row + Math.imul(half, 0x9e3779b9)) & 1);
  return row;
}

/** A sample of rows that is spread evenly over a stream of any length. It does not depend on how the stream is cut. */
export class RowSample<Value> {
  /** One row is sampled from each block of 2^level rows. */
  private level = 0;
  private sampled: { row: number; value: Value }[] = [];

  /** Thins the sample to suit a stream of `end` rows, and returns the rows from `first` on that it wants. */
  wanted(first: number, end: number): number[] {
    const level = Math.max(this.level, Math.ceil(Math.log2(end / MAX_ROWS)));
    const size = 2 ** level;
    if (level > this.level)
      this.sampled = this.sampled.filter(({ row }) => representative(level, Math.floor(row / size)) === row);
    this.level = level;
    const rows: number[] = [];
    for (let block = Math.floor(first / size); block * size < end; block++) rows.push(representative(level, block));
    return rows.filter((row) => row >= first && row < end);
  }

  add(row: number, value: Value): void {
    this.sampled.push({ row, value });
  }

  /** Returns the values of the sampled rows before `end`, in order. */
  values(end = Infinity): Value[] {
    return this.sampled.filter(({ row }) => row < end).map(({ value }) => value);
  }
}
