import type { Log } from '../../base/log.js';
import { FileSource } from '../../connectors/files/source.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { ModelSpec } from '../../records/spec.js';
import { AppliedRanges } from '../../records/stream/applied-ranges.js';
import type { Batch } from '../../records/stream/batch.js';
import { MAX_BATCH_BYTES, minibatches } from '../../records/stream/batcher.js';
import { BatchSizeSchedule } from '../pipeline/batch-size-schedule.js';
import type { InputConfig } from '../settings/pipeline.js';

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
  const nothingHeld = new AppliedRanges([{ applied: [] }]);
  return minibatches(source.readAll(signal, spec), {
    signal,
    pace: new BatchSizeSchedule({ batchSize: SCORING_ROWS, slowStart: false }, lanes, 0),
    holdings: () => nothingHeld,
    allocate: (bytes) => new Uint8Array(bytes),
    maxBytes: MAX_BATCH_BYTES,
    linger: source.isLive ? 10 : undefined,
  });
}
