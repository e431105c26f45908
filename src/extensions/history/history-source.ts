import type { Model } from '../../learning/model.js';
import { defaultTableBytes } from '../../parameter-server/table/memory-budget.js';
import { type LoadedDecoders, loadDecoders } from '../../records/decoders.js';
import { overriding } from '../../records/stream/overriding.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import type { SourceContext } from '../../training/interfaces/connector.js';
import type { OpenSource } from '../../training/interfaces/extension.js';
import { LocalHistory } from './aggregates/local.js';
import { ShardedHistory } from './aggregates/sharded.js';
import { HISTORY_SECTION } from './aggregates/state/snapshot.js';
import type { HistoryStatistics } from './aggregates/store.js';
import { EnricherCache } from './enricher.js';
import { LearningAttempt } from './learning-attempt.js';
import { samplesWithHistory } from './samples.js';
import { HistorySupplier } from './supplier.js';

export interface HistorySource extends Source {
  historyStatistics(): Promise<HistoryStatistics>;
}

/** Keeps the history of one source: on the shards of an online model, and otherwise in this process. */
class SourceHistory {
  private store: LocalHistory | ShardedHistory;
  /** What a solver's history starts from. */
  private restored: Model['sections'];
  private hasRead = false;
  private readonly enrichers: EnricherCache;

  constructor(
    private readonly source: Source,
    private readonly context: SourceContext,
    private readonly decoders: LoadedDecoders,
  ) {
    this.store = new LocalHistory();
    this.enrichers = new EnricherCache('learn', decoders);
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    const { source, context } = this;
    const { spec, shards } = reading;
    if (!spec.supplied) return yield* source.read(reading);
    reading.signal.addEventListener('abort', this.decoders.cancel, { once: true });
    // A solver reads finite input from the start each time, and resumes a stream where it was interrupted.
    if (shards) this.store = new ShardedHistory(shards);
    else if (!this.hasRead || !source.isLive) await this.startLocally();
    this.hasRead = true;
    yield* new LearningAttempt(source, this.store, this.enrichers.of(spec), context).pieces(reading);
  }

  private async startLocally(): Promise<void> {
    const { memory } = this.context.config;
    this.store = await LocalHistory.from(this.restored?.[HISTORY_SECTION] ?? [], memory.max ?? defaultTableBytes());
    if (this.source.isLive) this.restored = undefined;
  }

  asSource(): HistorySource {
    const supplier = new HistorySupplier({
      read: (events) => this.store.read(events),
      copy: () => LocalHistory.from(this.store.liveFrames()),
    });
    return overriding(this.source, {
      supplier,
      read: (reading: ReadOptions) => this.read(reading),
      samples: (...request: Parameters<Source['samples']>) =>
        samplesWithHistory(this.source.samples(...request), this.context.config, this.decoders),
      historyStatistics: () => this.store.statistics(),
      sections: () => ({ [HISTORY_SECTION]: (this.store as LocalHistory).liveFrames() }),
      restoreSections: async (sections: Model['sections']) => {
        this.restored = sections;
        await this.startLocally();
        this.hasRead = true;
      },
    });
  }
}

/** Opens a source whose records carry their history values. */
export async function openWithHistory(open: OpenSource, context: SourceContext): Promise<HistorySource> {
  const { config, log } = context;
  const decoders = await loadDecoders(config.input, log);
  const source = await open({ ...context, keepsOrderFor: 'history', keepsTimes: config.history?.time === undefined });
  return new SourceHistory(source, context, decoders).asSource();
}
