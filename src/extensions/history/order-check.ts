import ms from 'ms';
import { usageError } from '../../base/errors.js';
import { describeLocation, locationOf, type Piece } from '../../records/stream/source.js';
import { latestPlausibleOf } from './time-merge.js';

/** Order is judged against the medians of blocks of this many records, which a few wrong clocks cannot move. */
const BLOCK_RECORDS = 255;
const MIN_LATE_RECORDS = 100;
const MAX_LATE_SHARE = 0.1;
/** Data that is too short for blocks is judged by the rows that are earlier than the row just above them. */
const SHORT_RECORDS = 2 * BLOCK_RECORDS;
const MIN_STEPS_BACK = 10;
const MAX_STEP_BACK_SHARE = 0.4;

/** Refuses files that are not in time order, since most of their rows would miss a part of their history. */
export class OrderCheck {
  private readonly block = new Float64Array(BLOCK_RECORDS);
  private records = 0;
  private late = 0;
  /** The latest median of a block so far. */
  private reached = -Infinity;
  private firstLate: string | undefined;
  private previous = -Infinity;
  private stepsBack = 0;

  /** A record is late if it is dated more than `tolerance` milliseconds before the records that it follows. */
  constructor(private readonly tolerance: number) {}

  check({ provenance, spans }: Piece, times: Float64Array): void {
    const latest = latestPlausibleOf(times);
    for (let record = 0; record < times.length; record++) {
      const time = times[record];
      if (!(time <= latest)) continue;
      const isLate = time < this.reached - this.tolerance;
      const isStepBack = time < this.previous - this.tolerance;
      if (isLate) this.late++;
      if (isStepBack) this.stepsBack++;
      if (isLate || isStepBack)
        this.firstLate ??= describeLocation(locationOf(provenance, spans.offsets[record], spans.places[record]));
      this.note(time);
    }
    const { late, stepsBack, records } = this;
    if (late >= MIN_LATE_RECORDS && late > MAX_LATE_SHARE * records) this.refuse(late);
    if (records <= SHORT_RECORDS && stepsBack >= MIN_STEPS_BACK && stepsBack > MAX_STEP_BACK_SHARE * records)
      this.refuse(stepsBack);
  }

  private note(time: number): void {
    this.previous = time;
    this.block[this.records % BLOCK_RECORDS] = time;
    this.records++;
    if (this.records % BLOCK_RECORDS === 0)
      this.reached = Math.max(this.reached, this.block.sort()[BLOCK_RECORDS >> 1]);
  }

  private refuse(count: number): never {
    throw usageError(
      `history needs the rows in time order, but ${count} of the first ${this.records} are dated more than ` +
        `${ms(Math.ceil(this.tolerance))} before the rows above them, from ${this.firstLate} on. ` +
        'Sort the data by history.time, across all its files.',
    );
  }
}
