import { mix } from '../../../records/features/hash.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../../records/formats/sample-size.js';
import type { Records } from '../../../records/parser.js';
import type { Layout } from '../../../records/spec.js';
import type { Piece } from '../../../records/stream/source.js';

const LINE_FEED = Buffer.from('\n');

interface DrawnRow {
  key: number;
  bytes: Buffer;
}

/** Returns a random 32-bit key for a row, by its number. Checkpoints depend on it, so it must never change. */
export const keyOfRow = (row: number, seed: number): number =>
  mix(mix(mix(seed) + Math.floor(row / 2 ** 32)) ^ mix(row)) >>> 0;

/** Keeps the rows with the lowest keys that fit in a sample. */
function lowest(rows: DrawnRow[]): DrawnRow[] {
  let bytes = 0;
  return rows
    .sort((a, b) => a.key - b.key)
    .filter((row, index) => {
      bytes += row.bytes.length;
      return index === 0 || (index < SAMPLE_RECORDS && bytes <= SAMPLE_BYTES);
    });
}

/** Draws a sample for inference from all rows that have the first layout. It is undefined if there are none. */
export async function randomRows(pieces: AsyncIterable<Piece>, seed: number): Promise<Records | undefined> {
  let layout: Layout | undefined;
  let drawn: DrawnRow[] = [];
  let keyLimit = Infinity;
  let row = 0;
  for await (const { spans, ...piece } of pieces) {
    if (spans.count > 0) layout ??= piece.layout;
    if (JSON.stringify(piece.layout) !== JSON.stringify(layout)) continue;
    const candidates = [...drawn];
    for (let index = 0; index < spans.count; index++) {
      const key = keyOfRow(row++, seed);
      if (key < keyLimit)
        candidates.push({ key, bytes: Buffer.from(piece.bytes.subarray(spans.starts[index], spans.ends[index])) });
    }
    drawn = lowest(candidates);
    if (drawn.length < candidates.length) keyLimit = candidates[drawn.length].key;
  }
  if (!layout) return undefined;
  const starts = new Int32Array(drawn.length);
  const ends = new Int32Array(drawn.length);
  for (const [index, { bytes }] of drawn.entries()) {
    starts[index] = index === 0 ? 0 : ends[index - 1] + 1;
    ends[index] = starts[index] + bytes.length;
  }
  const bytes = Buffer.concat(drawn.flatMap((one) => [one.bytes, LINE_FEED]));
  return { layout, bytes, count: drawn.length, starts, ends };
}
