import type { FetchedPartition } from '../protocol/fetch.js';
import { batchTimes } from './record-batches.js';

const MAX_MARKS = 4096;
const PRECISION_MS = 100;

/** Kafka's timestamps for the offsets of one partition that are fetched and not yet sent to be learned. */
export class RecordTimes {
  /** Each holds from its offset up to the next one's. */
  private readonly marks: { offset: number; time: number }[] = [];

  note(fetched: FetchedPartition): void {
    const { marks } = this;
    for (const mark of batchTimes(fetched)) {
      const last = marks.at(-1);
      if (!last || (mark.offset > last.offset && Math.abs(mark.time - last.time) >= PRECISION_MS)) marks.push(mark);
    }
    if (marks.length > MAX_MARKS) marks.splice(0, marks.length - MAX_MARKS);
  }

  /** Epoch milliseconds, unless the producer gave none. */
  at(offset: number): number | undefined {
    const mark = this.marks.findLast((one) => one.offset <= offset) ?? this.marks[0];
    return mark?.time >= 0 ? mark.time : undefined;
  }
}
