import { FreshetError, usageError } from '../../base/errors.js';
import { linkedAbort } from '../../base/waiting.js';
import { partitionName } from '../../kafka/client/leaders.js';
import type { Model } from '../../learning/model.js';
import { entryWords, KeyEntry } from '../../learning/model-file.js';
import { modelOnShards } from '../../parameter-server/client/model-transfer.js';
import { type Decoders, Parser, type Records } from '../../records/parser.js';
import type { Layout } from '../../records/spec.js';
import type { Source } from '../../records/stream/source.js';
import type { RunContext, RunningExtension } from '../../training/interfaces/run-context.js';
import { MARKER } from './marker.js';

/*
 * A model that was seeded, or trained on files, has no position in the topic, and would learn again whatever events
 * both hold. Its key counts can reveal that. New records that share many of a model's rarest keys also bring keys that
 * it has never seen, while records that it has learned bring none.
 */

const SAMPLE_TIMEOUT_MS = 5000;
const MIN_KEYS_SEEN_ONCE = 30;
/** A few keys may be missing even from a model that has learned the records, since it may have rejected some. */
const MAX_NEW_PER_KEY_SEEN_ONCE = 0.02;

const BACKFILL_REMEDY =
  'To learn files and then a topic with no event twice, use source.backfill with an empty state and no model.from';

/** Returns the number of examples that have each key, by the key's high half and then its low half. */
function countKeys(records: Records, parser: Parser): Map<number, Map<number, number>> {
  const counts = new Map<number, Map<number, number>>();
  parser.parse(records);
  const { keys, starts, labels, count } = parser.encoder.rows;
  for (let row = 0; row < count; row++) {
    if (Number.isNaN(labels[row])) continue;
    const seen = new Set<string>();
    for (let feature = starts[row]; feature < starts[row + 1]; feature++) {
      const high = keys[2 * feature];
      const low = keys[2 * feature + 1];
      if (seen.has(`${high} ${low}`)) continue;
      seen.add(`${high} ${low}`);
      const lows = counts.get(high) ?? new Map<number, number>();
      counts.set(high, lows.set(low, (lows.get(low) ?? 0) + 1));
    }
  }
  return counts;
}

/** Whether a model's key counts show that it has learned these records. Data without rare keys can never show it. */
async function hasLearned({ spec, blocks }: Model, records: Records, decoders: Decoders): Promise<boolean> {
  await decoders.prepare?.(records);
  const counts = countKeys(records, new Parser(spec, 'learn', decoders));
  const words = entryWords(spec);
  let newKeys = [...counts.values()].reduce((sum, lows) => sum + lows.size, 0);
  let seenOnce = 0;
  for await (const block of blocks) {
    for (let entry = 0; entry < block.length; entry += words) {
      const inRecords = counts.get(block[entry + KeyEntry.high])?.get(block[entry + KeyEntry.low]);
      const inModel = block[entry + KeyEntry.count] >>> 0;
      if (inRecords === undefined || inModel < inRecords) continue;
      newKeys--;
      if (inModel === 1) seenOnce++;
    }
  }
  return seenOnce >= MIN_KEYS_SEEN_ONCE && newKeys <= MAX_NEW_PER_KEY_SEEN_ONCE * seenOnce;
}

async function firstRecords(source: Source, stop: AbortSignal): Promise<Records | undefined> {
  const [ending, unlink] = linkedAbort(stop, AbortSignal.timeout(SAMPLE_TIMEOUT_MS));
  try {
    for await (const sample of source.samples(undefined, ending.signal)) return sample.read();
  } catch (error) {
    // Learning reports records that cannot be read.
    if (!(error instanceof FreshetError) || error.code !== 'usage') throw error;
  } finally {
    ending.abort();
    unlink();
  }
  return undefined;
}

function isOfTopics(name: string, topics: string[]): boolean {
  const partition = Number(/\d+$/.exec(name)?.[0]);
  return topics.some((topic) => name === partitionName(topic, partition));
}

/**
 * Returns the hook that checks a model which has examples but no position in its source. It refuses one that has
 * evidently learned the source's first records, unless the user has chosen the start by setting `from`.
 */
export function overlapCheck({ config, shards, view, log }: RunContext): RunningExtension['beforeLearning'] {
  const { kafka, backfill } = config.source;
  if (!shards || !kafka || kafka.from === 'latest') return undefined;
  const { cluster } = shards;
  const place = backfill ? 'source.backfill.files' : 'the topic';

  async function isEvident(feed: Layout | undefined, decoders: Decoders, signal: AbortSignal): Promise<boolean> {
    const records = await firstRecords(view.source as Source, signal);
    if (!records) return false;
    const layout = backfill ? records.layout : (feed ?? records.layout);
    return hasLearned(modelOnShards(cluster, undefined, true), { ...records, layout }, decoders);
  }

  let hasChecked = false;
  return async (spec, decoders, signal) => {
    if (hasChecked || cluster.progress === 0) return;
    const stored = await cluster.partitions();
    const hasPosition = stored.some(({ name }) => (backfill ? name === MARKER : isOfTopics(name, kafka.topic)));
    if (!hasPosition && kafka.from === undefined && (await isEvident(spec.feed, decoders, signal)))
      throw usageError(
        `The model has already learned the first records of ${place}, from a seed or from files, and would learn them twice. ${BACKFILL_REMEDY}. To go on regardless, set source.kafka.from to earliest.`,
      );
    hasChecked = true;
    if (hasPosition || signal.aborted) return;
    log.warn(
      `The model has learned from a seed or from other data, and has no position in ${place}. Any events that both hold are learned twice. ${BACKFILL_REMEDY}.`,
    );
  };
}
