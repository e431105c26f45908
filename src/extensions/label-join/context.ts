import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { KeyTimeInput, KeyTimeReader } from '../../records/key-time/reader.js';
import { type BadRecord, locationOf, type Piece, type Sample } from '../../records/stream/source.js';
import type { InputCheck } from './input-check.js';
import type { OutcomesConfig, Side } from './settings.js';

/* What the join of files and the join of topics share. */

export interface JoinContext {
  settings: OutcomesConfig;
  /** Each side's reader of join keys and event times. */
  keyReaders: { examples: KeyTimeReader; outcomes: KeyTimeReader };
  inputCheck: InputCheck;
  /** Aborts the key readers' waits for a schema registry. */
  cancel(): void;
  maxRejectedShare?: number;
  log: Log;
}

/** On a topic the input check waits for this many rows, so that one stray record cannot stop the run. */
export const MIN_ROWS_TO_CHECK = 20;

/** Checks the rows of a topic that the key reader has just read. */
export function assertValidInput({ inputCheck, keyReaders }: JoinContext, side: Side, rows: KeyTimeInput): void {
  const problem = inputCheck.note(side, keyReaders[side], rows) && inputCheck.problem(MIN_ROWS_TO_CHECK);
  if (problem) throw usageError(problem);
}

export function badOutcome(
  { provenance, bytes, spans }: Pick<Piece, 'provenance' | 'bytes' | 'spans'>,
  row: number,
  keyReader: KeyTimeReader,
): BadRecord {
  const { reason, message } = keyReader.rejectionOf(row);
  return {
    at: locationOf(provenance, spans.offsets[row], spans.places[row]),
    reason,
    message,
    bytes: new Uint8Array(bytes.subarray(spans.starts[row], spans.ends[row])),
  };
}

/** Gives samples a placeholder label, because inference needs labelled rows but never reads the labels. */
export async function* asNegatives(samples: AsyncIterable<Sample>): AsyncIterable<Sample> {
  for await (const sample of samples) {
    const read: Sample['read'] = () => {
      const records = sample.read();
      return { ...records, labels: new Uint8Array(records.count) };
    };
    yield { ...sample, read };
  }
}

/** The shards register outcome partitions only to detect other data under the same name, or a truncated log. */
export const asOutcomePartition = (partition: Partition): Partition => ({
  ...partition,
  name: `outcomes in ${partition.name}`,
  origin: 0,
});
