import { Spans } from '../../../records/formats/framing.js';
import type { Position } from '../../../records/stream/ranges.js';
import { type Piece, positionOf } from '../../../records/stream/source.js';

/** Returns the records of a piece from `first` up to `end`. The slice shares the piece's bytes. */
export function slicePiece(piece: Piece, first: number, end: number): Piece {
  const { spans, provenance } = piece;
  const positionAt = (record: number): Position => positionOf(provenance, spans.offsets[record], spans.places[record]);
  const sliced = new Spans();
  for (let record = first; record < end; record++)
    sliced.add(spans.starts[record], spans.ends[record], spans.offsets[record], spans.places[record]);
  return {
    ...piece,
    spans: sliced,
    labels: piece.labels?.slice(first, end),
    start: first === 0 ? piece.start : positionAt(first),
    end: end === spans.count ? piece.end : positionAt(end),
  };
}

/** Copies a piece's records out of the source's buffers, which are reused and may hold far more. */
function detach(piece: Piece): Piece {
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

/** The size of a piece's span arrays, which even the smallest piece has. */
const PIECE_OVERHEAD_BYTES = 24 << 10;

/**
 * A run of almost only bad records in one partition. They are kept from the workers, so their offsets are not
 * committed.
 */
export class HeldRecords {
  readonly startedAt = performance.now();
  /** Rises with each bad record and falls with each good one. At 0 the partition has recovered. */
  suspicion = 0;
  records = 0;
  rejected = 0;
  /** The number of pieces that carry external labels. */
  labelledPieces = 0;
  bytes = 0;
  end: Position = 0n;
  /** The source's timestamp for the latest record. */
  time: number | undefined;
  /** Undefined once the pieces have outgrown their memory limit. They must then be read again to be released. */
  pieces: Piece[] | undefined = [];

  add(piece: Piece, hasRoom: boolean): void {
    this.records += piece.spans.count;
    if (piece.labels) this.labelledPieces++;
    this.end = piece.end;
    if (this.pieces && hasRoom) {
      const copy = detach(piece);
      this.pieces.push(copy);
      this.bytes += copy.bytes.length + PIECE_OVERHEAD_BYTES;
    } else {
      this.pieces = undefined;
      this.bytes = 0;
    }
  }
}
