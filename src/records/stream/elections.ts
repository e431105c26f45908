/*
 * After an unclean election, Kafka gives offsets that were learned to new records. So positions are kept with the epoch of
 * the leader whose log they refer to, and are cut back to where that log parts from the new leader's (KIP-320).
 */
import type { Election, Partition } from './partition.js';
import { type Coverage, offsetOf, position } from './ranges.js';

/** Finds how far the log that `stored` refers to agrees with the present one. `heldEnd` is where what was learned ends. */
export type CompareLogs = (stored: Partition, heldEnd: number) => Promise<Omit<Election, 'partition'>>;

export function hasNewerLeader(
  current: Pick<Partition, 'leaderEpoch'>,
  stored: Pick<Partition, 'leaderEpoch'>,
): boolean {
  return (current.leaderEpoch ?? -1) > (stored.leaderEpoch ?? -1);
}

/** The elections that one holder of positions has yet to follow. */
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

/** Returns whether the election was news. */
export function followElection(partitions: Map<string, Partition>, held: Coverage, election: Election): boolean {
  const { partition, sharedEnd } = election;
  const stored = partition && partitions.get(partition.name);
  if (!stored || !hasNewerLeader(partition, stored)) return false;
  const { name, leaderEpoch, epochStart } = partition;
  partitions.set(name, { ...stored, origin: Math.min(stored.origin, sharedEnd), leaderEpoch, epochStart });
  held.of(name).cutFrom(position(sharedEnd));
  return true;
}
