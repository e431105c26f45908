import { interruption } from '../../base/errors.js';
import { type TopicPartition, toPartition } from '../../kafka/consumer/brokers.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { CompareLogs } from '../../records/stream/elections.js';
import { offsetOf, type Position } from '../../records/stream/ranges.js';
import type { ReadOptions } from '../../records/stream/source.js';
import type { CommitStore } from './commit-store.js';
import { asOutcomePartition, type TopicJoinContext } from './context.js';

export interface Claim {
  /** Where to resume each of the partitions that were claimed beside the outcomes. */
  positions: Position[];
  examples: TopicPartition[];
  outcomes: TopicPartition[];
  /** For each partition of the outcomes, the offset at which the pipeline first started reading. */
  origins: number[];
}

/** Registers partitions of the examples and all of the outcomes. Other positions in the outcomes are inside commits. */
export async function claim(
  own: Partition[],
  compareOwn: CompareLogs | undefined,
  { topics, settings }: TopicJoinContext,
  { store, resume, stored, signal }: { store: CommitStore } & Pick<ReadOptions, 'resume' | 'stored' | 'signal'>,
): Promise<Claim> {
  const outcomes = await topics.outcomes.describe(signal);
  const examples = await topics.examples.describe(signal);
  if (!outcomes || !examples) throw interruption('reading was stopped');
  const known = (await stored?.()) ?? [];
  // A partition that is added later is read from its start.
  const isNew = !known.some(({ name }) => name === asOutcomePartition(toPartition(outcomes[0], 0)).name);
  const isFromLatest = isNew && settings.source.kafka?.from === 'latest';
  const claimed = outcomes.map((one) => asOutcomePartition(toPartition(one, 0), isFromLatest ? one.high : 0));
  const compareOutcomes = topics.outcomes.comparing(outcomes);
  const positions = await resume([...own, ...claimed], async (before, heldEnd) => {
    const index = claimed.findIndex(({ name }) => name === before.name);
    if (index < 0) return (compareOwn as CompareLogs)(before, heldEnd);
    const lists = await Promise.all(examples.map(({ name }) => store.list(name)));
    const used = Math.max(...lists.map((commits) => commits.at(-1)?.outcomeEnds[index] ?? 0));
    const election = await compareOutcomes({ ...before, name: outcomes[index].name }, used);
    return { ...election, outcomesOf: topics.examples.name };
  });
  return {
    positions: positions.slice(0, own.length),
    examples,
    outcomes,
    origins: positions.slice(own.length).map(offsetOf),
  };
}

/** Returns the partitions of the outcomes as they are now, since another trainer may have committed with later ones. */
export async function refresh(
  { outcomes }: Claim,
  { topics }: TopicJoinContext,
  signal: AbortSignal,
): Promise<TopicPartition[]> {
  const current = (await topics.outcomes.describe(signal)) ?? outcomes;
  const isSame = (one: TopicPartition, index: number): boolean =>
    one.leader === outcomes[index]?.leader && one.leaderEpoch === outcomes[index].leaderEpoch;
  if (!current.every(isSame)) throw interruption(`a partition of ${topics.outcomes.name} has a new leader`);
  return current;
}
