import type { TopicPartition } from '../../kafka/consumer/brokers.js';
import { type Cursor, readableEndOf } from '../../kafka/consumer/fetcher.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { DROPPED, type KeyTimeInput, VALID } from '../../records/key-time/reader.js';
import type { ReadOptions } from '../../records/stream/source.js';
import { assertValidInput, badOutcome, type JoinContext, outcomeIn } from './context.js';
import type { JoinCounts } from './figures.js';
import { NEVER } from './matcher.js';
import type { Outcome } from './outcome-table.js';
import type { PartitionFetch } from './topic-reader.js';
import type { OutcomeWatermarks } from './watermarks.js';

/** Where one partition of the outcomes is read from. */
export interface OutcomeStart {
  offset: number;
  /** An earlier process has counted the records before this offset. */
  newFrom: number;
  /** Outcomes before `end` are missing. The first record from there on shows up to what time. */
  gaps: { end: number; onDated(time: number): void }[];
}

export interface OutcomeReaderContext extends JoinContext {
  counts: JoinCounts;
  /** Every trainer reads every partition, but only one counts its heartbeats and rejects its bad records. */
  isCountedHere(partition: number): boolean;
  reject: ReadOptions['reject'];
  add(outcome: Outcome, isReread: boolean): void;
}

/** Reads one partition of the outcomes, and advances its watermark. */
export class OutcomeReader {
  readonly cursor: Cursor;
  /** The offset before which every record has been processed. */
  end: number;
  private gaps: OutcomeStart['gaps'];
  /** Whether the current fetch has had a record that the filter keeps. */
  private isActive = false;

  constructor(
    partition: TopicPartition,
    readonly start: OutcomeStart,
    private readonly watermarks: OutcomeWatermarks,
    private readonly context: OutcomeReaderContext,
  ) {
    this.end = start.offset;
    this.gaps = start.gaps;
    this.cursor = { ...partition, offset: start.offset };
  }

  get hasUnread(): boolean {
    return this.end < readableEndOf(this.cursor);
  }

  get hasUndatedGap(): boolean {
    return this.gaps.length > 0;
  }

  async take({ chunks }: Pick<PartitionFetch, 'chunks'>): Promise<void> {
    const { watermarks } = this;
    const { counts, reject } = this.context;
    const { topic, partition, high } = this.cursor;
    this.isActive = false;
    for (const chunk of chunks) {
      if (!('damage' in chunk)) await this.takeRows(chunk);
      else if (this.isCounted(chunk.offset)) {
        const { reason, message } = chunk.damage;
        counts.outcomes.rejected++;
        await reject({ at: { topic, partition, offset: chunk.offset }, reason, message, bytes: chunk.batch });
      }
      this.end = chunk.end;
    }
    // Records that the filter drops, such as the examples on a shared topic, leave a partition idle.
    if (this.isActive || this.end >= high) watermarks.fetched(partition, !this.isActive, Date.now());
    if (watermarks.timeOf(partition) > NEVER) this.dateGaps(this.end >= high ? high : -1, watermarks.timeOf(partition));
  }

  private isCounted(offset: number): boolean {
    return offset >= this.start.newFrom && this.context.isCountedHere(this.cursor.partition);
  }

  private async takeRows(rows: KeyTimeInput & { end: number }): Promise<void> {
    const { watermarks } = this;
    const { settings, counts, reject, add } = this.context;
    const keyReader = this.context.keyReaders.outcomes;
    const { topic, partition } = this.cursor;
    const { count, offsets } = rows.spans;
    await keyReader.read(rows);
    assertValidInput(this.context, 'outcomes', rows);
    const { times, statuses } = keyReader;
    const now = Date.now();
    const isTimed = (row: number): boolean => statuses[row] === VALID || statuses[row] === ExternalLabel.heartbeat;
    for (let row = 0; row < count; row++) {
      if (isTimed(row) && times[row] > now + settings.maxFuture) statuses[row] = ExternalLabel.future;
      if (isTimed(row) || statuses[row] === DROPPED || !this.isCounted(offsets[row])) continue;
      counts.outcomes.rejected++;
      await reject(badOutcome({ ...rows, provenance: { topic, partition } }, row, keyReader));
    }
    // No await may follow, because a commit must never see the watermark ahead of `end`.
    for (let row = 0; row < count; row++) {
      if (statuses[row] === DROPPED) continue;
      this.isActive = true;
      if (!isTimed(row)) {
        watermarks.noteUnreadable();
        continue;
      }
      const isHeartbeat = statuses[row] === ExternalLabel.heartbeat;
      this.dateGaps(offsets[row], Math.min(now, times[row]));
      if (!isHeartbeat) {
        const outcome = outcomeIn(keyReader, row, partition, offsets[row]);
        if (settings.value !== undefined) watermarks.noteValue(!Number.isNaN(outcome.value));
        add(outcome, offsets[row] < this.start.newFrom);
      } else if (this.isCounted(offsets[row])) counts.outcomes.heartbeat++;
      watermarks.note(partition, times[row], offsets[row], isHeartbeat, now);
    }
    this.end = rows.end;
  }

  private dateGaps(offset: number, time: number): void {
    if (this.gaps.length === 0) return;
    for (const gap of this.gaps) if (gap.end <= offset) gap.onDated(time);
    this.gaps = this.gaps.filter(({ end }) => end > offset);
  }
}
