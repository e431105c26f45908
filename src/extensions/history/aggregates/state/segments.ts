import { SEGMENTS } from '../../../../learning/key-layout.js';

/*
 * Keys are divided into 256 segments by their top byte. A segment is saved together with its watermarks, and a shard
 * owns whole segments, so they can move between shards without counting an event twice.
 */

export const segmentOf = (high: number): number => high >>> 24;

export const ownerOf = (segment: number, shardCount: number): number => Math.floor((segment * shardCount) / SEGMENTS);

/** The segments from `first` up to, but not including, `end`. */
export interface SegmentRange {
  first: number;
  end: number;
}

export const ALL_SEGMENTS: SegmentRange = { first: 0, end: SEGMENTS };

export function segmentsOf(shardIndex: number, shardCount: number): SegmentRange {
  return {
    first: Math.ceil((shardIndex * SEGMENTS) / shardCount),
    end: Math.ceil(((shardIndex + 1) * SEGMENTS) / shardCount),
  };
}
