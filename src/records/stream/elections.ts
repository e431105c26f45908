/*
 * After an unclean leader election, Kafka may reuse offsets that were already learned. Positions are therefore stored
 * with their leader's epoch, and are truncated to the offset where the old and new logs diverge (KIP-320).
 */
import type { Election, Partition } from './partition.js';
import { type Coverage, offsetOf, position } from './ranges.js';

/**
 * Finds where the log that `stored` refers to diverges from the current log. `heldEnd` is the end of the learned
 * offsets.
 */
export type CompareLogs = (stored: Partition, heldEnd: number) => Promise<Omit<Election, 'partition'>>;

export function hasNewerLeader(
  current: Pick<Partition, 'leaderEpoch'>,
  stored: Pick<Partition, 'leaderEpoch'>,
): boolean {
  return (current.leaderEpoch ?? -1) > (stored.leaderEpoch ?? -1);
}

/** Returns the leader elections that have happened since these positions were stored. */
export function electionsSince(
  stored: Iterable<Partition>,
  held: Coverage,
  current: Partition[],
  compare: CompareLogs,
): Promise<Election[]> {
  const known = new Map(Array.from(stored, (partition) => [partition.name, partition]));
  const elections = current.flatMap((partition) => {
    const before = known.get(partition.name);
    if (!before || !hasNewerLeader(partition, before)) return [];
    const heldEnd = offsetOf(held.of(partition.name).bounds.at(-1) ?? 0n);
    return compare(before, heldEnd).then((found) => ({ ...found, partition }));
  });
  return Promise.all(elections);
}

/** Truncates the stored positions after an election. It returns false if the election was already known. */
export function followElection(partitions: Map<string, Partition>, held: Coverage, election: Election): boolean {
  const { partition, sharedEnd } = election;
  const stored = partition && partitions.get(partition.name);
  if (!stored || !hasNewerLeader(partition, stored)) return false;
  const { name, leaderEpoch, epochStart } = partition;
  partitions.set(name, { ...stored, origin: Math.min(stored.origin, sharedEnd), leaderEpoch, epochStart });
  held.of(name).cutFrom(position(sharedEnd));
  return true;
}
