import { failure } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { InputConfig } from '../../records/settings.js';
import type { ModelSpec } from '../../records/spec.js';
import { AppliedRanges } from '../../records/stream/applied-ranges.js';
import type { Batch } from '../../records/stream/batch.js';
import { fixedBatchSize, MAX_BATCH_BYTES, minibatches } from '../../records/stream/batcher.js';
import type { FileOptions, FileSet } from '../../records/stream/file-set.js';
import { overriding } from '../../records/stream/overriding.js';
import type { Piece, ReadOptions } from '../../records/stream/source.js';
import type { ColumnSupplier } from '../../serving/column-supplier.js';
import type { Rejections } from '../input/rejections/rejections.js';
import { openFiles } from '../interfaces/connector.js';

const SCORING_ROWS = 2000;

interface ScoringOptions extends Pick<FileOptions, 'settings'> {
  /** Gives the rows their supplied columns, as if they followed the records that it has seen. */
  supplier?: ColumnSupplier;
}

export async function openForScoring(
  patterns: string[],
  input: InputConfig,
  decoders: LoadedDecoders,
  log: Log,
  { settings, supplier }: ScoringOptions = {},
): Promise<FileSet> {
  const files = await openFiles(patterns, { input, epochs: 1, decodedFormat: decoders.format, settings, log });
  if (!supplier) return files;
  const supplied = (pieces: AsyncIterable<Piece>, spec: ModelSpec | undefined): AsyncIterable<Piece> =>
    spec?.supplied ? supplier.carryOn(pieces, spec, decoders, log) : pieces;
  return overriding(files, {
    read: (reading: ReadOptions) => supplied(files.read(reading), reading.spec),
    readAll: (signal: AbortSignal, spec?: ModelSpec) => supplied(files.readAll(signal, spec), spec),
  });
}

/** Reads every record of some files in batches, for a model that only scores them. */
export function batchesToScore(
  source: FileSet,
  spec: ModelSpec,
  maxWorkers: number,
  signal: AbortSignal,
): AsyncIterable<Batch> {
  const nothingHeld = new AppliedRanges([{ applied: [] }]);
  return minibatches(source.readAll(signal, spec), {
    signal,
    sizer: fixedBatchSize(SCORING_ROWS, maxWorkers),
    appliedRanges: () => nothingHeld,
    allocate: (bytes) => new Uint8Array(bytes),
    maxBytes: MAX_BATCH_BYTES,
    linger: source.isLive ? 10 : undefined,
  });
}

/** Throws if the scored files had too many bad records, or no labelled row. */
export function checkTestData(
  rejections: Rejections,
  rejected: number,
  examples: number,
  maxRejectedShare: number | undefined,
): void {
  rejections.throwIfTooMany(rejected, rejected + examples, maxRejectedShare);
  if (examples === 0)
    throw failure('The test data has no labelled row. Give a file with labels, or use "freshet predict".');
}
