import type { Log } from '../../base/log.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Piece } from '../../records/stream/source.js';
import type { ColumnSupplier, LiveShardAccess, SuppliedRecords, SupplyOrigin } from '../../serving/column-supplier.js';
import { LocalHistory } from './aggregates/local.js';
import { ShardedHistory } from './aggregates/sharded.js';
import { HISTORY_SECTION } from './aggregates/state/snapshot.js';
import { Enricher, EnricherCache, type LookUp, wholeOf } from './enricher.js';
import { disorderToleranceOf } from './history-spec.js';
import { OrderCheck } from './order-check.js';
import { overlapsHistory } from './overlap.js';
import { valueAt } from './record-events.js';

/** A history that is read, and never changed. */
export interface ReadOnlyHistory {
  read: LookUp;
  copy(): Promise<LocalHistory>;
  takenAt?: number;
}

/** Every version of a model has a supplier of its own, and they share these. */
const requestEnrichers = new EnricherCache('predict');

/** Supplies history values to records that are only scored. */
export class HistorySupplier implements ColumnSupplier {
  constructor(private readonly history: ReadOnlyHistory) {}

  get takenAt(): number | undefined {
    return this.history.takenAt;
  }

  async supply(requests: Records, spec: ModelSpec): Promise<SuppliedRecords> {
    const enricher = requestEnrichers.of(spec);
    const { records, values } = await enricher.enrichRecords(requests, this.history.read);
    const valuesOf: SuppliedRecords['valuesOf'] = (record) => {
      const entries = enricher.history.features.map(({ name }, feature) => {
        const value = valueAt(values[feature], record) ?? null;
        return [name, Number.isNaN(value) ? null : value];
      });
      return Object.fromEntries(entries);
    };
    return { records, valuesOf };
  }

  async *carryOn(pieces: AsyncIterable<Piece>, spec: ModelSpec, decoders: Decoders, log: Log): AsyncIterable<Piece> {
    const enricher = new Enricher(spec, decoders, 'scoreFiles');
    const orderCheck = new OrderCheck(disorderToleranceOf(enricher.history));
    let history = await this.history.copy();
    let hasBegun = false;
    for await (const piece of pieces) {
      const chunk = await enricher.chunkOf(piece);
      const { times } = chunk.events;
      orderCheck.check(chunk.piece, times);
      if (!hasBegun && overlapsHistory(times, (await history.statistics()).typicalTime, enricher.history)) {
        log.warn('The rows begin before the model’s history ends, so their history starts empty');
        history = new LocalHistory();
      }
      hasBegun ||= !times.every(Number.isNaN);
      const merged = wholeOf(chunk);
      yield* enricher.piecesOf(merged, history.observeNow(enricher.eventsOf(merged)));
    }
  }
}

function onLiveShards({ shards, missing }: LiveShardAccess): ReadOnlyHistory {
  const history = new ShardedHistory(shards);
  return {
    // A shard that fails the first read is then among the missing ones, if answers may do without it.
    read: (events) => history.read(events, missing()).catch(() => history.read(events, missing())),
    copy: () => LocalHistory.from(history.liveFrames()),
  };
}

export async function openSupplier(origin: SupplyOrigin): Promise<ColumnSupplier> {
  if ('shards' in origin) return new HistorySupplier(onLiveShards(origin));
  const copy = (): Promise<LocalHistory> => LocalHistory.from(origin.sections?.[HISTORY_SECTION] ?? []);
  const loaded = origin.isForFiles ? new LocalHistory() : await copy();
  return new HistorySupplier({ copy, read: (events) => loaded.read(events), takenAt: loaded.takenAt });
}
