import { Spans } from '../../records/formats/framing.js';
import { END_OF_PARTITION, position } from '../../records/stream/ranges.js';
import type { Piece } from '../../records/stream/source.js';

const TOTALS = /^[\s",;|]*((?:grand )?totals?|sum)[\s":]*[,;|\t]/i;

type Rows = Pick<Piece, 'bytes' | 'spans'>;

function totalsWordOf({ bytes, spans: { starts, ends } }: Rows, row: number): string | undefined {
  const start = bytes.subarray(starts[row], Math.min(ends[row], starts[row] + 40));
  return TOTALS.exec(Buffer.from(start).toString())?.[1];
}

/** Whether the last row starts like a spreadsheet's totals. If other rows start with the same word, it is a category. */
export function endsWithTotals(rows: Rows): boolean {
  const last = rows.spans.count - 1;
  const word = last < 0 ? undefined : totalsWordOf(rows, last);
  if (word === undefined) return false;
  for (let row = 0; row < last; row++) if (totalsWordOf(rows, row) === word) return false;
  return true;
}

/** Moves a piece's last row into a new piece with its own memory. */
function takeLastRow(piece: Piece): Piece {
  const { starts, ends, offsets, places } = piece.spans;
  const last = --piece.spans.count;
  const bytes = new Uint8Array(piece.bytes.subarray(starts[last], ends[last]));
  const spans = new Spans();
  spans.add(0, bytes.length, offsets[last], places[last]);
  return { ...piece, bytes, spans, start: position(offsets[last]) };
}

/** Drops a table's last row if it holds totals. A candidate row is withheld until it is known whether another follows. */
export async function* withoutTotals(pieces: AsyncIterable<Piece>, onDropped: () => void): AsyncIterable<Piece> {
  let candidate: Piece | undefined;
  for await (const piece of pieces) {
    if (candidate && piece.spans.count === 0) candidate.end = piece.end;
    else {
      if (candidate) yield candidate;
      candidate = piece.layout.columns && endsWithTotals(piece) ? takeLastRow(piece) : undefined;
      const end = candidate?.start ?? piece.end;
      if (end > piece.start) yield { ...piece, end };
    }
    if (candidate?.end !== END_OF_PARTITION) continue;
    onDropped();
    candidate.spans.count = 0;
    yield candidate;
  }
}
