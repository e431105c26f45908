import type { InputConfig } from '../../config/schema.js';
import type { ModelSpec } from '../../features/spec.js';
import type { Log } from '../../log.js';
import { Holdings } from '../../shards/holdings.js';
import type { LoadedDecoders } from '../../sources/decoders.js';
import { FileSource } from '../../sources/files.js';
import type { Batch } from '../../workers/batch.js';
import { MAX_BATCH_BYTES, minibatches } from '../batcher.js';
import { Pace } from '../pace.js';

const SCORING_ROWS = 2000;

export function openForScoring(
  patterns: string[],
  input: InputConfig,
  { format }: LoadedDecoders,
  log: Log,
): Promise<FileSource> {
  return FileSource.open(patterns, { input, epochs: 1, decodedFormat: format, log });
}

/** Every record of some files, in batches, for a model that only scores them. */
export function batchesToScore(
  source: FileSource,
  spec: ModelSpec,
  lanes: number,
  signal: AbortSignal,
): AsyncIterable<Batch> {
  const nothingHeld = new Holdings([{ applied: [] }]);
  return minibatches(source.readAll(signal, spec), {
    signal,
    pace: new Pace({ batchSize: SCORING_ROWS, slowStart: false }, lanes, 0),
    holdings: () => nothingHeld,
    allocate: (bytes) => new Uint8Array(bytes),
    maxBytes: MAX_BATCH_BYTES,
    linger: source.isLive ? 10 : undefined,
  });
}
