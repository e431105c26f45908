import { isDeepStrictEqual } from 'node:util';
import { SILENT_LOG } from '../../base/log.js';
import { defaultModelType } from '../../learning/model-type.js';
import { SAMPLE_BYTES, SAMPLE_RECORDS } from '../../records/formats/sample-size.js';
import { Parser, type Records } from '../../records/parser.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import { batchesToScore, openForScoring } from '../scoring/scoring.js';
import type { InferenceContext } from './context.js';

/** Once a record has passed the filter, at most this many further ones are read to fill the sample. */
const MAX_FURTHER_RECORDS = 200_000;

function joinRecords(layout: Layout, records: Buffer[]): Records {
  const starts = new Int32Array(records.length);
  const ends = new Int32Array(records.length);
  for (const [index, { length }] of records.entries()) {
    starts[index] = index === 0 ? 0 : ends[index - 1] + 1;
    ends[index] = starts[index] + length;
  }
  const bytes = Buffer.concat(records.flatMap((record) => [record, Buffer.from('\n')]));
  return { layout, bytes, count: records.length, starts, ends };
}

/** Returns the first records of some files that the user's filter keeps, or undefined if it keeps none. */
export async function recordsPastFilter(
  files: string[],
  spec: ModelSpec,
  { config, decoders, source: { supplier } }: InferenceContext,
  signal: AbortSignal,
): Promise<Records | undefined> {
  // Learning reads the same files later, and logs any warnings about them.
  const source = await openForScoring(files, config.input, decoders, SILENT_LOG, { supplier });
  const parser = new Parser({ ...spec, type: defaultModelType() }, 'learn', decoders);
  const kept: Buffer[] = [];
  let layout: Layout | undefined;
  let bytes = 0;
  let further = 0;
  const isFull = (): boolean => kept.length >= SAMPLE_RECORDS || bytes >= SAMPLE_BYTES;
  for await (const batch of batchesToScore(source, spec, 1, signal)) {
    if (layout && (isFull() || further >= MAX_FURTHER_RECORDS || !isDeepStrictEqual(layout, batch.layout))) break;
    await decoders.prepare?.(batch);
    for (let first = 0; first < batch.count && !isFull(); ) {
      const { next, filtered } = parser.parse(batch, first);
      const dropped = new Set(filtered);
      for (let record = first; record < next && !isFull(); record++) {
        if (dropped.has(record)) continue;
        kept.push(Buffer.from(batch.bytes.subarray(batch.starts[record], batch.ends[record])));
        bytes += batch.ends[record] - batch.starts[record];
        layout = batch.layout;
      }
      first = next;
    }
    if (layout) further += batch.count;
  }
  return layout && joinRecords(layout, kept);
}
