import { bytesOf, floatsOf, wordsOf } from '../../base/vectors.js';
import { HEAD_WIDTH, SCALE_PLACE, SEGMENTS, widthOf } from '../../learning/key-layout.js';
import { entryWords, KeyEntry } from '../../learning/model-file.js';
import { shapeOf } from '../../learning/model-type.js';
import type { ModelSpec } from '../../records/spec.js';
import { startingPieces } from './tensors.js';

/** Returns the starting values of the dense tensors, as blocks of a model file. */
export function startingBlocks(spec: ModelSpec): Int32Array[] {
  const { keys, pulled } = startingPieces(spec);
  const words = entryWords(spec);
  const width = widthOf(shapeOf(spec));
  const bySegment = new Map<number, Int32Array[]>();
  for (let piece = 0; 2 * piece < keys.length; piece++) {
    const entry = new Int32Array(words);
    const floats = pulled.subarray(width * piece, width * (piece + 1));
    entry.set(keys.subarray(2 * piece, 2 * piece + 2));
    floatsOf(entry).set([floats[SCALE_PLACE], floats[0], 0, ...floats.subarray(HEAD_WIDTH)], KeyEntry.scale);
    const segment = entry[KeyEntry.high] & (SEGMENTS - 1);
    if (!bySegment.has(segment)) bySegment.set(segment, []);
    bySegment.get(segment)?.push(entry);
  }
  return [...bySegment.values()].map((entries) => wordsOf(Buffer.concat(entries.map(bytesOf))));
}
