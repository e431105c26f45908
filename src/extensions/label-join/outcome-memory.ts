import { failure } from '../../base/errors.js';
import type { OutcomeReader } from './outcome-reader.js';
import type { PartitionJoin } from './partition-join.js';

/** A partition number that is assigned to this trainer, in both topics. */
export interface AssignedPartition {
  join: PartitionJoin;
  reader: OutcomeReader;
}

const bytesOf = (partitions: AssignedPartition[]): number =>
  partitions.reduce((sum, { join }) => sum + join.matcher.bytes, 0);
const isBlocked = ({ join, reader }: AssignedPartition): boolean =>
  join.blockedAt(reader.progress(Date.now())) !== undefined;

/** Keeps the outcomes of all partitions within a memory limit, which one fetch may exceed. */
export class OutcomeMemory {
  constructor(
    private readonly partitions: AssignedPartition[],
    private readonly maxBytes: number,
  ) {}

  /** Reading ahead may fill half of the memory. The rest is for partitions that are blocked without more outcomes. */
  hasRoomFor(partition: AssignedPartition): boolean {
    return partition.join.matcher.bytes < this.maxBytes / this.partitions.length / 2 || isBlocked(partition);
  }

  /** Evicts the outcomes that were kept for late examples, and fails if that is not enough. */
  enforce(): void {
    if (bytesOf(this.partitions) <= this.maxBytes) return;
    const blocked = this.partitions.filter(isBlocked);
    for (const { join, reader } of blocked) join.evictOutcomes(reader.progress(Date.now()).watermark);
    if (bytesOf(blocked) <= this.maxBytes) return;
    throw failure(
      'The outcomes that the waiting examples need do not fit in memory. Raise outcomes.maxOutcomeBytes, add trainers, or shorten outcomes.wait or outcomes.maxFuture.',
    );
  }
}
