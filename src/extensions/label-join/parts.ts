import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { Rows, Stamps } from '../../records/stamps/stamps.js';
import { type BadRecord, locationOf, type Piece, type Sample } from '../../records/stream/source.js';
import type { Side } from './placement.js';
import type { Premises } from './premises.js';
import type { OutcomesConfig } from './settings.js';

/* What the join of files and the join of topics share. */

export interface JoinParts {
  settings: OutcomesConfig;
  /** The readers of keys and times. */
  stamps: { examples: Stamps; outcomes: Stamps };
  premises: Premises;
  /** Ends any wait of theirs for a schema registry. */
  cancel(): void;
  maxRejectedShare?: number;
  log: Log;
}

/** On topics one stray record must not decide it. */
export const ROWS_TO_JUDGE = 20;

/** For the rows of a topic that have just been read. */
export function refuseFalsePremises({ premises, stamps }: JoinParts, side: Side, rows: Rows): void {
  const problem = premises.note(side, stamps[side], rows) && premises.problem(ROWS_TO_JUDGE);
  if (problem) throw usageError(problem);
}

export function badOutcome(
  { provenance, bytes, spans }: Pick<Piece, 'provenance' | 'bytes' | 'spans'>,
  row: number,
  stamps: Stamps,
): BadRecord {
  const { reason, message } = stamps.rejectionOf(row);
  return {
    at: locationOf(provenance, spans.offsets[row], spans.places[row]),
    reason,
    message,
    bytes: new Uint8Array(bytes.subarray(spans.starts[row], spans.ends[row])),
  };
}

/** Inference counts only labelled rows as usable, and has no use for the labels themselves. */
export async function* asNegatives(samples: AsyncIterable<Sample>): AsyncIterable<Sample> {
  for await (const sample of samples) {
    const read: Sample['read'] = () => {
      const records = sample.read();
      return { ...records, labels: new Uint8Array(records.count) };
    };
    yield { ...sample, read };
  }
}

/** Outcomes are known to the shards only so that other data under their name is refused, and a cut log is noticed. */
export const asOutcomes = (partition: Partition): Partition => ({
  ...partition,
  name: `outcomes in ${partition.name}`,
  origin: 0,
});
