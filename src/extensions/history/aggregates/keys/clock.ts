export const DAY_MS = 86_400_000;
export const EVENTS_PER_BLOCK = 256;
/** The clock moves only once this many blocks in a row agree, so a shorter burst of wrong times changes nothing. */
export const BLOCKS_TO_AGREE = 64;
/** A time that is this far ahead of all the others is taken for a wrong one, until most recent events share it. */
export const MAX_GAP_MS = 30 * DAY_MS;

/** A block's median comes from a sample. The step is a prime, so that it seldom matches a pattern in the events. */
const SAMPLE_STEP = 17;
const sample = new Float64Array(Math.floor(EVENTS_PER_BLOCK / SAMPLE_STEP));

const LAST_EVENTS = 15;

export interface SavedClock {
  /** Null is JSON's spelling of an infinity. */
  settled: number | null;
  lastMedian: number | null;
  lastPlausible: number | null;
  medians: number[];
  blocksBehind: number;
  recent: number[];
  events: number;
}

const medianOf = (values: ArrayLike<number>): number => new Float64Array(values).sort()[(values.length - 1) >>> 1];

function latestUpTo(limit: number, times: ArrayLike<number>): number {
  let latest = -Infinity;
  for (let at = 0; at < times.length; at++) if (times[at] > latest && times[at] <= limit) latest = times[at];
  return latest;
}

/**
 * Follows event time, and ignores wrong clocks. It takes the median time of each block of events, and trails the
 * latest blocks. Values never depend on it while events are in order: it only says what may be forgotten.
 */
export class EventClock {
  /** A time that all recent blocks have passed. Windows that closed before it may be forgotten. */
  settled = -Infinity;
  /** Counts the blocks since this object was created. Keys record it when they are updated. */
  blocks = 0;
  /** The medians of the latest blocks that were not behind `settled`, oldest first. */
  private medians: number[] = [];
  private middleMedian: number | undefined;
  private lastMedian = -Infinity;
  /** The latest plausible time of the last block that had one, since a burst of wrong times fills `recent`. */
  private lastPlausible = -Infinity;
  private blocksBehind = 0;
  /** A ring of the latest times. */
  private readonly recent = new Float64Array(EVENTS_PER_BLOCK);
  private events = 0;

  note(time: number): void {
    this.recent[this.events % EVENTS_PER_BLOCK] = time;
    this.events++;
    if (this.events % EVENTS_PER_BLOCK === 0) this.finishBlock();
  }

  /** Returns a time that about half of the recent events have passed, or -Infinity before the first event. */
  typical(): number {
    return this.middleMedian ?? medianOf(this.recentTimes()) ?? -Infinity;
  }

  /** Returns the median time of the last few events, or undefined before the first. A few wrong times cannot move it. */
  reached(): number | undefined {
    const { recent, events } = this;
    const last = Array.from(
      { length: Math.min(events, LAST_EVENTS) },
      (_, age) => recent[(events - 1 - age) % EVENTS_PER_BLOCK],
    );
    return events === 0 ? undefined : Math.min(medianOf(last), this.latest() as number);
  }

  /** Returns the latest time that no long gap separates from the typical one, or undefined before the first event. */
  latest(): number | undefined {
    if (this.events === 0) return undefined;
    const lists = [this.medians, this.recentTimes(), [this.lastPlausible]];
    let latest = this.typical();
    for (let reached = -Infinity; latest > reached; ) {
      reached = latest;
      for (const times of lists) latest = Math.max(latest, latestUpTo(latest + MAX_GAP_MS, times));
    }
    return latest;
  }

  /** Returns a time that lies in the future both of this machine and of the events. */
  future(): number {
    return Math.max(Date.now(), this.lastMedian, ...this.medians) + DAY_MS;
  }

  save(): SavedClock {
    const { settled, lastMedian, lastPlausible, blocksBehind, events } = this;
    const lists = { medians: [...this.medians], recent: [...this.recentTimes()] };
    return { settled, lastMedian, lastPlausible, blocksBehind, events, ...lists };
  }

  /** Of the clocks of several shards, the latest is kept. */
  restoreIfLater(saved: SavedClock): void {
    const other = new EventClock();
    other.restore(saved);
    if ((other.latest() ?? -Infinity) > (this.latest() ?? -Infinity)) this.restore(saved);
  }

  reset(): void {
    this.restore(new EventClock().save());
  }

  private restore(saved: SavedClock): void {
    this.settled = saved.settled ?? -Infinity;
    this.lastMedian = saved.lastMedian ?? -Infinity;
    this.lastPlausible = saved.lastPlausible ?? -Infinity;
    this.medians = [...saved.medians];
    this.middleMedian = medianOf(saved.medians);
    this.blocksBehind = saved.blocksBehind;
    this.recent.set(saved.recent);
    this.events = saved.events;
  }

  private recentTimes(): Float64Array {
    return this.recent.subarray(0, this.events);
  }

  private finishBlock(): void {
    for (let at = 0; at < sample.length; at++) sample[at] = this.recent[at * SAMPLE_STEP];
    const median = sample.sort()[sample.length >>> 1];
    this.blocks++;
    this.lastMedian = median;
    // Bursts that all have one wrong time, such as 0, would otherwise hold the clock there for ever.
    if (median === this.settled) this.blocksBehind = 0;
    else if (median < this.settled) this.noteBlockBehind(median);
    else if (!this.isLeapIntoFuture(median)) this.noteBlockAhead(median);
    const plausible = latestUpTo(this.latest() as number, this.recent);
    if (plausible >= this.typical()) this.lastPlausible = plausible;
  }

  /** A gap in real data cannot end in the future, however many events say so. */
  private isLeapIntoFuture(median: number): boolean {
    const previous = this.medians.at(-1);
    return previous !== undefined && median > Math.max(previous, Date.now()) + MAX_GAP_MS;
  }

  private noteBlockAhead(median: number): void {
    const { medians } = this;
    this.blocksBehind = 0;
    medians.push(median);
    if (medians.length > BLOCKS_TO_AGREE) medians.shift();
    if (medians.length === BLOCKS_TO_AGREE) this.settled = Math.min(...medians);
    this.middleMedian = medianOf(medians);
  }

  /** If the events stay behind, either the clock was misled or older data is being read. It then starts again. */
  private noteBlockBehind(median: number): void {
    this.blocksBehind++;
    if (this.blocksBehind < BLOCKS_TO_AGREE) return;
    this.settled = -Infinity;
    this.medians = [];
    this.noteBlockAhead(median);
  }
}
