import { bytesOf, wordsOf } from '../../../../base/vectors.js';
import type { SavedClock } from '../keys/clock.js';
import type { Definition } from '../operations/create.js';
import { type AggregateState, noCounts, type SegmentCounts } from './aggregate-state.js';
import type { SavedWatermark } from './watermarks.js';

/*
 * A state is saved as one frame for each segment, in order. A frame is a uint32 length, a head of JSON that is padded to
 * whole words, and then the records of each aggregate's tables.
 */

const LENGTH_BYTES = 4;

export interface FrameHead {
  segment: number;
  /** Only in the first frame of each shard. `takenAt` is in epoch milliseconds. */
  start?: { clock: SavedClock; takenAt: number };
  /** These two describe how the events were read, so a model that is taken from shards has neither. */
  watermarks?: { changed: SavedWatermark[]; endSegment: number };
  counts?: SegmentCounts;
  /** `words` has the length of each of the aggregate's tables. */
  aggregates: { definition: Definition; words: number[] }[];
}

const headEndOf = (frame: Uint8Array): number =>
  LENGTH_BYTES + new DataView(frame.buffer, frame.byteOffset, frame.length).getUint32(0, true);

export function headOf(frame: Uint8Array): FrameHead {
  return JSON.parse(new TextDecoder().decode(frame.subarray(LENGTH_BYTES, headEndOf(frame))));
}

function encode(head: FrameHead, tables: Int32Array[]): Uint8Array {
  const json = Buffer.from(JSON.stringify(head));
  const padded = Buffer.alloc(LENGTH_BYTES + 4 * Math.ceil(json.length / 4), ' ');
  padded.writeUInt32LE(padded.length - LENGTH_BYTES);
  json.copy(padded, LENGTH_BYTES);
  return Buffer.concat([padded, ...tables.map(bytesOf)]);
}

/** Returns one segment as it is now. */
export function saveSegment(
  state: AggregateState,
  segment: number,
  takenAt: number,
  progress?: Pick<FrameHead, 'watermarks' | 'counts'>,
): Uint8Array {
  const head: FrameHead = { segment, ...progress, aggregates: [] };
  if (segment === state.owned.first) head.start = { clock: state.clock.save(), takenAt };
  const tables: Int32Array[] = [];
  for (const { definition, aggregator } of state.aggregates.values()) {
    const saved = aggregator.tables.map((one) => one.save(segment));
    if (saved.every(({ length }) => length === 0)) continue;
    head.aggregates.push({ definition, words: saved.map(({ length }) => length) });
    tables.push(...saved);
  }
  return encode(head, tables);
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
  for (const { tables } of state.aggregators()) for (const one of tables) one.clear(segment);
  const records = wordsOf(frame.subarray(headEndOf(frame)));
  let at = 0;
  for (const { definition, words } of head.aggregates) {
    for (const [index, tables] of state.require(definition).tables.entries()) {
      tables.load(segment, records.subarray(at, at + words[index]));
      at += words[index];
    }
  }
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
