import type { Records, Rejected } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { RecordCounts } from '../monitoring/totals.js';

/** What a solver made of some records. */
export interface ReadCounts {
  examples: number;
  positives: number;
  unlabelled: number;
  filtered: number;
  rejected: Rejected[];
  /** The columns that this reader has met so far, and that the first records lacked. */
  laterColumns?: string[];
}

/** The data of one fit: a finite source, or a stream's window. */
export interface DataSet {
  /** The same for the same records read in the same way. Undefined where that cannot be known, as for a pipe. */
  readonly identity: string | undefined;
  /**
   * Hands every record to `read`, in numbered batches, with a few for each lane under way. Their bytes are shared memory,
   * which is valid until `read` resolves. It fails if too many are bad or none is an example, and ends early on a stop.
   */
  feed(
    spec: ModelSpec,
    lanes: number,
    read: (records: Records, sequence: number) => Promise<ReadCounts>,
  ): Promise<RecordCounts>;
  /** Takes the place of `feed` for a solver that has kept what an earlier one gave it. */
  recall(counts: RecordCounts): void;
  /** The share that has been read, where that is known. */
  progress(): number | undefined;
}
