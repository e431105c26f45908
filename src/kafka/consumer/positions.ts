import type { Watermarks } from '../../records/stream/source.js';
import { toPartition } from './brokers.js';
import { toCommitMetadata } from './commit-metadata.js';
import type { Cursor } from './fetcher.js';
import type { GroupMembership } from './membership.js';
import type { TopicWatch } from './topic-watch.js';

export interface PartitionLag {
  topic: string;
  partition: number;
  records: number;
}

interface TrackedPartition {
  cursor: Cursor;
  /** Every record before this offset has been processed. */
  applied: number;
  committed?: { offset: number; examples: number | undefined };
}

/** Tracks a consumer's position in each partition, to report lag and to commit offsets. */
export class PositionTracker {
  private tracked: TrackedPartition[] = [];
  private isReading = false;
  private pendingCommit: Promise<void> | undefined;

  constructor(
    private readonly watch: TopicWatch,
    private readonly resumesFromGroup = false,
  ) {}

  /** Replaces the tracked partitions, starting at their cursors' offsets. */
  track(cursors: Cursor[]): void {
    this.tracked = cursors.filter(({ outage }) => !outage).map((cursor) => ({ cursor, applied: cursor.offset }));
    this.isReading = true;
  }

  /** Reports the lag of partitions before reading begins, from their starting offsets. Nothing is committed for them. */
  showBacklog(starts: Map<Cursor, number>): void {
    this.tracked = [...starts].filter(([{ outage }]) => !outage).map(([cursor, applied]) => ({ cursor, applied }));
    this.isReading = false;
  }

  names(): string[] {
    return this.isReading ? this.tracked.map(({ cursor }) => cursor.name) : [];
  }

  /** A partition whose end offset is not currently known is left out. */
  lag(): PartitionLag[] {
    return this.tracked.flatMap(({ cursor, applied }) => {
      const current = this.watch.available(cursor.name);
      if (!current) return [];
      // While records flow, the last fetch is more recent than the watch's last poll.
      const end = Math.max(current.high, cursor.high);
      return [{ topic: cursor.topic, partition: cursor.partition, records: Math.max(0, end - applied) }];
    });
  }

  /** Commits the offsets that are safe. A failed commit loses no record, so it is left to the next commit. */
  async acknowledge(
    membership: GroupMembership | undefined,
    watermarks: Map<string, Watermarks>,
    isLast: boolean,
    examples?: number,
  ): Promise<void> {
    for (const tracked of this.tracked)
      tracked.applied = watermarks.get(tracked.cursor.name)?.applied ?? tracked.applied;
    if (this.pendingCommit && !isLast) return;
    await this.pendingCommit;
    const due = this.tracked.flatMap((tracked) => {
      const offset = watermarks.get(tracked.cursor.name)?.safe;
      const isCommitted = offset === tracked.committed?.offset && examples === tracked.committed?.examples;
      return offset === undefined || isCommitted ? [] : [{ tracked, offset }];
    });
    if (due.length === 0) return;
    const commits = due.map(({ tracked: { cursor }, offset }) => ({
      topic: cursor.topic,
      partition: cursor.partition,
      offset,
      metadata: toCommitMetadata(this.resumesFromGroup ? toPartition(cursor, offset) : { examples }),
    }));
    this.pendingCommit = membership?.commit(commits).then((isAccepted) => {
      if (isAccepted) for (const { tracked, offset } of due) tracked.committed = { offset, examples };
      this.pendingCommit = undefined;
    });
    await this.pendingCommit;
  }
}
