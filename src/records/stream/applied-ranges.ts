import { usageError } from '../../base/errors.js';
import type { Partition, Range } from './partition.js';
import { Coverage, type Position } from './ranges.js';

/** Refuses different data under a known partition name, which would be mistaken for a replay and dropped. */
export function checkIdentity(stored: Partition | undefined, { name, identity }: Partition): void {
  if (!stored || stored.identity === identity) return;
  const remedy =
    'To keep the weights and read all of it as new data, run "freshet seek PIPELINE --to start", or give a changed file a new name';
  throw usageError(
    `${name} is not the data that was learned from: it was ${stored.identity}, and is now ${identity}. ${remedy}.`,
  );
}

/** A part of a partition whose rows have all been applied by the same shards. */
export interface Segment {
  /**
   * One character for each shard: 1 if it has applied the rows, or else 0. One for each added model follows: + if the
   * model was added after these rows, or else -.
   */
  holders: string;
  /** The segment's end, or undefined if it has none. */
  until: Position | undefined;
}

/** The rows that each shard had applied when the trainer last asked. */
export class AppliedRanges {
  private readonly shards: Coverage[];
  private readonly modelStarts: Coverage[];

  /** `modelStarts` holds the rows learned before each model was added to the set. No batch may mix them with later rows. */
  constructor(statuses: { applied: Range[] }[], modelStarts: Range[][] = []) {
    this.modelStarts = modelStarts.map((ranges) => new Coverage(ranges));
    this.shards = statuses.map(({ applied }) => new Coverage(applied));
  }

  /** Reading resumes at the lowest watermark. */
  resumeAt(partition: string): Position {
    return this.shards.map((shard) => shard.of(partition).watermark).reduce((a, b) => (a < b ? a : b));
  }

  segmentAt(partition: string, at: Position): Segment {
    let holders = '';
    let until: Position | undefined;
    for (const [index, coverage] of [...this.shards, ...this.modelStarts].entries()) {
      const held = coverage.of(partition);
      const change = held.nextChange(at);
      const symbols = index < this.shards.length ? '01' : '-+';
      holders += symbols[Number(held.has(at))];
      if (change !== undefined && (until === undefined || change < until)) until = change;
    }
    return { holders, until };
  }
}
