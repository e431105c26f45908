import { FreshetError } from '../../base/errors.js';
import { specForShowing } from '../../learning/inference/showing.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Sample } from '../../records/stream/source.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { LocalHistory } from './aggregates/local.js';
import { Enricher } from './enricher.js';

/** Returns records with the history values that they would have as the first of a stream. */
export async function withOwnHistory(records: Records, spec: ModelSpec, decoders: Decoders = {}): Promise<Records> {
  const history = new LocalHistory();
  const enricher = new Enricher(spec, decoders, 'scoreFiles');
  return (await enricher.enrichRecords(records, (events) => history.observe(events))).records;
}

/** Inference needs to see the history columns, and they need the kinds of the raw ones. So those are inferred first. */
export async function* samplesWithHistory(
  samples: AsyncIterable<Sample>,
  config: PipelineConfig,
  decoders: Decoders,
): AsyncIterable<Sample> {
  const enrich = async (sample: Sample): Promise<Sample> => {
    try {
      const own = sample.read();
      await decoders.prepare?.(own);
      const records = await withOwnHistory(own, specForShowing(own, config, decoders), decoders);
      return { ...sample, read: () => records };
    } catch (error) {
      // The caller meets the same fault in the plain sample, and knows whether to wait for a better one.
      if (error instanceof FreshetError) return sample;
      throw error;
    }
  };
  for await (const sample of samples) yield await enrich(sample);
}
