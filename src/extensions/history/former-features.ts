import type { ShardClient } from '../../parameter-server/client/shard-client.js';
import { formerModelIn } from '../../parameter-server/settling/mark.js';
import { loadDecoders } from '../../records/decoders.js';
import { isEarly } from '../../records/early-labels.js';
import type { ModelSpec } from '../../records/spec.js';
import { overriding } from '../../records/stream/overriding.js';
import { offsetOf } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import type { SourceContext } from '../../training/interfaces/connector.js';
import { ShardedHistory } from './aggregates/sharded.js';
import type { Operation } from './aggregates/store.js';
import { Enricher, wholeOf } from './enricher.js';
import { aggregateIdOf, historyOf } from './history-spec.js';

/*
 * While a changed model settles, callers get the former one. The history features that only the former model has must
 * therefore go on counting, or its windows would run empty.
 */

const CHECK_EVERY_MS = 5000;
/** A server may use the former model for a little longer than the wait lasts. */
const CHECKS_AFTER_WAIT = 2;

const idsOf = (spec: ModelSpec | undefined): string[] =>
  spec?.supplied ? historyOf(spec).features.map(aggregateIdOf) : [];

/** Returns the former model's spec, if callers get that model. */
export async function formerSpecOn(shards: Pick<ShardClient, 'call'>[]): Promise<ModelSpec | undefined> {
  const { status } = await shards[0].call({ status: { full: false, watermarksOf: [] } });
  return formerModelIn([status])?.spec;
}

/** Adds a source's records to the aggregates that the current spec lacks, and passes the records on unchanged. */
async function* countingFormerFeatures(
  source: Source,
  reading: ReadOptions,
  shards: ShardClient[],
  { config, log }: SourceContext,
): AsyncIterable<Piece> {
  const former = await formerSpecOn(shards);
  const current = idsOf(reading.spec);
  const ids = new Set(idsOf(former).filter((id) => !current.includes(id)));
  if (!former || ids.size === 0) return yield* source.read(reading);

  const decoders = await loadDecoders(config.input, log);
  reading.signal.addEventListener('abort', decoders.cancel, { once: true });
  const enricher = new Enricher({ ...former, feed: reading.spec.feed }, decoders, 'learn');
  const store = new ShardedHistory(shards);
  const starts = new Map<string, { identity: string; offset: number }>();
  let checksLeft = CHECKS_AFTER_WAIT;
  let checkedAt = performance.now();

  async function count(piece: Piece, reader: string, isDue: (op: Operation) => boolean): Promise<void> {
    if (checksLeft === 0 || piece.epoch > 0) return;
    if (performance.now() - checkedAt > CHECK_EVERY_MS) {
      checkedAt = performance.now();
      if (!(await formerSpecOn(shards))) checksLeft--;
    }
    const chunk = await enricher.chunkOf(piece);
    const identityOf = (partition: string): string => starts.get(partition)?.identity ?? '';
    const events = enricher.eventsOf(wholeOf(chunk), { reader, identityOf });
    // A file is read from its start, and the records from before the change have been counted.
    const start = starts.get(piece.partition)?.offset ?? 0;
    for (let event = 0; event < events.count; event++)
      if (chunk.piece.spans.offsets[event] < start) events.times[event] = Number.NaN;
    const inputs = events.inputs.filter(({ aggregate }) => ids.has(aggregate.id) && isDue(aggregate.op));
    if (inputs.length > 0 && events.count > 0) await store.observe({ ...events, inputs });
  }

  const resume: ReadOptions['resume'] = async (partitions, compare) => {
    const positions = await reading.resume(partitions, compare);
    for (const [index, { name, identity }] of partitions.entries())
      starts.set(name, { identity, offset: offsetOf(positions[index]) });
    return positions;
  };
  // Under a label join, requests count a record from its arrival, but its label only once that is known.
  const onArrival = async (piece: Piece): Promise<void> => {
    await count(piece, 'former arrivals', (op) => op !== 'labelRate');
    await reading.onArrival?.(piece);
  };
  for await (const piece of source.read({ ...reading, resume, onArrival })) {
    if (!isEarly(piece.early, 0)) await count(piece, 'former', (op) => op === 'labelRate' || !source.holdsRecordsBack);
    yield piece;
  }
}

export function withFormerFeatures(source: Source, context: SourceContext): Source {
  return overriding(source, {
    read: (reading: ReadOptions) =>
      reading.shards ? countingFormerFeatures(source, reading, reading.shards, context) : source.read(reading),
  });
}
