import { randomUUID } from 'node:crypto';
import { sleep } from '../../base/waiting.js';

const POLL_MS = 5;
/** After a rebalance, the other trainers get this long to report their event times. */
const START_MS = 500;

/** Shard 0's record of each trainer's event time. */
export interface PaceBoard {
  /** Reports a trainer's time, or withdraws it. Returns the earliest time of the others, or Infinity. */
  pace(trainerId: string, time: number | undefined): Promise<number>;
}

/**
 * Keeps a trainer from running ahead of the others in event time. Otherwise its records would miss the earlier records
 * of other partitions, and those would arrive after their windows had passed.
 */
export class Pacer {
  private readonly trainerId = randomUUID();
  private isReported = false;

  /** `lead` is how far, in milliseconds of event time, this trainer may be ahead. */
  constructor(
    private readonly board: PaceBoard,
    private readonly lead: number,
  ) {}

  /** Holds the others back until this trainer knows its first event time. */
  async start(signal: AbortSignal): Promise<void> {
    await this.report(Number.MIN_SAFE_INTEGER);
    await sleep(START_MS, signal);
  }

  /** Returns the time up to which this trainer may go. If that is before `nextTime`, it pauses and returns undefined. */
  async limitFor(nextTime: number, signal: AbortSignal): Promise<number | undefined> {
    // Records without a time are taken at once, and say nothing about this trainer's progress.
    if (nextTime === -Infinity) return -Infinity;
    const limit = (await this.report(nextTime)) + this.lead;
    if (nextTime <= limit) return limit;
    await sleep(POLL_MS, signal);
    return undefined;
  }

  /** Tells the others that this trainer has nothing left to read. */
  async withdraw(): Promise<void> {
    if (this.isReported) await this.report(undefined);
  }

  private report(time: number | undefined): Promise<number> {
    this.isReported = time !== undefined;
    return this.board.pace(this.trainerId, time);
  }
}
