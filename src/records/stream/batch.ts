import type { Records, Rejected } from '../parser.js';
import type { Range } from './partition.js';
import { type Position, toRange } from './ranges.js';
import { type BadRecord, locationOf, type Provenance, positionOf } from './source.js';

/** The records of a batch that come from one range of one partition. */
export interface BatchRange {
  partition: string;
  provenance: Provenance;
  start: Position;
  end: Position;
  /** Its records run from this one up to the next range's first. */
  firstRecord: number;
}

/** A minibatch: bytes that no thread has parsed yet, and where they came from. */
export interface Batch extends Records {
  offsets: Float64Array;
  places: Float64Array;
  ranges: BatchRange[];
  epoch: number;
  /** Whether some shard holds its rows already, which makes their scores too good to report. */
  isReplay: boolean;
  /** How many workers may have batches while this one is out. */
  lanes: number;
  /** Whether it was cut short because the source had no more just then. */
  hasLingered?: boolean;
}

/** The ranges that the records from `first` up to `end` account for. Those of consecutive parts tile the batch's. */
export function rangesOf(batch: Batch, first: number, end: number): Range[] {
  return batch.ranges.flatMap(({ partition, provenance, start, end: rangeEnd, firstRecord }, index) => {
    const endRecord = batch.ranges[index + 1]?.firstRecord ?? batch.count;
    const at = (record: number): Position => positionOf(provenance, batch.offsets[record], batch.places[record]);
    const isInside =
      firstRecord === endRecord
        ? firstRecord >= first && (firstRecord < end || end === batch.count)
        : firstRecord < end && endRecord > first;
    return isInside
      ? [toRange(partition, first > firstRecord ? at(first) : start, end < endRecord ? at(end) : rangeEnd)]
      : [];
  });
}

export function badRecordOf(batch: Batch, { record, reason, message }: Rejected): BadRecord {
  const { provenance } = batch.ranges.findLast(({ firstRecord }) => firstRecord <= record) as BatchRange;
  const bytes = new Uint8Array(batch.bytes.subarray(batch.starts[record], batch.ends[record]));
  return { at: locationOf(provenance, batch.offsets[record], batch.places[record]), reason, message, bytes };
}
