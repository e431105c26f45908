import { ownEndOf } from '../expressions/supplied.js';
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
  /** The index of the range's first record. Its records end where the next range's begin. */
  firstRecord: number;
}

/** A minibatch of unparsed records, with the positions that they came from. */
export interface Batch extends Records {
  offsets: Float64Array;
  places: Float64Array;
  ranges: BatchRange[];
  epoch: number;
  /** Whether some shard has already applied these rows. Their scores are then too optimistic to report. */
  isReplay: boolean;
  /** How many workers may be busy while this batch is in flight. */
  maxWorkers: number;
  /** Whether the batch was sent before it was full, because the linger time passed. */
  hasLingered?: boolean;
}

/** Returns the ranges covered by the records from `first` up to `end`. Consecutive parts of a batch leave no gaps. */
export function rangesOf(batch: Batch, first: number, end: number): Range[] {
  return batch.ranges.flatMap(({ partition, provenance, start, end: rangeEnd, firstRecord }, index) => {
    const endRecord = batch.ranges[index + 1]?.firstRecord ?? batch.count;
    const positionAt = (record: number): Position =>
      positionOf(provenance, batch.offsets[record], batch.places[record]);
    const isInside =
      firstRecord === endRecord
        ? firstRecord >= first && (firstRecord < end || end === batch.count)
        : firstRecord < end && endRecord > first;
    if (!isInside) return [];
    const from = first > firstRecord ? positionAt(first) : start;
    const to = end < endRecord ? positionAt(end) : rangeEnd;
    return [toRange(partition, from, to)];
  });
}

export function badRecordOf(batch: Batch, { record, reason, message }: Rejected): BadRecord {
  const { provenance } = batch.ranges.findLast(({ firstRecord }) => firstRecord <= record) as BatchRange;
  const end = ownEndOf(batch.layout, batch.bytes, batch.ends[record]);
  const bytes = new Uint8Array(batch.bytes.subarray(batch.starts[record], end));
  return { at: locationOf(provenance, batch.offsets[record], batch.places[record]), reason, message, bytes };
}
