import { usageError } from '../../base/errors.js';
import { ExternalLabel } from '../../records/external-labels.js';
import { asRows, type KeyTimeInput, type KeyTimeReader, VALID } from '../../records/key-time/reader.js';
import { RECORD_KEY } from '../../records/key-time/values.js';
import type { Records } from '../../records/parser.js';
import type { Sample } from '../../records/stream/source.js';
import type { JoinContext } from './context.js';
import { missingValues } from './mismatch.js';

const MAX_ROWS_SEARCHED = 1_000_000;
const MAX_SUMS = 2000;
const MAX_LABELS = 100_000;
/** The share of examples with an outcome is estimated as if this many more had been seen, and one of them had one. */
const PRIOR_EXAMPLES = 50;

/** Some outcomes, with the reader of their keys. */
export interface OutcomeRows {
  rows: KeyTimeInput;
  keyReader: KeyTimeReader;
}

/** Yields the outcomes from their start. Those of a topic end with what it holds, once `hasValues` returns true. */
export type ReadOutcomes = (hasValues: () => boolean) => AsyncIterable<OutcomeRows>;

/** Returns the low halves of the records' keys. A sample has no Kafka timestamps or keys. */
async function keysOf(records: Records, { keyReaders, settings }: JoinContext): Promise<Set<number>> {
  const keys = new Set<number>();
  if (settings.key === RECORD_KEY) return keys;
  const keyReader = keyReaders.examples;
  await keyReader.read(asRows(records));
  for (let row = 0; row < records.count; row++)
    if ([VALID, ExternalLabel.noTime].includes(keyReader.statuses[row])) keys.add(keyReader.keys[2 * row + 1]);
  return keys;
}

/**
 * A model's steps are scaled to its first labels, but the first examples' windows are still open. So this returns the
 * sums of the first outcomes by key, among as many zeros as the share of the examples with an outcome implies.
 */
async function typicalLabels(keys: Set<number>, readOutcomes: ReadOutcomes, context: JoinContext): Promise<number[]> {
  const sums = new Map<number, number>();
  const found = new Set<number>();
  let searched = 0;
  let valueless = 0;
  for await (const { rows, keyReader } of readOutcomes(() => sums.size > 0)) {
    await keyReader.read(rows);
    for (let row = 0; row < rows.spans.count; row++) {
      if (keyReader.statuses[row] !== VALID) continue;
      const key = keyReader.keys[2 * row + 1];
      const value = keyReader.values[row];
      if (Number.isNaN(value)) valueless++;
      if (!value) continue;
      if (keys.has(key)) found.add(key);
      if (sums.size < MAX_SUMS || sums.has(key)) sums.set(key, (sums.get(key) ?? 0) + value);
    }
    searched += rows.spans.count;
    if (searched >= MAX_ROWS_SEARCHED && sums.size > 0) break;
    if (valueless >= MAX_SUMS && sums.size === 0) break;
  }
  if (valueless > 0 && sums.size === 0) {
    const { cause, remedy } = missingValues(context.settings);
    throw usageError(`${cause} ${remedy}`);
  }
  const share = Math.max(context.minShare, (found.size + 1) / (keys.size + PRIOR_EXAMPLES));
  const amounts = [...sums.values()].slice(0, Math.ceil(share * MAX_LABELS));
  return amounts.concat(new Array<number>(Math.round(amounts.length * (1 / share - 1))).fill(0));
}

/** The caller meets the same fault when it reads the sample, and knows whether to wait for a better one. */
function keysIfReadable(sample: Sample, context: JoinContext): Promise<Set<number> | undefined> {
  return Promise.resolve()
    .then(() => keysOf(sample.read(), context))
    .catch(() => undefined);
}

/**
 * Gives samples a placeholder label, because inference needs labelled rows. A new model of sums also gets typical labels,
 * from `readOutcomes`.
 */
export async function* labelledSamples(
  samples: AsyncIterable<Sample>,
  context: JoinContext,
  readOutcomes: ReadOutcomes | undefined,
): AsyncIterable<Sample> {
  for await (const sample of samples) {
    const read: Sample['read'] = () => {
      const records = sample.read();
      return { ...records, labels: new Uint8Array(records.count) };
    };
    const keys = readOutcomes && context.settings.value !== undefined && (await keysIfReadable(sample, context));
    yield { ...sample, read, typicalLabels: keys ? await typicalLabels(keys, readOutcomes, context) : undefined };
  }
}

export async function* outcomeRowsOf(
  pieces: AsyncIterable<KeyTimeInput>,
  keyReader: KeyTimeReader,
): AsyncIterable<OutcomeRows> {
  for await (const rows of pieces) yield { rows, keyReader };
}
