import { failure } from '../../base/errors.js';
import type { TopicPartition } from '../../kafka/consumer/brokers.js';
import type { Cursor } from '../../kafka/consumer/fetcher.js';
import { Joined } from '../../records/source-labels.js';
import { DROPPED, type Rows, SOUND } from '../../records/stamps/stamps.js';
import type { ReadOptions } from '../../records/stream/source.js';
import type { Clocks } from './clocks.js';
import type { Lane, Moment } from './lane.js';
import { NEVER } from './matcher.js';
import { badOutcome, type JoinParts, refuseFalsePremises } from './parts.js';
import type { Placement } from './placement.js';
import { formatTime } from './report.js';
import type { Share } from './topic.js';

/** Of another trainer's partition only the time matters, and this many offsets from its end tell it. */
const TAIL_OFFSETS = 256;

export interface ReaderParts extends JoinParts {
  clocks: Clocks;
  onGap: 'fail' | 'skip';
  reject: ReadOptions['reject'];
}

/** Follows one partition of the outcomes: into its clock, and into its lane if this trainer has the examples. */
export class OutcomeReader {
  readonly cursor: Cursor;
  /** The offset before which all has been taken in. */
  end: number;
  /** Set while outcomes that are gone cannot be dated, because no record after them has come. */
  isBlind = false;
  private readonly start: number;

  constructor(
    partition: TopicPartition,
    readonly lane: Lane | undefined,
    private readonly parts: ReaderParts,
  ) {
    const { low, high } = partition;
    this.start = lane ? this.startFor(lane, partition) : Math.max(low, high - TAIL_OFFSETS);
    this.end = this.start;
    this.cursor = { ...partition, offset: this.start };
  }

  moment(now: number): Moment {
    const { clocks, settings } = this.parts;
    const { partition } = this.cursor;
    return {
      clock: clocks.timeOf(partition),
      clockOffset: clocks.offsetOf(partition) ?? this.start,
      outcomesEnd: this.end,
      future: now + settings.maxFuture,
    };
  }

  async take({ isIdle, parts }: Share, placement: Placement): Promise<void> {
    const { clocks, reject } = this.parts;
    const { topic, partition } = this.cursor;
    for (const part of parts) {
      if (!('damage' in part)) await this.takeRows(part, placement);
      else if (this.isNew(part.offset)) {
        const { reason, message } = part.damage;
        (this.lane as Lane).matcher.counts.outcomes.rejected++;
        await reject({ at: { topic, partition, offset: part.offset }, reason, message, bytes: part.batch });
      }
      this.end = part.end;
    }
    if (!this.lane) return;
    clocks.fetched(partition, isIdle, Date.now());
    if (this.isBlind && clocks.timeOf(partition) > NEVER) this.seeFrom(clocks.timeOf(partition));
  }

  private startFor({ origin }: Lane, { name, low, high, outage }: TopicPartition): number {
    // Nothing of it is fetched, and its examples wait. The join starts anew once it is back.
    if (outage) {
      this.isBlind = true;
      return 0;
    }
    if (!origin) {
      const start = this.parts.settings.source.kafka?.from === 'latest' ? high : low;
      this.isBlind = start > 0;
      return start;
    }
    if (origin.outcomesEnd > high)
      throw failure(
        `${name} ends at offset ${high}, before the position ${origin.outcomesEnd}: its log was cut back. To go on, run "freshet seek" with this pipeline.`,
      );
    this.isBlind = origin.outcomesStart < low;
    if (this.isBlind && this.parts.onGap === 'fail')
      throw failure(
        `${name}: retention has removed the outcomes at offsets ${origin.outcomesStart} to ${low - 1}, which examples may need. To go on without those examples, set source.kafka.onGap to skip.`,
      );
    return Math.max(low, Math.min(origin.outcomesStart, origin.clockOffset));
  }

  /** Whether this trainer is the first to read a record, as far as the shards tell. */
  private isNew(offset: number): boolean {
    return this.lane !== undefined && offset >= (this.lane.origin?.outcomesEnd ?? 0);
  }

  private async takeRows(rows: Rows & { end: number }, placement: Placement): Promise<void> {
    const { clocks, settings, reject } = this.parts;
    const stamps = this.parts.stamps.outcomes;
    const { topic, partition } = this.cursor;
    const { count, offsets } = rows.spans;
    const matcher = this.lane?.matcher;
    await stamps.read(rows, placement.wants('outcomes', partition));
    placement.note('outcomes', partition, stamps.keyTexts);
    refuseFalsePremises(this.parts, 'outcomes', rows);
    const { keys, times, faults } = stamps;
    const now = Date.now();
    const isTimed = (row: number): boolean => faults[row] === SOUND || faults[row] === Joined.heartbeat;
    for (let row = 0; row < count; row++) {
      if (isTimed(row) && times[row] > now + settings.maxFuture) faults[row] = Joined.future;
      if (!matcher || isTimed(row) || faults[row] === DROPPED || !this.isNew(offsets[row])) continue;
      matcher.counts.outcomes.rejected++;
      await reject(badOutcome({ ...rows, provenance: { topic, partition } }, row, stamps));
    }
    // Nothing waits from here on: a release must never see the clock ahead of `end`.
    for (let row = 0; row < count; row++) {
      if (faults[row] === DROPPED) continue;
      if (!isTimed(row)) {
        clocks.noteUnreadable();
        continue;
      }
      const isHeartbeat = faults[row] === Joined.heartbeat;
      const isNew = this.isNew(offsets[row]);
      if (this.isBlind) this.seeFrom(Math.min(now, times[row]));
      if (!isHeartbeat) matcher?.add(keys[2 * row], keys[2 * row + 1], times[row], offsets[row], !isNew);
      else if (matcher && isNew) matcher.counts.outcomes.heartbeat++;
      clocks.note(partition, times[row], offsets[row], isHeartbeat, now);
    }
    this.end = rows.end;
  }

  /** Examples from before the first outcome that is left may have had one, so they get no label at all. */
  private seeFrom(time: number): void {
    this.isBlind = false;
    const horizon = time + (this.parts.settings.grace ?? 0);
    // The first outcome itself stays, for an example that it came early for.
    this.lane?.matcher.dropUntil(horizon - 1);
    this.parts.log.info(
      `${this.cursor.name} is read from offset ${this.start}, so examples from before ${formatTime(horizon)} have no known label`,
    );
  }
}
