import { usageError } from '../../base/errors.js';
import { externalLabelsOf } from '../../learning/inference/external-labels.js';
import { slicePiece } from '../../records/stream/pieces.js';
import { END_OF_PARTITION, type Position } from '../../records/stream/ranges.js';
import type { Piece, ReadOptions, Source } from '../../records/stream/source.js';
import type { SourceContext } from '../../training/interfaces/connector.js';
import { LocalHistory } from './aggregates/local.js';
import type { ShardedHistory } from './aggregates/sharded.js';
import type { HistorySnapshot } from './aggregates/state/snapshot.js';
import { type AggregateValues, ARRIVALS_READER, type Events, earlyIdOf, laggingIdOf } from './aggregates/store.js';
import { observeInStages, stagesOf } from './early-values.js';
import { type Enricher, wholeOf } from './enricher.js';
import { EventTimeReading } from './event-time-reading.js';
import { formerSpecOn } from './former-features.js';
import { aggregateIdOf, disorderToleranceOf } from './history-spec.js';
import { OrderCheck } from './order-check.js';
import { overlapsHistory } from './overlap.js';
import { Pacer } from './pacer.js';
import { REMOVED_KEPT_MS } from './removal.js';
import type { Chunk, MergedRecords } from './time-merge.js';

/** Gives a source's records their history values and adds them to the history, until the next interruption. */
export class LearningAttempt {
  private readonly identities = new Map<string, string>();
  /** The position from which each partition is learned. */
  private readonly starts = new Map<string, Position>();
  private readonly orderCheck: OrderCheck;
  private readonly pacer: Pacer | undefined;
  private dropsRemovedAt = performance.now() + REMOVED_KEPT_MS;
  private hasBegun = false;
  private shards: ReadOptions['shards'];
  /** The history before the first epoch, and the copy of it that the current later epoch adds to. */
  private beforeFirstEpoch: HistorySnapshot | undefined;
  private laterEpoch: { epoch: number; history: LocalHistory } | undefined;

  constructor(
    private readonly source: Source,
    private readonly store: LocalHistory | ShardedHistory,
    private readonly enricher: Enricher,
    private readonly context: SourceContext,
  ) {
    const tolerance = disorderToleranceOf(enricher.history);
    const hasPeers = context.config.shards.addresses && source.partitionsWithBacklog;
    this.orderCheck = new OrderCheck(tolerance);
    this.pacer = hasPeers && 'pace' in store ? new Pacer(store, tolerance) : undefined;
  }

  async *pieces(reading: ReadOptions): AsyncIterable<Piece> {
    this.shards = reading.shards;
    const inEventTime = new EventTimeReading({
      source: this.source,
      pacer: this.pacer,
      chunkOf: (piece) => this.chunkOf(piece),
      enrich: (merged) => this.enrich(merged),
    });
    yield* inEventTime.pieces({
      ...reading,
      resume: (...request) => this.resume(reading, ...request),
      onArrival: (piece) => this.addArrivals(piece),
    });
    if (this.source.isFinite && !reading.signal.aborted) await this.dropRemovedFeatures();
  }

  private async resume(
    reading: ReadOptions,
    ...[partitions, compare]: Parameters<ReadOptions['resume']>
  ): Promise<Position[]> {
    const positions = await reading.resume(partitions, compare);
    for (const [index, { name, identity }] of partitions.entries()) {
      this.identities.set(name, identity);
      if (!this.starts.has(name)) this.starts.set(name, positions[index]);
    }
    // Only a topic's partitions come with a way to compare their logs.
    if (compare && partitions.length > 0) await this.pacer?.start(reading.signal);
    return positions;
  }

  private async chunkOf(piece: Piece): Promise<Chunk> {
    // A file is read from its start, even if learning resumes further on.
    const isLearned = piece.epoch === 0 && piece.end <= (this.starts.get(piece.partition) ?? 0n);
    const withoutRecords = { ...slicePiece(piece, 0, 0), end: piece.end };
    const chunk = await this.enricher.chunkOf(isLearned ? withoutRecords : piece);
    if ('file' in piece.provenance && piece.epoch === 0 && !this.context.isEmbedded) this.checkFile(chunk);
    return chunk;
  }

  private checkFile({ piece, events }: Chunk): void {
    if (this.enricher.history.time) this.orderCheck.check(piece, events.times);
    else if (this.source.partitionsWithBacklog)
      throw usageError(
        'history.time: is required for files, which have no timestamps. Name the column of event times.',
      );
  }

  private async enrich(merged: MergedRecords): Promise<Iterable<Piece>> {
    const { epoch } = merged.parts[0].chunk.piece;
    const values = epoch === 0 ? await this.observe(merged) : await this.observeAgain(merged, epoch);
    return this.enricher.piecesOf(merged, values);
  }

  private async observe(merged: MergedRecords): Promise<AggregateValues[]> {
    const events = this.eventsOf(merged, 'learning');
    await this.begin(events);
    if (performance.now() >= this.dropsRemovedAt) await this.dropRemovedFeatures();
    if (!this.source.holdsRecordsBack) return this.store.observe(events);
    const stages = stagesOf(merged);
    if (!stages) return this.observeLagging(events);
    return observeInStages(this.store, events, stages, (final) => this.observeLagging(final));
  }

  private observeLagging(events: Events): Promise<AggregateValues[]> {
    const inputs = events.inputs.map((input) => {
      const { id, op } = input.aggregate;
      return op === 'labelRate' ? input : { ...input, aggregate: { ...input.aggregate, id: laggingIdOf(id) } };
    });
    return this.store.observe({ ...events, inputs });
  }

  /** Each later epoch sees the values that the first saw, and adds nothing to the stored history. */
  private async observeAgain(merged: MergedRecords, epoch: number): Promise<AggregateValues[]> {
    if (this.laterEpoch?.epoch !== epoch)
      this.laterEpoch = { epoch, history: await LocalHistory.from(this.beforeFirstEpoch ?? []) };
    return this.laterEpoch.history.observe(this.enricher.eventsOf(merged));
  }

  /** Labels are not known yet, so the features that read them wait for the record's release. */
  private async addArrivals(piece: Piece): Promise<void> {
    const events = this.eventsOf(wholeOf(await this.enricher.chunkOf(piece)), ARRIVALS_READER);
    const inputs = events.inputs.filter(({ aggregate }) => aggregate.op !== 'labelRate');
    await this.begin(events);
    if (inputs.length > 0 && events.count > 0) await this.store.observe({ ...events, inputs });
  }

  private eventsOf(merged: MergedRecords, reader: string): Events {
    const identityOf = (partition: string): string => this.identities.get(partition) ?? '';
    return this.enricher.eventsOf(merged, { reader, identityOf });
  }

  /** Looks at the history as it is before this attempt's first events. */
  private async begin({ times }: Events): Promise<void> {
    if (this.hasBegun || times.every(Number.isNaN)) return;
    this.hasBegun = true;
    const { store, context } = this;
    const { added, typicalTime } = await store.statistics();
    if (added === 0 && overlapsHistory(times, typicalTime, this.enricher.history)) {
      context.log.warn('The records begin before the seed model’s history ends, so the history starts empty');
      await store.retain([]);
    }
    const isMidway = [...this.starts.values()].some((start) => start > 0n && start < END_OF_PARTITION);
    if (context.config.training.epochs > 1 && !isMidway) this.beforeFirstEpoch = await store.snapshot();
  }

  private async dropRemovedFeatures(): Promise<void> {
    const ids = this.enricher.history.features.map(aggregateIdOf);
    this.dropsRemovedAt = performance.now() + REMOVED_KEPT_MS;
    if (this.shards && (await formerSpecOn(this.shards))) return;
    this.dropsRemovedAt = Infinity;
    const lagging = this.source.holdsRecordsBack ? ids.map(laggingIdOf) : [];
    const early = externalLabelsOf(this.context.config)?.hasEarlyLabels ? ids.map(earlyIdOf) : [];
    await this.store.retain([...ids, ...lagging, ...early]);
  }
}
