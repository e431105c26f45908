import type { IndexRange } from './shared-arrays.js';

/** The parsed examples of one batch, before binning. The arrays are in shared memory. */
export interface RowChunk {
  /** The thread that read the chunk. Each reader numbers keys in its own way. */
  reader: number;
  /** Row r has the values from `starts[r]` up to `starts[r + 1]`. */
  starts: Int32Array;
  /** The key number of each value. If `isUniform` is set, all rows have the same keys, and only one row's are stored. */
  keys: Uint16Array | Int32Array;
  isUniform: boolean;
  /** Each of these three is absent if it would hold only its default: 1, 1 and 0. */
  values?: Float32Array;
  weights?: Float32Array;
  offsets?: Float32Array;
  labels: Float64Array;
}

/** A range of a chunk's rows. */
export type ChunkSlice = IndexRange & { chunk: RowChunk };

export const rowsIn = (chunks: RowChunk[]): number => chunks.reduce((sum, { labels }) => sum + labels.length, 0);

export const bytesIn = (chunk: RowChunk): number =>
  Object.values(chunk).reduce((sum: number, part) => sum + (ArrayBuffer.isView(part) ? part.byteLength : 0), 0);

/** Returns the slices that cover a range of rows, numbered across all the chunks. */
export function slicesOf(chunks: RowChunk[], { from, to }: IndexRange): ChunkSlice[] {
  let first = 0;
  return chunks.flatMap((chunk) => {
    const slice = { chunk, from: Math.max(0, from - first), to: Math.min(chunk.labels.length, to - first) };
    first += chunk.labels.length;
    return slice.from < slice.to ? [slice] : [];
  });
}

/** Looks up the key of each of a slice's values in `table`, and writes the results to `target`. Returns their count. */
export function mapKeys({ chunk, from, to }: ChunkSlice, table: Int32Array, target: Int32Array): number {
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

/** Returns the number of values in the largest slice. */
export const maxValuesOf = (slices: ChunkSlice[]): number =>
  slices.reduce((most, { chunk: { starts }, from, to }) => Math.max(most, starts[to] - starts[from]), 0);
