import ms from 'ms';
import { usageError } from '../../base/errors.js';
import { describeLocation, locationOf, type Piece } from '../../records/stream/source.js';

/** Order is judged against the medians of blocks of this many records, which a few wrong clocks cannot move. */
const BLOCK_RECORDS = 255;
const MIN_LATE_RECORDS = 100;
const MAX_LATE_SHARE = 0.1;

/** Refuses files that are not in time order, since most of their rows would miss a part of their history. */
export class OrderCheck {
  private readonly block = new Float64Array(BLOCK_RECORDS);
  private records = 0;
  private late = 0;
  /** The latest median of a block so far. */
  private reached = -Infinity;
  private firstLate: string | undefined;

  /** A record is late if it is dated more than `tolerance` milliseconds before the records that it follows. */
  constructor(private readonly tolerance: number) {}

  check({ provenance, spans }: Piece, times: Float64Array): void {
    const now = Date.now();
    for (let record = 0; record < times.length; record++) {
      const time = times[record];
      if (!(time <= now)) continue;
      if (time < this.reached - this.tolerance) {
        this.late++;
        this.firstLate ??= describeLocation(locationOf(provenance, spans.offsets[record], spans.places[record]));
      }
      this.block[this.records % BLOCK_RECORDS] = time;
      this.records++;
      if (this.records % BLOCK_RECORDS === 0)
        this.reached = Math.max(this.reached, this.block.sort()[BLOCK_RECORDS >> 1]);
    }
    if (this.late < MIN_LATE_RECORDS || this.late <= MAX_LATE_SHARE * this.records) return;
    throw usageError(
      `history needs the rows in time order, but ${this.late} of the first ${this.records} are dated more than ` +
        `${ms(Math.ceil(this.tolerance))} before the rows above them, from ${this.firstLate} on. Sort the data by history.time.`,
    );
  }
}
