import { failure } from '../../base/errors.js';
import type { TopicPartition } from '../../kafka/consumer/brokers.js';
import type { JoinCommit } from './generated/commits.js';
import type { OutcomeStart } from './outcome-reader.js';
import type { PartitionJoin } from './partition-join.js';

/** Returns the join's commits that say something about a partition of the outcomes. */
function commitsOn({ startCommits }: PartitionJoin, partition: number): JoinCommit[] {
  return startCommits.filter(({ onlyPartition = partition }) => onlyPartition === partition);
}

/** A partition that was added after a commit has no entry in it, and is needed from its first offset. */
function lowest(commits: JoinCommit[], field: 'outcomeStarts' | 'clockOffsets', partition: number): number {
  return commits.reduce((min, commit) => Math.min(min, commit[field][partition] ?? 0), Infinity);
}

/**
 * Decides where to read a partition of the outcomes from, so that every join finds what it needs. `origin` is where the
 * pipeline first started reading. `onGap` is called for each join that needs outcomes which are not available, and
 * returns the function that receives the time up to which they are missing.
 */
export function startFor(
  { name, partition, low, high, outage }: TopicPartition,
  origin: number,
  joins: PartitionJoin[],
  onGap: (join: PartitionJoin, loss: string | undefined) => (time: number) => void,
): OutcomeStart {
  const start: OutcomeStart = { offset: Infinity, newFrom: 0, gaps: [] };
  // An unavailable partition is not fetched, so every example waits. The join restarts when the partition is back.
  if (outage) return { ...start, offset: 0 };
  const firstOffset = Math.max(low, origin);
  for (const join of joins) {
    if (join.startCommits.length === 0) {
      start.offset = Math.min(start.offset, firstOffset);
      if (firstOffset > 0) start.gaps.push({ end: firstOffset, onDated: onGap(join, undefined) });
    }
    const commits = commitsOn(join, partition);
    if (commits.length === 0) continue;
    const end = commits[0].outcomeEnds[partition] ?? 0;
    if (end > high)
      throw failure(
        `${name} ends at offset ${high}, before the position ${end}: its log was cut back. To continue, run "freshet seek" with this pipeline.`,
      );
    const needed = lowest(commits, 'outcomeStarts', partition);
    const loss = `${name}: retention has removed the outcomes at offsets ${needed} to ${low - 1}`;
    if (needed < low) start.gaps.push({ end: low, onDated: onGap(join, loss) });
    start.offset = Math.min(start.offset, Math.max(low, Math.min(needed, lowest(commits, 'clockOffsets', partition))));
    start.newFrom = Math.max(start.newFrom, end);
  }
  return start.offset === Infinity ? { ...start, offset: firstOffset } : start;
}
