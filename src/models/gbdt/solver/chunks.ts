import type { Span } from './shared-arrays.js';

/** A batch's examples as they were read, before any bin is known. Its arrays are shared memory. */
export interface Chunk {
  /** The thread whose numbers for keys it uses. */
  reader: number;
  /** Row r has the values from `starts[r]` up to `starts[r + 1]`. */
  starts: Int32Array;
  /** The key of each value, or with `isUniform` those of one row, which all rows share. */
  keys: Uint16Array | Int32Array;
  isUniform: boolean;
  /** Each of these is absent where it would hold nothing but its default: 1, 1 and 0. */
  values?: Float32Array;
  weights?: Float32Array;
  offsets?: Float32Array;
  labels: Float64Array;
}

/** Some rows of a chunk. */
export type Piece = Span & { chunk: Chunk };

export const rowsIn = (chunks: Chunk[]): number => chunks.reduce((sum, { labels }) => sum + labels.length, 0);

export const bytesIn = (chunk: Chunk): number =>
  Object.values(chunk).reduce((sum: number, part) => sum + (ArrayBuffer.isView(part) ? part.byteLength : 0), 0);

/** The rows of a span, counted through all of the chunks. */
export function piecesOf(chunks: Chunk[], { from, to }: Span): Piece[] {
  let first = 0;
  return chunks.flatMap((chunk) => {
    const piece = { chunk, from: Math.max(0, from - first), to: Math.min(chunk.labels.length, to - first) };
    first += chunk.labels.length;
    return piece.from < piece.to ? [piece] : [];
  });
}

/** Writes what `table` says of the key of each value of a piece, from the start of `target`. Returns how many they are. */
export function translate({ chunk, from, to }: Piece, table: Int32Array, target: Int32Array): number {
  const { starts, keys } = chunk;
  const first = starts[from];
  const count = starts[to] - starts[from];
  if (!chunk.isUniform) for (let at = 0; at < count; at++) target[at] = table[keys[first + at]];
  else if (count > 0) {
    for (let at = 0; at < keys.length; at++) target[at] = table[keys[at]];
    for (let done = keys.length; done < count; done *= 2) target.copyWithin(done, 0, Math.min(done, count - done));
  }
  return count;
}

/** The most values that any of some pieces has. */
export const widestOf = (pieces: Piece[]): number =>
  pieces.reduce((most, { chunk: { starts }, from, to }) => Math.max(most, starts[to] - starts[from]), 0);
