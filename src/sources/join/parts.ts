import type { OutcomesConfig } from '../../config/outcomes.js';
import type { Log } from '../../log.js';
import type { Partition } from '../../rpc/generated/shard.js';
import { type BadRecord, type Piece, type Sample, whereabouts } from '../source.js';
import { LEAST_EPOCH } from './stamp-values.js';
import { SOUND, type Stamps } from './stamps.js';

/* What the join of files and the join of topics share. */

export interface JoinParts {
  settings: OutcomesConfig;
  /** The readers of keys and times. */
  stamps: { examples: Stamps; outcomes: Stamps };
  /** Ends any wait of theirs for a schema registry. */
  cancel(): void;
  maxRejectedShare?: number;
  log: Log;
}

export const NO_POSITIVE =
  'No example has an outcome in its window. Check outcomes.key, outcomes.time and outcomes.wait.';

export function doubtAboutUnit({ times, faults, settings }: Stamps, count: number): string | undefined {
  const time = times[faults.subarray(0, count).indexOf(SOUND)];
  if (settings.timeUnit || !settings.time || !(time < LEAST_EPOCH)) return undefined;
  return `outcomes.time holds ${time}, which is too small to show its unit, and is read as milliseconds. Set outcomes.timeUnit.`;
}

export function badOutcome(
  { provenance, bytes, spans }: Pick<Piece, 'provenance' | 'bytes' | 'spans'>,
  row: number,
  stamps: Stamps,
): BadRecord {
  const { reason, message } = stamps.rejectionOf(row);
  return {
    at: whereabouts(provenance, spans.offsets[row], spans.places[row]),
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

/** Outcomes are known to the shards only so that other data under their name is refused. */
export const asOutcomes = ({ name, identity }: Omit<Partition, 'origin'>): Partition => ({
  name: `outcomes in ${name}`,
  identity,
  origin: 0,
});
