import type { FetchedPartition } from '../protocol/fetch.js';
import { batchTimes } from './record-batches.js';

const MAX_MARKS = 4096;
const PRECISION_MS = 100;

/** Approximate timestamps for the recently fetched offsets of one partition. */
export class RecordTimes {
  /** A mark's time applies from its offset up to the next mark's offset. */
  private readonly marks: { offset: number; time: number }[] = [];

  add(fetched: FetchedPartition): void {
    const { marks } = this;
    for (const mark of batchTimes(fetched)) {
      const last = marks.at(-1);
      if (!last || (mark.offset > last.offset && Math.abs(mark.time - last.time) >= PRECISION_MS)) marks.push(mark);
    }
    if (marks.length > MAX_MARKS) marks.splice(0, marks.length - MAX_MARKS);
  }

  /** Returns epoch milliseconds, or undefined if the producer set no timestamp. */
  at(offset: number): number | undefined {
    const mark = this.marks.findLast((candidate) => candidate.offset <= offset) ?? this.marks[0];
    return mark?.time >= 0 ? mark.time : undefined;
  }
}
