import type { Range } from './partition.js';

/** An offset and a row within its record, packed so that positions compare as numbers. */
export type Position = bigint;

export const position = (offset: number, row = 0): Position => (BigInt(offset) << 32n) | BigInt(row);
export const offsetOf = (at: Position): number => Number(at >> 32n);
const rowOf = (at: Position): number => Number(at & 0xffffffffn);

/** The last range of a file ends here, which tells a later run that nothing is left to read. */
export const END_OF_PARTITION: Position = position(Number.MAX_SAFE_INTEGER);

export const startOf = (range: Range): Position => position(range.startOffset, range.startRow);
export const endOf = (range: Range): Position => position(range.endOffset, range.endRow);

export function toRange(partition: string, start: Position, end: Position): Range {
  return {
    partition,
    startOffset: offsetOf(start),
    startRow: rowOf(start),
    endOffset: offsetOf(end),
    endRow: rowOf(end),
  };
}

/** A set of positions, as sorted ranges that do not touch. */
export class RangeSet {
  /** The start and end of each range, alternating. */
  readonly bounds: Position[] = [];

  /** The first position that is not in the set. */
  get watermark(): Position {
    return this.bounds[0] === 0n ? this.bounds[1] : 0n;
  }

  /** Counts the bounds at or before a position. The count is odd exactly if the set contains the position. */
  private rank(at: Position): number {
    let low = 0;
    let high = this.bounds.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.bounds[middle] <= at) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  has(at: Position): boolean {
    return this.rank(at) % 2 === 1;
  }

  /** Returns the next position at which `has` changes. */
  nextChange(at: Position): Position | undefined {
    return this.bounds[this.rank(at)];
  }

  holds(start: Position, end: Position): 'all' | 'some' | 'none' {
    const change = this.nextChange(start);
    if (change !== undefined && change < end) return 'some';
    return this.has(start) ? 'all' : 'none';
  }

  /** Removes every position from this one on. */
  cutFrom(at: Position): void {
    this.bounds.length = this.rank(at - 1n);
    if (this.bounds.length % 2 === 1) this.bounds.push(at);
  }

  add(start: Position, end: Position): void {
    if (start >= end) return;
    const first = this.rank(start - 1n);
    const last = this.rank(end);
    this.bounds.splice(first, last - first, ...(first % 2 === 0 ? [start] : []), ...(last % 2 === 0 ? [end] : []));
  }
}

/** A RangeSet for each partition. */
export class Coverage {
  private readonly sets = new Map<string, RangeSet>();

  constructor(ranges: Range[] = []) {
    this.add(ranges);
  }

  /** The number of separate ranges in all partitions. */
  get count(): number {
    return [...this.sets.values()].reduce((sum, { bounds }) => sum + bounds.length / 2, 0);
  }

  of(partition: string): RangeSet {
    return this.sets.get(partition) ?? new RangeSet();
  }

  add(ranges: Range[]): void {
    for (const range of ranges) {
      const set = this.of(range.partition);
      set.add(startOf(range), endOf(range));
      this.sets.set(range.partition, set);
    }
  }

  forget(partition: string): void {
    this.sets.delete(partition);
  }

  holds(ranges: Range[]): 'all' | 'some' | 'none' {
    const answers = new Set(ranges.map((range) => this.of(range.partition).holds(startOf(range), endOf(range))));
    return answers.size > 1 ? 'some' : ([...answers][0] ?? 'all');
  }

  /** Returns the ranges in a fixed order, so that equal coverages give equal lists. */
  toRanges(): Range[] {
    return [...this.sets.keys()].sort().flatMap((partition) => {
      const { bounds } = this.of(partition);
      return bounds.flatMap((start, index) => (index % 2 === 0 ? [toRange(partition, start, bounds[index + 1])] : []));
    });
  }
}
