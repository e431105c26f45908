import { failure } from '../../base/errors.js';
import type { TopicPartition } from '../../kafka/consumer/brokers.js';
import type { Cursor } from '../../kafka/consumer/fetcher.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { DROPPED, type KeyTimeInput, VALID } from '../../records/key-time/reader.js';
import type { ReadOptions } from '../../records/stream/source.js';
import { assertValidInput, badOutcome, type JoinContext } from './context.js';
import type { CopartitionCheck } from './copartition-check.js';
import { NEVER } from './matcher.js';
import type { OutcomeProgress, PartitionJoin } from './partition-join.js';
import { formatTime } from './report.js';
import type { PartitionFetch } from './topic-reader.js';
import type { OutcomeWatermarks } from './watermarks.js';

/** Only the watermark matters in another trainer's partition, and this many offsets from its end give it. */
const TAIL_OFFSETS = 256;

export interface OutcomeReaderContext extends JoinContext {
  watermarks: OutcomeWatermarks;
  onGap: 'fail' | 'skip';
  reject: ReadOptions['reject'];
}

/** Reads one partition of the outcomes into its watermark, and into its join if this trainer has the examples. */
export class OutcomeReader {
  readonly cursor: Cursor;
  /** The offset before which every record has been processed. */
  end: number;
  /** Set while earlier outcomes are missing, and no record has yet shown up to what time they are missing. */
  hasUndatedGap = false;
  private readonly start: number;

  constructor(
    partition: TopicPartition,
    readonly join: PartitionJoin | undefined,
    private readonly context: OutcomeReaderContext,
  ) {
    const { low, high } = partition;
    this.start = join ? this.startFor(join, partition) : Math.max(low, high - TAIL_OFFSETS);
    this.end = this.start;
    this.cursor = { ...partition, offset: this.start };
  }

  progress(now: number): OutcomeProgress {
    const { watermarks, settings } = this.context;
    const { partition } = this.cursor;
    return {
      watermark: watermarks.timeOf(partition),
      watermarkOffset: watermarks.offsetOf(partition) ?? this.start,
      outcomesEnd: this.end,
      maxTime: now + settings.maxFuture,
    };
  }

  async take({ isIdle, chunks }: PartitionFetch, copartitionCheck: CopartitionCheck): Promise<void> {
    const { watermarks, reject } = this.context;
    const { topic, partition } = this.cursor;
    for (const chunk of chunks) {
      if (!('damage' in chunk)) await this.takeRows(chunk, copartitionCheck);
      else if (this.isNew(chunk.offset)) {
        const { reason, message } = chunk.damage;
        (this.join as PartitionJoin).matcher.counts.outcomes.rejected++;
        await reject({ at: { topic, partition, offset: chunk.offset }, reason, message, bytes: chunk.batch });
      }
      this.end = chunk.end;
    }
    if (!this.join) return;
    watermarks.fetched(partition, isIdle, Date.now());
    if (this.hasUndatedGap && watermarks.timeOf(partition) > NEVER) this.endGapAt(watermarks.timeOf(partition));
  }

  private startFor({ startCommit }: PartitionJoin, { name, low, high, outage }: TopicPartition): number {
    // An unavailable partition is not fetched, so its examples wait. The join restarts when the partition is back.
    if (outage) {
      this.hasUndatedGap = true;
      return 0;
    }
    if (!startCommit) {
      const start = this.context.settings.source.kafka?.from === 'latest' ? high : low;
      this.hasUndatedGap = start > 0;
      return start;
    }
    if (startCommit.outcomesEnd > high)
      throw failure(
        `${name} ends at offset ${high}, before the position ${startCommit.outcomesEnd}: its log was cut back. To continue, run "freshet seek" with this pipeline.`,
      );
    this.hasUndatedGap = startCommit.outcomesStart < low;
    if (this.hasUndatedGap && this.context.onGap === 'fail')
      throw failure(
        `${name}: retention has removed the outcomes at offsets ${startCommit.outcomesStart} to ${low - 1}, which examples may need. To continue without those examples, set source.kafka.onGap to skip.`,
      );
    return Math.max(low, Math.min(startCommit.outcomesStart, startCommit.clockOffset));
  }

  /** Whether a record lies beyond the stored commits. Only such records are counted, so that none counts twice. */
  private isNew(offset: number): boolean {
    return this.join !== undefined && offset >= (this.join.startCommit?.outcomesEnd ?? 0);
  }

  private async takeRows(rows: KeyTimeInput & { end: number }, copartitionCheck: CopartitionCheck): Promise<void> {
    const { watermarks, settings, reject } = this.context;
    const keyReader = this.context.keyReaders.outcomes;
    const { topic, partition } = this.cursor;
    const { count, offsets } = rows.spans;
    const matcher = this.join?.matcher;
    await keyReader.read(rows, copartitionCheck.keysWanted('outcomes', partition));
    copartitionCheck.note('outcomes', partition, keyReader.keyTexts);
    assertValidInput(this.context, 'outcomes', rows);
    const { keys, times, statuses } = keyReader;
    const now = Date.now();
    const isTimed = (row: number): boolean => statuses[row] === VALID || statuses[row] === ExternalLabel.heartbeat;
    for (let row = 0; row < count; row++) {
      if (isTimed(row) && times[row] > now + settings.maxFuture) statuses[row] = ExternalLabel.future;
      if (!matcher || isTimed(row) || statuses[row] === DROPPED || !this.isNew(offsets[row])) continue;
      matcher.counts.outcomes.rejected++;
      await reject(badOutcome({ ...rows, provenance: { topic, partition } }, row, keyReader));
    }
    // No await may follow, because a commit must never see the watermark ahead of `end`.
    for (let row = 0; row < count; row++) {
      if (statuses[row] === DROPPED) continue;
      if (!isTimed(row)) {
        watermarks.noteUnreadable();
        continue;
      }
      const isHeartbeat = statuses[row] === ExternalLabel.heartbeat;
      const isNew = this.isNew(offsets[row]);
      if (this.hasUndatedGap) this.endGapAt(Math.min(now, times[row]));
      if (!isHeartbeat) matcher?.add(keys[2 * row], keys[2 * row + 1], times[row], offsets[row], !isNew);
      else if (matcher && isNew) matcher.counts.outcomes.heartbeat++;
      watermarks.note(partition, times[row], offsets[row], isHeartbeat, now);
    }
    this.end = rows.end;
  }

  /** Examples from before the first remaining outcome may have lost theirs, so they expire without a label. */
  private endGapAt(time: number): void {
    this.hasUndatedGap = false;
    const evictedUntil = time + (this.context.settings.grace ?? 0);
    // The first outcome itself stays, for an example that it came early for.
    this.join?.matcher.evictUntil(evictedUntil - 1);
    this.context.log.info('Earlier outcomes are not available, so earlier examples have no known label', {
      partition: this.cursor.name,
      offset: this.start,
      before: formatTime(evictedUntil),
    });
  }
}
