import type { Log } from '../../base/log.js';
import type { Model } from '../../learning/model.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Piece, ReadOptions } from '../../records/stream/source.js';
import type { ColumnSupplier } from '../../serving/column-supplier.js';
import type { PipelineConfig } from '../settings/pipeline.js';

export type JoinedReading = Pick<ReadOptions, 'spec' | 'signal' | 'reject' | 'countFiltered'>;

/** A model file, and the data files that a command scores with it. */
export interface ModelOnFiles {
  /** Its blocks can be read only once. Its spec has the user's settings for reading. */
  model: Model;
  /** The paths and globs, as the user gave them. */
  patterns: string[];
  /** The rows carry their supplied columns, as if they followed the records that the model has seen. */
  files: FileSet;
  /** Reads the same files with the labels that arrive separately. The rows carry no supplied columns. */
  readJoined(reading: JoinedReading): AsyncIterable<Piece>;
  config: PipelineConfig;
  decoders: LoadedDecoders;
  supplier: ColumnSupplier | undefined;
  log: Log;
}

/** What `freshet evaluate` prints: `summary` with `--json`, and otherwise `lines`. */
export interface PrintedEvaluation {
  summary: object;
  lines: string[];
}
