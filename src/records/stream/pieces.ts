import { sliceEarlyLabels } from '../early-labels.js';
import { Spans } from '../formats/framing.js';
import type { Position } from './ranges.js';
import { type Piece, positionOf } from './source.js';

/** Returns the records of a piece from `first` up to `end`. The slice shares the piece's bytes. */
export function slicePiece(piece: Piece, first: number, end: number): Piece {
  const { spans, provenance } = piece;
  const positionAt = (record: number): Position => positionOf(provenance, spans.offsets[record], spans.places[record]);
  const sliced = new Spans(end - first);
  sliced.count = end - first;
  for (const name of ['starts', 'ends', 'offsets', 'places'] as const)
    sliced[name].set(spans[name].subarray(first, end));
  return {
    ...piece,
    spans: sliced,
    labels: piece.labels?.slice(first, end),
    labelValues: piece.labelValues?.slice(first, end),
    early: piece.early && sliceEarlyLabels(piece.early, first, end),
    start: first === 0 ? piece.start : positionAt(first),
    end: end === spans.count ? piece.end : positionAt(end),
  };
}

/** Copies a piece's records out of the source's buffers, which are reused and may hold far more. */
export function detach(piece: Piece): Piece {
  const copy = slicePiece(piece, 0, piece.spans.count);
  const { starts, ends, count } = copy.spans;
  const base = count > 0 ? starts[0] : 0;
  const bytes = new Uint8Array(piece.bytes.subarray(base, count > 0 ? ends[count - 1] : 0));
  for (let record = 0; record < count; record++) {
    starts[record] -= base;
    ends[record] -= base;
  }
  return { ...copy, bytes, keys: undefined, times: undefined };
}
