import { NEVER } from './matcher.js';

/** An outcome cannot have happened later than now, give or take the producer's clock. */
export const CLOCK_SKEW_MS = 60_000;
/** So many unreadable records in a row are no strays: before the first sound outcome, and after it. */
const UNREADABLE_AT_FIRST = 3;
const UNREADABLE_LATER = 20;

/** The event time that one partition of the outcomes has reached. */
class Clock {
  /** The latest time that can be believed, and its record's offset. */
  settled = NEVER;
  offset = 0;
  /** The time of its last record, believable or not. */
  last = NEVER;
  /** What it has taken over from the others, until its next record. */
  lent = NEVER;
  /** The time that the others had reached when this partition was first found at its end. */
  probe: { target: number; since: number; isRipe: boolean } | undefined;
}

/**
 * Event time on the outcome topic. Only records move it, so a feed that has stopped holds it still. A partition without
 * records takes over the time of the others, once it has stayed read to its end for a while after they reached it.
 */
export class Clocks {
  private readonly clocks: Clock[];
  private unreadableLeft = UNREADABLE_AT_FIRST;

  constructor(
    partitions: number,
    private readonly idleMs: number,
  ) {
    this.clocks = Array.from({ length: partitions }, () => new Clock());
  }

  /** Outcomes that cannot be read are as good as lost, so time stands still until one can, whatever heartbeats say. */
  get isGarbled(): boolean {
    return this.unreadableLeft <= 0;
  }

  noteUnreadable(): void {
    this.unreadableLeft--;
  }

  timeOf(partition: number): number {
    if (this.isGarbled) return NEVER;
    const { settled, lent } = this.clocks[partition];
    return Math.max(settled, lent);
  }

  /** Reading again from here gives the partition its time back. */
  offsetOf(partition: number): number | undefined {
    const { settled, offset } = this.clocks[partition];
    return settled === NEVER ? undefined : offset;
  }

  /**
   * One outcome with a wrong time would close every window up to it. So one from the future counts only while it is the
   * last word of an idle partition, as a heartbeat that has a key would be.
   */
  note(partition: number, time: number, offset: number, isHeartbeat: boolean, now: number): void {
    const clock = this.clocks[partition];
    if (!isHeartbeat) this.unreadableLeft = UNREADABLE_LATER;
    clock.last = time;
    clock.lent = NEVER;
    if (time < clock.settled || (!isHeartbeat && time > now + CLOCK_SKEW_MS)) return;
    clock.settled = time;
    clock.offset = offset;
  }

  /** Hears of each fetch. It is idle if it brought no record and none is left, not even in an open transaction. */
  fetched(partition: number, isIdle: boolean, now: number): void {
    const clock = this.clocks[partition];
    const { probe } = clock;
    if (!isIdle) clock.probe = undefined;
    else if (!probe) this.startProbe(clock, now);
    // An answer may have waited long to be read. The one after it was asked for no earlier than now.
    else if (!probe.isRipe) probe.isRipe = now - probe.since >= this.idleMs;
    else {
      clock.lent = Math.min(probe.target, this.furthest());
      this.startProbe(clock, now);
    }
  }

  private startProbe(clock: Clock, now: number): void {
    const target = this.furthest();
    clock.probe = target > Math.max(clock.settled, clock.lent) ? { target, since: now, isRipe: false } : undefined;
  }

  private furthest(): number {
    return this.clocks.reduce((most, { settled, last }) => Math.max(most, settled, last), NEVER);
  }
}
