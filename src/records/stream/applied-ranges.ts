import { usageError } from '../../base/errors.js';
import type { Partition, Range } from './partition.js';
import { Coverage, type Position } from './ranges.js';

/** Other data under a known name would be mistaken for a repeat, and dropped. */
export function checkIdentity(stored: Partition | undefined, { name, identity }: Partition): void {
  if (!stored || stored.identity === identity) return;
  const remedy =
    'To keep the weights and read all of it as new data, run "freshet seek PIPELINE --to start", or give a changed file a new name';
  throw usageError(
    `${name} is not the data that was learned from: it was ${stored.identity}, and is now ${identity}. ${remedy}.`,
  );
}

/** A stretch of a partition that exactly the same shards hold. */
export interface Stretch {
  /** A digit for each shard, 1 where it holds the stretch; then a + for each model that joined after it. */
  holders: string;
  /** Undefined where it has no end. */
  until: Position | undefined;
}

/** Which shard held which rows, when the trainer last asked. */
export class AppliedRanges {
  private readonly shards: Coverage[];
  private readonly joins: Coverage[];

  /** `joins` are the rows from before each model joined, which no batch may mix with later ones. */
  constructor(statuses: { applied: Range[] }[], joins: Range[][] = []) {
    this.joins = joins.map((ranges) => new Coverage(ranges));
    this.shards = statuses.map(({ applied }) => new Coverage(applied));
  }

  /** Reading resumes at the lowest watermark. */
  resumeAt(partition: string): Position {
    return this.shards.map((shard) => shard.of(partition).watermark).reduce((a, b) => (a < b ? a : b));
  }

  stretchAt(partition: string, at: Position): Stretch {
    let holders = '';
    let until: Position | undefined;
    for (const [index, coverage] of [...this.shards, ...this.joins].entries()) {
      const held = coverage.of(partition);
      const change = held.nextChange(at);
      holders += (index < this.shards.length ? '01' : '-+')[Number(held.has(at))];
      if (change !== undefined && (until === undefined || change < until)) until = change;
    }
    return { holders, until };
  }
}
