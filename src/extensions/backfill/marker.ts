import { usageError } from '../../base/errors.js';
import { Spans } from '../../records/formats/framing.js';
import type { Layout } from '../../records/spec.js';
import type { Partition } from '../../records/stream/partition.js';
import { position } from '../../records/stream/ranges.js';
import type { Piece } from '../../records/stream/source.js';
import { formatTime } from './figures.js';
import type { BackfillConfig } from './settings.js';

/*
 * A backfill stores its state as one more partition, the marker, which has one offset and no record. That offset is
 * pushed once every shard has applied all the files. Checkpoints, rollbacks and replays therefore treat the end of the
 * backfill like any other position, and a shard that has lost some of the files has lost the marker's offset too.
 */

export const MARKER = 'backfill';
export const MARKER_END = 1;

export function markerOf({ time, until }: BackfillConfig): Partition {
  return { name: MARKER, identity: `until ${formatTime(until)} by the column ${JSON.stringify(time)}`, origin: 0 };
}

export function finishingPiece(layout: Layout): Piece {
  return {
    partition: MARKER,
    provenance: { file: MARKER },
    epoch: 0,
    layout,
    bytes: new Uint8Array(0),
    spans: new Spans(),
    start: position(0),
    end: position(MARKER_END),
  };
}

/** Returns whether a state's backfill has begun. It throws if the state's events were not divided as the settings say. */
export function hasBegun(stored: Partition[], settings: BackfillConfig): boolean {
  const marker = stored.find(({ name }) => name === MARKER);
  const { identity } = markerOf(settings);
  if (marker && marker.identity !== identity)
    throw usageError(
      `source.backfill: the state’s backfill runs ${marker.identity}, and this one ${identity}, so events would be missed or learned twice. Restore the earlier values, or start from an empty state.`,
    );
  if (!marker && stored.length > 0)
    throw usageError(
      `source.backfill: the state has already learned from ${stored[0].name} without a backfill, so events could be learned twice. Start from an empty state, or remove source.backfill.`,
    );
  return marker !== undefined;
}
