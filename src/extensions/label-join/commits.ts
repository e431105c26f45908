import { isDeepStrictEqual } from 'node:util';
import { interruption } from '../../base/errors.js';
import { type ShardClient, settleAll } from '../../parameter-server/client/shard-client.js';
import type { JoinCommit, Ledger, Reply } from '../../parameter-server/rpc/generated/shard.js';

/** Of one partition. A caught-up join makes five a second, and they go once every shard has their rows in a checkpoint. */
const MAX_RELEASES = 10_000;

const overlap = (a: JoinCommit, b: JoinCommit): boolean => a.start < b.end && b.start < a.end;

/** A label join's releases, as one shard keeps them: for each partition in order, and apart from each other. */
export class ReleaseLog {
  private readonly partitions = new Map<string, JoinCommit[]>();

  constructor(releases: JoinCommit[] = []) {
    for (const release of releases) this.put(release);
  }

  of(partition: string): JoinCommit[] {
    return this.partitions.get(partition) ?? [];
  }

  save(): JoinCommit[] | undefined {
    return this.partitions.size > 0 ? [...this.partitions.values()].flat() : undefined;
  }

  /** The stored releases that cover some of the same examples in another way. */
  rivalsOf(release: JoinCommit): JoinCommit[] {
    const [first, end] = this.placeOf(release);
    return this.of(release.partition)
      .slice(first, end)
      .filter((other) => !isDeepStrictEqual({ ...other }, { ...release }));
  }

  /** It takes the place of any rival. */
  put(release: JoinCommit): void {
    const list = this.of(release.partition);
    const [first, end] = this.placeOf(release);
    list.splice(first, end - first, release);
    if (list.length > MAX_RELEASES) list.splice(0, list.length - MAX_RELEASES);
    this.partitions.set(release.partition, list);
  }

  /** Drops those that no replay from this offset needs. The last before it stays, to say where the outcomes start. */
  trim(partition: string, offset: number): void {
    const list = this.of(partition);
    list.splice(
      0,
      Math.max(
        0,
        list.findLastIndex(({ start }) => start <= offset),
      ),
    );
  }

  /** The examples' log was cut back. The first release stays, even if empty, to say where the outcomes start. */
  cutExamples(partition: string, offset: number): void {
    const kept = this.of(partition).filter(({ start }, at) => start < offset || at === 0);
    const cut = kept.map((one) => ({ ...one, start: Math.min(one.start, offset), end: Math.min(one.end, offset) }));
    if (cut.length > 0) this.partitions.set(partition, cut);
  }

  /** The log of a partition's outcomes was cut back, so those from this offset on are new to every release. */
  cutOutcomes(partition: string, offset: number): void {
    const cut = this.of(partition).map((one) => ({
      ...one,
      outcomesStart: Math.min(one.outcomesStart, offset),
      outcomesEnd: Math.min(one.outcomesEnd, offset),
      clockOffset: Math.min(one.clockOffset, offset),
    }));
    if (cut.length > 0) this.partitions.set(partition, cut);
  }

  forget(partition: string): void {
    this.partitions.delete(partition);
  }

  /** Stores all of a request's releases, or none. It answers with their rivals, or with the partition asked for. */
  answer({ releases, overrules, settled, list }: Ledger): JoinCommit[] {
    if (list !== undefined) return [...this.of(list)];
    const rivals = overrules ? [] : releases.flatMap((release) => this.rivalsOf(release));
    if (rivals.length > 0) return rivals;
    for (const release of releases) this.put(release);
    for (const { partition, durable } of settled) this.trim(partition, durable);
    return [];
  }

  /** The stretch of the list that a release overlaps. New ones belong at its end, so the search starts there. */
  private placeOf(release: JoinCommit): [first: number, end: number] {
    const list = this.of(release.partition);
    const end = list.findLastIndex(({ start }) => start < release.end) + 1;
    let first = end;
    while (first > 0 && overlap(list[first - 1], release)) first--;
    return [first, end];
  }
}

/** The releases on all the shards, as a trainer sees them. */
export class ReleaseStore {
  constructor(private readonly shards: Pick<ShardClient, 'call'>[]) {}

  /** What any shard knows, since each may have come back from a checkpoint of its own. The lower shard wins a dispute. */
  async list(partition: string): Promise<JoinCommit[]> {
    const ledger = { releases: [], overrules: false, settled: [], list: partition };
    const replies = await settleAll(this.shards.map((shard) => shard.call({ ledger })));
    return new ReleaseLog(replies.toReversed().flatMap(releasesIn)).of(partition);
  }

  /**
   * Stores releases on every shard, which must come before any push of their rows. The first proposal to shard 0 wins.
   * `settled` has, for each partition, the offset before which no shard can lose a row.
   */
  async record(releases: JoinCommit[], settled: ReadonlyMap<string, number>): Promise<void> {
    const marks = releases.map(({ partition }) => ({ partition, applied: 0, durable: settled.get(partition) ?? 0 }));
    const ledger = { releases, overrules: false, settled: marks };
    const [first, ...others] = this.shards;
    const [rival] = releasesIn(await first.call({ ledger }));
    if (rival) throw interruption(`another trainer has released examples of ${rival.partition}`);
    await settleAll(others.map((shard) => shard.call({ ledger: { ...ledger, overrules: true } })));
  }
}

const releasesIn = ({ ledger }: Reply): JoinCommit[] => ledger?.releases ?? [];
