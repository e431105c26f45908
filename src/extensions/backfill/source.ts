import { FreshetError, interruption } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import { linkedAbort, Notifier, unlessAborted } from '../../base/waiting.js';
import type { KafkaSource } from '../../kafka/consumer/source.js';
import type { KafkaConfig } from '../../kafka/settings.js';
import { loadDecoders } from '../../records/decoders.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Partition } from '../../records/stream/partition.js';
import { offsetOf } from '../../records/stream/ranges.js';
import type { EarlierProgress, Piece, ReadOptions, Sample, Source, Watermarks } from '../../records/stream/source.js';
import type { SourceContext } from '../../training/interfaces/connector.js';
import { checkBackfill } from './check.js';
import type { BackfillContext } from './context.js';
import { EventTimes } from './event-times.js';
import { type Backfill, type BackfillFigures, formatTime } from './figures.js';
import { BackfillFiles } from './files.js';
import { FilesPhase } from './files-phase.js';
import { retentionGap } from './gaps.js';
import { Handover } from './handover.js';
import { hasBegun, MARKER, MARKER_END, markerOf } from './marker.js';
import { enterPhase, phaseProblems } from './phases.js';
import type { BackfillConfig } from './settings.js';
import { TimeFilter } from './time-filter.js';
import { TopicProbe } from './topic-probe.js';

/**
 * Reads the files' events from before `until`, and then the topic's other events. The trainer that the consumer group
 * assigns the first partition reads the files, so a rebalance replaces it if it dies. The others wait for the marker.
 */
export class BackfillSource implements Source {
  readonly isFinite = false;
  readonly isLive = true;
  /** The files must not wait for an empty topic to show its layout. */
  needsStoredLayout = false;
  readonly backfill: Backfill;
  private readonly probe: TopicProbe;
  private readonly handover: Handover;
  private readonly filter: TimeFilter;
  private readonly markerApplied = new Notifier();
  private files: BackfillFiles | undefined;
  private hasCheckedStart = false;
  /** The partitions of the state that `freshet check` has found. */
  private checkedState: Partition[] = [];

  private constructor(
    private readonly topic: KafkaSource,
    private readonly context: BackfillContext,
  ) {
    this.probe = new TopicProbe(topic, context);
    this.handover = new Handover(this.probe, context);
    this.filter = new TimeFilter(context);
    const parts = { ...context, probe: this.probe, handover: this.handover };
    this.backfill = { figures: context.figures, check: () => checkBackfill(parts, this.checkedState) };
  }

  /** The files are opened only when they are needed, since those of a finished backfill may be gone. */
  static async open(topic: KafkaSource, sourceContext: SourceContext): Promise<BackfillSource> {
    const { config, log, isDryRun = false } = sourceContext;
    const { input } = config;
    const settings = config.source.backfill as BackfillConfig;
    const figures: BackfillFigures = {
      until: formatTime(settings.until),
      saved: false,
      leftOut: { files: 0, topic: 0 },
      undated: { files: 0, topic: 0 },
      gaps: [],
    };
    let source: BackfillSource | undefined;
    try {
      const decoders = await loadDecoders(input, log);
      const eventTimes = new EventTimes(settings.time, input, decoders);
      const kafka = config.source.kafka as KafkaConfig;
      source = new BackfillSource(topic, {
        config,
        settings,
        kafka,
        input,
        decoders,
        eventTimes,
        figures,
        isDryRun,
        log,
      });
      source.needsStoredLayout = await source.probe.hasRecords();
      return source;
    } catch (error) {
      await (source ?? topic).close();
      throw error;
    }
  }

  start(): void {
    this.topic.start();
  }

  /** A new model is inferred from the files, which it learns first. An existing one needs the topic's layout. */
  async *samples(spec: ModelSpec | undefined, signal: AbortSignal): AsyncIterable<Sample> {
    signal.addEventListener('abort', this.context.decoders.cancel);
    const sample = spec && this.needsStoredLayout ? undefined : await this.sampleOfFiles(spec, signal);
    if (!sample) return yield* this.topic.samples(spec, signal);
    const layout = await this.probe.layout(signal);
    const lacks = await this.probe.lacking(sample.folderColumns ?? [], layout, signal);
    yield { ...sample, feed: { layout, lacks } };
  }

  /** The topic can stand in for files that are gone. If they are still needed, `read` reports that. */
  private async sampleOfFiles(spec: ModelSpec | undefined, signal: AbortSignal): Promise<Sample | undefined> {
    try {
      return (await this.openFiles(signal))?.sample;
    } catch (error) {
      if (error instanceof FreshetError && (spec || this.needsStoredLayout)) return undefined;
      throw error;
    }
  }

  private async openFiles(signal: AbortSignal): Promise<BackfillFiles | undefined> {
    this.files ??= await BackfillFiles.open(this.context, signal);
    return this.files;
  }

  async *read(reading: ReadOptions): AsyncIterable<Piece> {
    const { signal } = reading;
    const { settings, decoders } = this.context;
    signal.addEventListener('abort', decoders.cancel);
    if (this.context.isDryRun) return yield* this.readBoth(reading);
    const stored = (await reading.stored?.()) ?? [];
    // The marker fixes `until`, so a backfill that cannot work is refused before the marker is stored.
    if (!hasBegun(stored, settings)) await this.checkStart(stored, reading);
    while (!signal.aborted) {
      const [marker] = await reading.resume([markerOf(settings)]);
      if (offsetOf(marker) >= MARKER_END) return yield* this.readTopic(reading);
      await this.checkStart(stored, reading);
      yield* this.readFilesOrWait(reading);
    }
  }

  private async *readBoth(reading: ReadOptions): AsyncIterable<Piece> {
    const files = await this.openFiles(reading.signal);
    for await (const piece of files?.read(reading) ?? [])
      yield await this.filter.ofFiles(piece, await this.context.eventTimes.read(piece), reading);
    yield* this.readTopic(reading);
  }

  /** Finds the faults that need no reading of the files, so that they do not show only after hours. */
  private async checkStart(stored: Partition[], { spec, signal }: ReadOptions): Promise<void> {
    if (this.hasCheckedStart) return;
    await this.openFiles(signal);
    const { heads } = await this.handover.inspectTopic(stored, spec.feed, signal);
    if (signal.aborted) return;
    const gap = retentionGap(heads, this.context.settings.until);
    if (gap) this.handover.report(gap);
    this.hasCheckedStart = true;
  }

  private async *readFilesOrWait(reading: ReadOptions): AsyncIterable<Piece> {
    const { context, files, filter, handover } = this;
    const assignment = await this.topic.assignment(reading.signal);
    if (!assignment || !files) return;
    const [firstTopic] = context.kafka.topic.toSorted();
    const isReader = assignment.partitions[firstTopic]?.includes(0);
    const [ending, unlink] = linkedAbort(reading.signal, assignment.revoked);
    const { signal } = ending;
    enterPhase(context, isReader ? 'files' : 'waiting');
    try {
      if (isReader) yield* new FilesPhase(files, { ...reading, signal }, { ...context, filter, handover }).pieces();
      else await unlessAborted(this.markerApplied.changed(), signal);
    } finally {
      unlink();
    }
    if (signal.aborted && !reading.signal.aborted) throw interruption('the consumer group is rebalancing');
  }

  private async *readTopic(reading: ReadOptions): AsyncIterable<Piece> {
    const { eventTimes } = this.context;
    enterPhase(this.context, 'topic');
    const feed = reading.spec.feed ?? (await this.probe.awaitLayout(reading.signal));
    if (!feed) return;
    for await (const piece of this.topic.read(this.filter.following({ ...reading, spec: { ...reading.spec, feed } })))
      yield this.filter.ofTopic(piece, await eventTimes.read(piece), reading);
  }

  readBackfill(signal: AbortSignal): Iterable<AsyncIterable<Piece>> {
    return this.files?.readEach(signal) ?? [];
  }

  followed(): string[] {
    return [MARKER, ...this.topic.followed()];
  }

  acknowledge(watermarks: Map<string, Watermarks>, isLast: boolean, examples?: number): Promise<void> {
    const { figures, log } = this.context;
    const { applied = 0, safe = 0 } = watermarks.get(MARKER) ?? {};
    if (applied >= MARKER_END) this.markerApplied.notify();
    const isSaved = safe >= MARKER_END;
    if (isSaved && !figures.saved && this.hasCheckedStart)
      log.info('Backfill: the state holds all of it, and needs the files again only if it is lost or rolled back');
    figures.saved = isSaved;
    return this.topic.acknowledge(watermarks, isLast, examples);
  }

  /** A rebuild must also learn the files again, even if the topic is empty. */
  async earlierProgress(signal: AbortSignal): Promise<EarlierProgress | undefined> {
    const earlier = await this.topic.earlierProgress(signal);
    return earlier && { ...earlier, ends: [...earlier.ends, { partition: MARKER, offset: MARKER_END }] };
  }

  /** A seek moves only the topic. */
  locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    return this.topic.locate(to);
  }

  locateAmong(stored: Partition[]): Promise<Partition[]> {
    this.checkedState = stored;
    return this.topic.locate('start');
  }

  problems(): Problem[] {
    return [...this.topic.problems(), ...phaseProblems(this.context.figures)];
  }

  get skipped(): number {
    return this.topic.skipped;
  }

  lag(): ReturnType<KafkaSource['lag']> {
    return this.context.figures.phase === 'topic' ? this.topic.lag() : [];
  }

  partitionsWithBacklog(): string[] {
    return this.context.figures.phase === 'topic' ? this.topic.partitionsWithBacklog() : [];
  }

  backlog(): number {
    return this.topic.backlog();
  }

  timeAt(partition: string, offset: number): number | undefined {
    return this.topic.timeAt(partition, offset);
  }

  async close(): Promise<void> {
    this.context.decoders.stop();
    await Promise.all([this.topic.close(), this.probe.close(), this.files?.set.close()]);
  }
}
