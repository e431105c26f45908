import type { Watermarks } from '../../records/stream/source.js';
import { toPartition } from './brokers.js';
import { toCommitMetadata } from './commit-metadata.js';
import type { Cursor } from './fetcher.js';
import type { Membership } from './membership.js';
import type { TopicWatch } from './topic-watch.js';

export interface Lag {
  topic: string;
  partition: number;
  records: number;
}

interface Tracked {
  cursor: Cursor;
  /** The offset before which every record has been dealt with. */
  applied: number;
  committed?: { offset: number; examples: number | undefined };
}

/** How far a reader has come in each of its partitions: its lag, and its commits. */
export class Positions {
  private tracked: Tracked[] = [];
  private isReading = false;
  private commits: Promise<void> | undefined;

  constructor(
    private readonly watch: TopicWatch,
    private readonly resumesFromGroup = false,
  ) {}

  /** Follows these partitions in place of any others, from where their cursors now stand. */
  track(cursors: Cursor[]): void {
    this.tracked = cursors.filter(({ outage }) => !outage).map((cursor) => ({ cursor, applied: cursor.offset }));
    this.isReading = true;
  }

  /** Gives the lag of partitions that are yet to be read, from where they would start. Nothing is committed for them. */
  showBacklog(starts: Map<Cursor, number>): void {
    this.tracked = [...starts].filter(([{ outage }]) => !outage).map(([cursor, applied]) => ({ cursor, applied }));
    this.isReading = false;
  }

  names(): string[] {
    return this.isReading ? this.tracked.map(({ cursor }) => cursor.name) : [];
  }

  /** A partition whose leader has not just told where it ends is left out. */
  lag(): Lag[] {
    return this.tracked.flatMap(({ cursor, applied }) => {
      const current = this.watch.available(cursor.name);
      if (!current) return [];
      // While records flow, the last fetch is newer than the last look.
      const end = Math.max(current.high, cursor.high);
      return [{ topic: cursor.topic, partition: cursor.partition, records: Math.max(0, end - applied) }];
    });
  }

  /** No record is lost with a commit that fails, so it is left to the next. */
  async acknowledge(
    membership: Membership | undefined,
    watermarks: Map<string, Watermarks>,
    isLast: boolean,
    examples?: number,
  ): Promise<void> {
    for (const one of this.tracked) one.applied = watermarks.get(one.cursor.name)?.applied ?? one.applied;
    if (this.commits && !isLast) return;
    await this.commits;
    const due = this.tracked.flatMap((one) => {
      const offset = watermarks.get(one.cursor.name)?.safe;
      const isCommitted = offset === one.committed?.offset && examples === one.committed?.examples;
      return offset === undefined || isCommitted ? [] : [{ one, offset }];
    });
    if (due.length === 0) return;
    const commits = due.map(({ one: { cursor }, offset }) => ({
      topic: cursor.topic,
      partition: cursor.partition,
      offset,
      metadata: toCommitMetadata(this.resumesFromGroup ? toPartition(cursor, offset) : { examples }),
    }));
    this.commits = membership?.commit(commits).then((isTaken) => {
      if (isTaken) for (const { one, offset } of due) one.committed = { offset, examples };
      this.commits = undefined;
    });
    await this.commits;
  }
}
