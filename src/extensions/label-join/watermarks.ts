import { NEVER } from './matcher.js';

/** How far a producer's clock may run ahead of this machine's. */
export const CLOCK_SKEW_MS = 60_000;
/** This many unreadable records in a row freeze the watermarks. The limit is higher once an outcome has been read. */
const UNREADABLE_AT_FIRST = 3;
const UNREADABLE_LATER = 20;
/** Some outcomes may lack `outcomes.value`. So many in a row mean that its column is misnamed, and freeze them too. */
const VALUELESS_LATER = 1000;

class PartitionWatermark {
  /** The latest plausible event time in this partition, and the offset of the record that had it. */
  ownTime = NEVER;
  offset = 0;
  /** The time of the last record, even if that time is implausible. */
  lastRecordTime = NEVER;
  /** The time taken from the other partitions while this one is idle. The next record resets it. */
  borrowedTime = NEVER;
  /** Runs while the partition is idle. `target` is the time that the topic had reached when the check began. */
  idleCheck: { target: number; since: number; hasElapsed: boolean } | undefined;
}

/**
 * The watermark of each outcome partition: the event time up to which its outcomes are assumed to have arrived. Only
 * records advance a watermark, so no window closes while the producers are stopped. If a partition has no new records
 * for `outcomes.idle`, its watermark advances with the other partitions.
 */
export class OutcomeWatermarks {
  private readonly watermarks: PartitionWatermark[];
  private unreadableLeft = UNREADABLE_AT_FIRST;
  private valuelessLeft = UNREADABLE_AT_FIRST;

  constructor(
    partitions: number,
    private readonly idleMs: number,
  ) {
    this.watermarks = Array.from({ length: partitions }, () => new PartitionWatermark());
  }

  /** An unreadable outcome would make its example a false negative, so even heartbeats close no window meanwhile. */
  get isFrozen(): boolean {
    return this.unreadableLeft <= 0 || this.lacksValues;
  }

  get lacksValues(): boolean {
    return this.valuelessLeft <= 0;
  }

  noteValue(isPresent: boolean): void {
    this.valuelessLeft = isPresent ? VALUELESS_LATER : this.valuelessLeft - 1;
  }

  noteUnreadable(): void {
    this.unreadableLeft--;
  }

  timeOf(partition: number): number {
    if (this.isFrozen) return NEVER;
    const { ownTime, borrowedTime } = this.watermarks[partition];
    return Math.max(ownTime, borrowedTime);
  }

  /** Returns the offset from which a restart must read to restore the watermark. */
  offsetOf(partition: number): number | undefined {
    const { ownTime, offset } = this.watermarks[partition];
    return ownTime === NEVER ? undefined : offset;
  }

  /**
   * One outcome with a wrong time would close every window up to that time. So an outcome from the future counts only
   * while it is the last record of an idle partition, as a heartbeat with a key would be.
   */
  note(partition: number, time: number, offset: number, isHeartbeat: boolean, now: number): void {
    const watermark = this.watermarks[partition];
    if (!isHeartbeat) this.unreadableLeft = UNREADABLE_LATER;
    watermark.lastRecordTime = time;
    watermark.borrowedTime = NEVER;
    if (time < watermark.ownTime || (!isHeartbeat && time > now + CLOCK_SKEW_MS)) return;
    watermark.ownTime = time;
    watermark.offset = offset;
  }

  /** A partition is idle if the fetch returned no outcome and no record remains, not even in an open transaction. */
  fetched(partition: number, isIdle: boolean, now: number): void {
    const watermark = this.watermarks[partition];
    const { idleCheck } = watermark;
    if (!isIdle) watermark.idleCheck = undefined;
    else if (!idleCheck) this.startIdleCheck(watermark, now);
    // This response may have been queued for long, so only the next one proves that the partition is still idle.
    else if (!idleCheck.hasElapsed) idleCheck.hasElapsed = now - idleCheck.since >= this.idleMs;
    else {
      watermark.borrowedTime = Math.min(idleCheck.target, this.latestTime());
      this.startIdleCheck(watermark, now);
    }
  }

  private startIdleCheck(watermark: PartitionWatermark, now: number): void {
    const target = this.latestTime();
    watermark.idleCheck =
      target > Math.max(watermark.ownTime, watermark.borrowedTime)
        ? { target, since: now, hasElapsed: false }
        : undefined;
  }

  private latestTime(): number {
    return this.watermarks.reduce(
      (latest, { ownTime, lastRecordTime }) => Math.max(latest, ownTime, lastRecordTime),
      NEVER,
    );
  }
}
