import type { Records, Rejected } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { RecordCounts } from '../monitoring/totals.js';

/** The counts from a solver's parse of some records. */
export interface ReadCounts {
  examples: number;
  positives: number;
  unlabelled: number;
  filtered: number;
  rejected: Rejected[];
  /** The columns that this reader has seen so far, and that were missing from the first records. */
  laterColumns?: string[];
}

/** The data of one fit: a finite source, or a stream's window. */
export interface DataSet {
  /** Equal for the same records read in the same way. Undefined if that cannot be known, as for a pipe. */
  readonly identity: string | undefined;
  /**
   * Passes every record to `read` in numbered batches, with a few in flight for each worker. A batch's bytes are shared
   * memory, and are valid until `read` resolves. It throws if too many records are bad or none is an example, and ends
   * early on a stop.
   */
  feed(
    spec: ModelSpec,
    workers: number,
    read: (records: Records, sequence: number) => Promise<ReadCounts>,
  ): Promise<RecordCounts>;
  /** Replaces `feed` for a solver that has cached the data of an earlier run. */
  recall(counts: RecordCounts): void;
  /** Returns the share of the data that has been read, if that is known. */
  progress(): number | undefined;
}
