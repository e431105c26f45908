import { detach } from '../../../records/stream/pieces.js';
import type { Position } from '../../../records/stream/ranges.js';
import type { Piece } from '../../../records/stream/source.js';

/** What a piece, and each of its records, takes beside the records' own bytes. */
const PIECE_OVERHEAD_BYTES = 1 << 10;
const SPAN_BYTES = 24;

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
      this.bytes += copy.bytes.length + SPAN_BYTES * copy.spans.count + PIECE_OVERHEAD_BYTES;
    } else {
      this.pieces = undefined;
      this.bytes = 0;
    }
  }
}
