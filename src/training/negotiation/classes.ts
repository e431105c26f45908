import { SILENT_LOG } from '../../base/log.js';
import { defaultModelType } from '../../learning/model-type.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import { MAX_CLASSES } from '../../records/features/labels.js';
import { Parser } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { batchesToScore, openForScoring } from '../scoring/scoring.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/** Returns every label in some files. The first records are not enough, since files are often sorted by class. */
export async function classesIn(
  files: string[],
  spec: ModelSpec,
  { input }: PipelineConfig,
  decoders: LoadedDecoders,
  signal: AbortSignal,
): Promise<string[]> {
  // Learning reads the same files later, and logs any warnings about them.
  const source = await openForScoring(files, input, decoders, SILENT_LOG);
  const parser = new Parser({ ...spec, type: defaultModelType(), classes: undefined }, 'learn', decoders);
  const { labels } = parser.encoder;
  for await (const batch of batchesToScore(source, spec, 1, signal)) {
    await decoders.prepare?.(batch);
    for (let first = 0; first < batch.count; ) first = parser.parse(batch, first).next;
    if (labels.found.length > MAX_CLASSES) break;
  }
  return labels.found;
}
