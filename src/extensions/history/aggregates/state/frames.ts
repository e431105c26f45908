import { bytesOf, wordsOf } from '../../../../base/vectors.js';
import type { SavedClock } from '../keys/clock.js';
import type { ListType } from '../keys/key-tables.js';
import type { Definition } from '../operations/create.js';
import { type AggregateState, noCounts, type SegmentCounts } from './aggregate-state.js';
import type { SavedWatermark } from './watermarks.js';

/*
 * A state is saved as one frame for each segment, in order. A frame is a uint32 length, a head of JSON that is padded to
 * whole words, and then the segment's records.
 */

const LENGTH_BYTES = 4;

export interface FrameHead {
  segment: number;
  /** Only in the first frame of each shard. `takenAt` is in epoch milliseconds. */
  start?: { clock: SavedClock; takenAt: number };
  /** These two describe how the events were read, so a model that is taken from shards has neither. */
  watermarks?: { changed: SavedWatermark[]; endSegment: number };
  counts?: SegmentCounts;
  /** `tags` has the tag that each of the aggregate's lists has in this frame. */
  aggregates: { definition: Definition; tags: number[] }[];
}

const headEndOf = (frame: Uint8Array): number =>
  LENGTH_BYTES + new DataView(frame.buffer, frame.byteOffset, frame.length).getUint32(0, true);

export function headOf(frame: Uint8Array): FrameHead {
  return JSON.parse(new TextDecoder().decode(frame.subarray(LENGTH_BYTES, headEndOf(frame))));
}

function encode(head: FrameHead, records: Int32Array): Uint8Array {
  const json = Buffer.from(JSON.stringify(head));
  const padded = Buffer.alloc(LENGTH_BYTES + 4 * Math.ceil(json.length / 4), ' ');
  padded.writeUInt32LE(padded.length - LENGTH_BYTES);
  json.copy(padded, LENGTH_BYTES);
  return Buffer.concat([padded, bytesOf(records)]);
}

/** Returns one segment as it is now. */
export function saveSegment(
  state: AggregateState,
  segment: number,
  takenAt: number,
  progress?: Pick<FrameHead, 'watermarks' | 'counts'>,
): Uint8Array {
  const aggregates = [...state.aggregates.values()].map(({ definition, aggregator }) => ({
    definition,
    tags: aggregator.lists.map(({ tag }) => tag),
  }));
  const head: FrameHead = { segment, ...progress, aggregates };
  if (segment === state.owned.first) head.start = { clock: state.clock.save(), takenAt };
  return encode(head, state.tables.save(segment));
}

/**
 * Yields every segment with its watermarks. Events may be added between two frames. Each frame is consistent in itself,
 * so nothing has to be copied or held still meanwhile.
 */
export function* saveState(state: AggregateState, takenAt: number): Iterable<Uint8Array> {
  const changedWatermarks = state.watermarks.saver();
  for (let segment = state.owned.first; segment < state.owned.end; segment++) {
    const watermarks = { changed: changedWatermarks(segment), endSegment: state.owned.end };
    yield saveSegment(state, segment, takenAt, { watermarks, counts: state.counts[segment] });
  }
}

/** Replaces a segment's keys, if the state owns the segment. */
function loadSegment(state: AggregateState, head: FrameHead, frame: Uint8Array, counts: SegmentCounts): void {
  const { segment } = head;
  if (head.start) state.clock.restoreIfLater(head.start.clock);
  if (!(segment >= state.owned.first && segment < state.owned.end)) return;
  state.counts[segment] = counts;
  const types: ListType[] = [];
  for (const { definition, tags } of head.aggregates)
    for (const [index, list] of state.require(definition).lists.entries()) types[tags[index]] = list;
  state.tables.load(segment, wordsOf(frame.subarray(headEndOf(frame))), types);
}

/** Takes the frames of one or more shards in order, and keeps the state's own segments. Returns the frame's head. */
export function restoreFrame(state: AggregateState, frame: Uint8Array): FrameHead {
  const head = headOf(frame);
  const { segment, watermarks } = head;
  // A watermark holds for the rest of its shard's segments too, until a later frame changes it.
  if (watermarks) state.watermarks.restore({ first: segment, end: watermarks.endSegment }, watermarks.changed);
  loadSegment(state, head, frame, head.counts ?? noCounts());
  return head;
}

/** Loads a segment of a model. Whatever the segment held is gone, so none of its events counts as added any more. */
export function seedFrame(state: AggregateState, frame: Uint8Array): void {
  const head = headOf(frame);
  state.watermarks.reset({ first: head.segment, end: head.segment + 1 });
  loadSegment(state, head, frame, noCounts());
}
