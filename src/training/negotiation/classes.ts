import { forwardingLog } from '../../base/log.js';
import { defaultModelType } from '../../learning/model-type.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import { MAX_CLASSES } from '../../records/features/labels.js';
import { Parser } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { batchesToScore, openForScoring } from '../scoring/scoring.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/** Every label in some files. The first records would not do, since files are often sorted by class. */
export async function classesIn(
  files: string[],
  spec: ModelSpec,
  { input }: PipelineConfig,
  decoders: LoadedDecoders,
  signal: AbortSignal,
): Promise<string[]> {
  // Learning reads the same files, and logs what there is to say of them.
  const source = await openForScoring(
    files,
    input,
    decoders,
    forwardingLog(() => {}),
  );
  const parser = new Parser({ ...spec, type: defaultModelType(), classes: undefined }, 'learn', decoders);
  const { labels } = parser.encoder;
  for await (const batch of batchesToScore(source, spec, 1, signal)) {
    await decoders.prepare?.(batch);
    for (let first = 0; first < batch.count; ) first = parser.parse(batch, first).next;
    if (labels.found.length > MAX_CLASSES) break;
  }
  return labels.found;
}
