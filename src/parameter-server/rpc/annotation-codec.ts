import { bytesOf, wordsOf } from '../../base/vectors.js';
import type { Annotations } from '../../learning/evaluation/breakdown.js';
import { MAX_TRACKED_VALUES } from '../../learning/evaluation/segments.js';
import { assertRequest } from '../refusal.js';
import type { BatchAnnotations } from './generated/shard.js';

export function encodeAnnotations(rows: number, { baselines, segments }: Annotations): BatchAnnotations {
  return {
    rows,
    baselines: baselines && bytesOf(baselines),
    segments: segments.map(({ column, values, codes }) => ({ column, values, codes: bytesOf(codes) })),
  };
}

/** Returns a bound on the bytes that annotations take in a message. */
export function sizeOfAnnotations({ baselines, segments }: BatchAnnotations): number {
  const texts = segments.flatMap(({ column, values }) => [column, ...values]);
  const ofTexts = texts.reduce((sum, { length }) => sum + 3 * length + 4, 0);
  return segments.reduce((sum, { codes }) => sum + codes.length, ofTexts + (baselines?.length ?? 0));
}

/** Validates one batch's annotations. They are copied, since a message's memory may be reused. */
export function decodeAnnotations({ rows, baselines, segments }: BatchAnnotations): Annotations {
  assertRequest(!baselines || baselines.length === 8 * rows, 'the baseline’s scores and the rows differ in number');
  return {
    baselines: baselines && new Float64Array(new Uint8Array(baselines).buffer),
    segments: segments.map(({ column, values, codes: bytes }) => {
      assertRequest(bytes.length === 4 * rows, 'the codes of a segment and the rows differ in number');
      assertRequest(values.length <= MAX_TRACKED_VALUES + 1, 'a column has too many segments');
      const codes = wordsOf(bytes).slice();
      let isInRange = true;
      for (let row = 0; row < rows; row++) isInRange &&= codes[row] >>> 0 < values.length;
      assertRequest(isInRange, 'the code of a segment is out of range');
      return { column, values, codes };
    }),
  };
}
