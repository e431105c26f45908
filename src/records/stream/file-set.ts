import type { Log } from '../../base/log.js';
import type { InputConfig } from '../settings.js';
import type { Layout, ModelSpec } from '../spec.js';
import type { Partition } from './partition.js';
import type { Piece, ReadOptions, Source } from './source.js';

export interface FileOptions {
  input: InputConfig;
  epochs: number;
  /** Set if a schema or the user's module decodes the records. */
  decodedFormat: Layout['format'] | undefined;
  /** All the settings of the run. Given these and a spec, a columnar file skips the columns that nothing uses. */
  settings?: { source: object };
  log: Log;
}

/** A source of files. Besides being learned from, it can be read whole, as held-out data is. */
export interface FileSet extends Source {
  /** Reads every record once, whatever has been learned. */
  readAll(signal: AbortSignal, spec?: ModelSpec): AsyncIterable<Piece>;
  /** Like `readAll`, with one iterable for each file. */
  readEach(signal: AbortSignal, spec?: ModelSpec): Iterable<AsyncIterable<Piece>>;
  /** `read` has two steps. `plan` matches the files to the stored partitions, and `readPlan` reads what remains. */
  plan(stored?: Partition[]): Promise<void>;
  readPlan(options: ReadOptions): AsyncIterable<Piece>;
  locateAmong(stored: Partition[]): Promise<Partition[]>;
  progress(): number | undefined;
  /** Returns a digest of each file's content. */
  digests(): Promise<string[]>;
  /** Returns the earlier identity if the file has only been appended to since then, and otherwise undefined. */
  identityBeforeGrowth(file: Partition, earlierIdentity: string): Promise<string | undefined>;
}
