import { usageError } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { KeyTimeInput, KeyTimeReader } from '../../records/key-time/reader.js';
import type { Layout } from '../../records/spec.js';
import type { FileSet } from '../../records/stream/file-set.js';
import { type BadRecord, locationOf, type Piece, type Source } from '../../records/stream/source.js';
import type { EarlyContext } from './early/early-context.js';
import type { JoinCounts } from './figures.js';
import type { InputCheck } from './input-check.js';
import type { Outcome } from './outcome-table.js';
import type { RecentLabels } from './recent-labels.js';
import type { OutcomesConfig, Side } from './settings.js';
import type { TopicReader } from './topic-reader.js';

/* What the join of files and the join of topics share. */

export interface JoinContext {
  settings: OutcomesConfig;
  /** Each side's reader of join keys and event times. */
  keyReaders: { examples: KeyTimeReader; outcomes: KeyTimeReader };
  inputCheck: InputCheck;
  /** Aborts the key readers' waits for a schema registry. */
  cancel(): void;
  maxRejectedShare?: number;
  /** When a model of sums is scaled, at least this share of the examples is taken to have an outcome. */
  minShare: number;
  log: Log;
}

export interface BackfillOptions {
  until: number;
  /** It is absent if all outcomes come from their topic. The caller closes the files. */
  openOutcomeFiles?(signal: AbortSignal): Promise<OutcomeFiles>;
}

/** The files with the outcomes from before a backfill's `until`. */
export interface OutcomeFiles {
  set: FileSet;
  keyReader: KeyTimeReader;
}

export interface TopicJoinContext extends JoinContext {
  examples: Source;
  topics: Record<Side, TopicReader>;
  outcomeLayout: Layout;
  onGap: 'fail' | 'skip';
  spillDir: string;
  /** Whether the joined pieces carry their examples' event times. */
  keepsTimes: boolean;
  /** Set if the examples dated before `until` come from files. */
  backfill: BackfillOptions | undefined;
  /** Set under `outcomes.learnAfter`. */
  early: EarlyContext | undefined;
  counts: JoinCounts;
  recentLabels: RecentLabels;
  /** For each partition of the examples, the offset before which no shard can lose a row. */
  settled: Map<string, number>;
}

/** On a topic the input check waits for this many rows, so that one stray record cannot stop the run. */
export const MIN_ROWS_TO_CHECK = 20;

/** Checks the rows of a topic that the key reader has just read. */
export function assertValidInput({ inputCheck, keyReaders }: JoinContext, side: Side, rows: KeyTimeInput): void {
  const problem = inputCheck.note(side, keyReaders[side], rows) && inputCheck.problem(MIN_ROWS_TO_CHECK);
  if (problem) throw usageError(problem);
}

/** Returns a valid row of the key reader's last read. */
export function outcomeIn(
  { keys, times, values, ids }: KeyTimeReader,
  row: number,
  partition = 0,
  offset = 0,
): Outcome {
  const high = keys[2 * row];
  const low = keys[2 * row + 1];
  return { high, low, time: times[row], partition, offset, value: values[row], id: ids[row] };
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

/** The shards register outcome partitions only to detect other data under the same name, or a truncated log. */
export const asOutcomePartition = (partition: Partition, origin = 0): Partition => ({
  ...partition,
  name: `outcomes in ${partition.name}`,
  origin,
});

/** An outcome file that has only grown keeps its stored identity. */
export async function outcomePartitionsOf(files: FileSet, stored: Partition[] = []): Promise<Partition[]> {
  const identities = new Map(stored.map(({ name, identity }) => [name, identity]));
  const partitions: Partition[] = [];
  for (const file of await files.locate('start')) {
    const partition = asOutcomePartition(file);
    const earlier = await files.identityBeforeGrowth(file, identities.get(partition.name) ?? '');
    if (earlier) partition.identity = earlier;
    partitions.push(partition);
  }
  return partitions;
}
