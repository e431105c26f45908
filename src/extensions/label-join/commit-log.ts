import { isDeepStrictEqual } from 'node:util';
import type { CheckpointSection } from '../../parameter-server/plugin.js';
import type { Election, Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { CommitRequest, JoinCommit } from './generated/commits.js';

/** For each partition. A caught-up join makes five commits a second, which are dropped once their rows are durable. */
const MAX_COMMITS = 10_000;
/** A commit grows with the partitions of the outcomes, and is then made less often. */
const MAX_OFFSETS = 100_000;
const MIN_COMMITS = 1000;

/** Up to file format 4, examples were matched only against the outcome partition with the same number. */
interface SinglePartitionCommit extends Pick<JoinCommit, 'partition' | 'start' | 'end' | 'horizon' | 'clock'> {
  outcomesStart: number;
  outcomesEnd: number;
  clockOffset: number;
}

/** The name of a topic's partition ends with its number. */
const numberOf = (partition: string): number => Number(/\d+$/.exec(partition)?.[0] ?? 0);

function upgraded(saved: JoinCommit | SinglePartitionCommit): JoinCommit {
  // JSON omits an undefined field, and commits are compared field by field.
  if ('outcomeEnds' in saved) return { onlyPartition: undefined, isFollowUp: undefined, ...saved };
  const { outcomesStart, outcomesEnd, clockOffset, ...common } = saved;
  const onlyPartition = numberOf(saved.partition);
  const only = (offset: number): number[] => [...new Array<number>(onlyPartition).fill(0), offset];
  return {
    ...common,
    outcomeStarts: only(outcomesStart),
    outcomeEnds: only(outcomesEnd),
    clockOffsets: only(clockOffset),
    onlyPartition,
    isFollowUp: undefined,
  };
}

const overlap = (a: JoinCommit, b: JoinCommit): boolean => a.start < b.end && b.start < a.end;

/** The join commits that one shard stores. Each partition's commits are in order and do not overlap. */
export class CommitLog implements CheckpointSection<JoinCommit[]> {
  private readonly partitions = new Map<string, JoinCommit[]>();

  constructor(commits: JoinCommit[] = []) {
    for (const commit of commits) this.put(commit);
  }

  of(partition: string): JoinCommit[] {
    return this.partitions.get(partition) ?? [];
  }

  /** Stores all of a request's commits or none. Returns the commits that conflict with them, or the listed ones. */
  answer({ commits, overwrite, durable, list }: CommitRequest): JoinCommit[] {
    if (list !== undefined) return [...this.of(list)];
    const conflicts = overwrite ? [] : commits.flatMap((commit) => this.conflictsWith(commit));
    if (conflicts.length > 0) return conflicts;
    for (const commit of commits) this.put(commit);
    for (const { partition, offset } of durable) this.trim(partition, offset);
    return [];
  }

  save(): JoinCommit[] | undefined {
    return this.partitions.size > 0 ? [...this.partitions.values()].flat() : undefined;
  }

  restore(commits: (JoinCommit | SinglePartitionCommit)[], known: ReadonlyMap<string, Partition>): void {
    for (const commit of commits) if (known.has(commit.partition)) this.put(upgraded(commit));
  }

  onPartitionPlaced(name: string): void {
    this.partitions.delete(name);
  }

  onElection({ partition, sharedEnd, outcomesOf }: Election): void {
    const { name } = partition as Partition;
    if (outcomesOf) this.cutOutcomes(numberOf(name), sharedEnd);
    else this.cutExamples(name, sharedEnd);
  }

  /** The examples' log was truncated. The first commit stays, even if empty, because it says where the outcomes start. */
  cutExamples(partition: string, offset: number): void {
    const cut = this.of(partition)
      .filter(({ start }, index) => start < offset || index === 0)
      .map((commit) => ({ ...commit, start: Math.min(commit.start, offset), end: Math.min(commit.end, offset) }));
    if (cut.length > 0) this.partitions.set(partition, cut);
  }

  /** The log of a partition of the outcomes was truncated, so no commit has seen its outcomes from this offset on. */
  cutOutcomes(partition: number, offset: number): void {
    const cut = (offsets: number[]): number[] =>
      offsets.map((old, index) => (index === partition ? Math.min(old, offset) : old));
    for (const [name, commits] of this.partitions) {
      const cutCommits = commits.map((commit) => ({
        ...commit,
        outcomeStarts: cut(commit.outcomeStarts),
        outcomeEnds: cut(commit.outcomeEnds),
        clockOffsets: cut(commit.clockOffsets),
      }));
      this.partitions.set(name, cutCommits);
    }
  }

  /** Returns the stored commits that cover some of the same examples, but differ from this one. */
  private conflictsWith(commit: JoinCommit): JoinCommit[] {
    const [first, end] = this.overlapOf(commit);
    return this.of(commit.partition)
      .slice(first, end)
      .filter((other) => !isDeepStrictEqual({ ...other }, { ...commit }));
  }

  /** The commit replaces any that it overlaps. */
  private put(commit: JoinCommit): void {
    const list = this.of(commit.partition);
    const [first, end] = this.overlapOf(commit);
    list.splice(first, end - first, commit);
    const limit = Math.max(MIN_COMMITS, Math.min(MAX_COMMITS, Math.floor(MAX_OFFSETS / commit.outcomeEnds.length)));
    if (list.length > limit) list.splice(0, list.length - limit);
    this.partitions.set(commit.partition, list);
  }

  /** Drops what no replay from this offset needs. The last commit before it stays, to say where the outcomes start. */
  private trim(partition: string, offset: number): void {
    const list = this.of(partition);
    const firstNeeded = list.findLastIndex(({ start }) => start <= offset);
    if (firstNeeded > 0) list.splice(0, firstNeeded);
  }

  /** Returns the part of the list that a commit overlaps. New commits belong at the end, so the search starts there. */
  private overlapOf(commit: JoinCommit): [first: number, end: number] {
    const list = this.of(commit.partition);
    const end = list.findLastIndex(({ start }) => start < commit.end) + 1;
    let first = end;
    while (first > 0 && overlap(list[first - 1], commit)) first--;
    return [first, end];
  }
}
