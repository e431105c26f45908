import { FreshetError, quote, usageError } from '../../base/errors.js';
import { linkedAbort } from '../../base/waiting.js';
import { type TopicPartition, toPartition } from '../../kafka/consumer/brokers.js';
import type { Partition } from '../../parameter-server/rpc/generated/shard.js';
import type { Layout, ModelSpec } from '../../records/spec.js';
import { overriding } from '../../records/stream/overriding.js';
import type { Piece, ReadOptions, Source, Watermarks } from '../../records/stream/source.js';
import { CommitStore } from './commit-store.js';
import { asOutcomePartition, MIN_ROWS_TO_CHECK, type TopicJoinContext } from './context.js';
import { delaysOf, isEarlyName } from './early/delays.js';
import { earlyContextOf } from './early/early-context.js';
import { asEarlyPartition } from './early/early-releases.js';
import { type JoinFigures, noCounts } from './figures.js';
import type { JoinedSource } from './joined-source.js';
import { RecentLabels } from './recent-labels.js';
import { describeSample, type JoinReport } from './report.js';
import { labelledSamples, type OutcomeRows, outcomeRowsOf } from './samples.js';
import type { Side } from './settings.js';
import { TopicJoinSession } from './topic-join-session.js';

/** This many offsets at the end of each partition are sampled before a run, and by `freshet check`. */
const SAMPLE_OFFSETS = 1000;

type TopicJoinOptions = Omit<TopicJoinContext, 'counts' | 'recentLabels' | 'settled' | 'early'>;

/**
 * Labels examples on a topic by outcomes on another, or on the same one. Only the examples are read in the consumer
 * group. Every trainer reads all the outcomes, so it does not matter how either side is partitioned.
 */
export class TopicJoin {
  private readonly context: TopicJoinContext;
  private session: TopicJoinSession | undefined;
  private isInspected = false;
  private isLearning = false;

  constructor(options: TopicJoinOptions) {
    const delays = delaysOf(options.settings);
    const early = delays && earlyContextOf(delays);
    this.context = { ...options, early, counts: noCounts(), recentLabels: new RecentLabels(), settled: new Map() };
    options.topics.outcomes.watch();
  }

  asSource(): JoinedSource {
    const { examples, topics } = this.context;
    return overriding(examples, {
      holdsRecordsBack: true,
      problems: () => [examples, topics.outcomes, this.session].flatMap((one) => one?.problems?.() ?? []),
      start: () => this.start(),
      samples: (spec: ModelSpec | undefined, signal: AbortSignal) => this.samples(spec, signal),
      read: (reading: ReadOptions) => this.read(reading),
      locate: (to: Parameters<Source['locate']>[0]) => this.locate(to),
      partitionsWithBacklog: () => this.session?.partitionsWithBacklog() ?? [],
      followed: () => [...(examples.followed?.() ?? []), ...(this.session?.early?.followed() ?? [])],
      acknowledge: (watermarks: Map<string, Watermarks>, isLast: boolean, count?: number) =>
        this.acknowledge(watermarks, isLast, count),
      skip: () => this.skip(),
      // Examples that are waiting for their window to close do not count as backlog.
      backlog: () => (this.session?.isCommitting ? (examples.backlog?.() ?? 0) : 0),
      timeAt: (partition: string) => this.session?.timeOf(partition),
      joinFigures: () => this.figures(),
      inspectJoin: (signal: AbortSignal, layout: Layout | undefined) => this.check(signal, layout),
      close: () => this.close(),
    });
  }

  private start(): void {
    this.isLearning = true;
    this.context.examples.start?.();
  }

  private samples(spec: ModelSpec | undefined, signal: AbortSignal): ReturnType<Source['samples']> {
    const { context } = this;
    const readOutcomes = (hasValues: () => boolean): AsyncIterable<OutcomeRows> =>
      this.firstOutcomes(hasValues, signal);
    return labelledSamples(context.examples.samples(spec, signal), context, spec ? undefined : readOutcomes);
  }

  /** Reads the outcomes that exist. A run that will learn waits on, until one has a value. */
  private async *firstOutcomes(hasValues: () => boolean, signal: AbortSignal): AsyncIterable<OutcomeRows> {
    const { backfill, topics, outcomeLayout, keyReaders, settings, log } = this.context;
    // If the files are gone but still needed, reading reports that.
    const files = await backfill?.openOutcomeFiles?.(signal).catch(() => undefined);
    try {
      if (files) yield* outcomeRowsOf(files.set.readAll(signal), files.keyReader);
    } finally {
      await files?.set.close();
    }
    if (hasValues()) return;
    let hasWarned = false;
    for await (const { rows, isCaughtUp } of topics.outcomes.readAll(outcomeLayout, signal)) {
      if (rows) yield { rows, keyReader: keyReaders.outcomes };
      if (!isCaughtUp) continue;
      if (hasValues() || !this.isLearning) return;
      if (!hasWarned)
        log.info(`Waiting for an outcome with a value in ${quote(settings.value ?? '')}, to scale the model`);
      hasWarned = true;
    }
  }

  private async *read(reading: ReadOptions): AsyncIterable<Piece> {
    const { signal, spec } = reading;
    if (!this.isInspected) {
      const report = await this.inspect(spec.feed, signal);
      const refusal = this.context.inputCheck.problem(MIN_ROWS_TO_CHECK);
      if (refusal) throw usageError(refusal);
      for (const line of report.warnings.concat(report.problems)) this.context.log.warn(line);
      this.isInspected = true;
    }
    this.context.settled.clear();
    this.session = new TopicJoinSession(this.context, reading, new CommitStore(reading.shards));
    try {
      yield* this.session.pieces();
    } finally {
      this.session = undefined;
    }
  }

  private async check(signal: AbortSignal, layout: Layout | undefined): Promise<JoinReport> {
    const report = await this.inspect(layout, signal);
    await this.inspectBackfill(report, signal);
    const inputProblem = this.context.inputCheck.problem();
    if (inputProblem) report.problems.push(inputProblem);
    return report;
  }

  /** The files of a finished backfill may be gone, so their absence is only a warning. */
  private async inspectBackfill(report: JoinReport, signal: AbortSignal): Promise<void> {
    try {
      const files = await this.context.backfill?.openOutcomeFiles?.(signal);
      for await (const piece of files?.set.readAll(signal) ?? []) {
        if (!files || piece.spans.count === 0) continue;
        await files.keyReader.read(piece, 1);
        describeSample('outcomes of the backfill', files.keyReader, piece.spans.count, report);
        break;
      }
      await files?.set.close();
    } catch (error) {
      if (!(error instanceof FreshetError)) throw error;
      report.warnings.push(error.message);
    }
  }

  /** Reads the latest records of both topics. */
  private async inspect(exampleLayout: Layout | undefined, signal: AbortSignal): Promise<JoinReport> {
    const { topics, outcomeLayout } = this.context;
    const report: JoinReport = { lines: [], warnings: [], problems: [] };
    for (const [side, layout] of [
      ['examples', exampleLayout],
      ['outcomes', outcomeLayout],
    ] as const) {
      const partitions = await topics[side].describe(signal);
      if (!partitions) return report;
      const isSeen = layout && (await this.sample(side, partitions, layout, { report, signal }));
      if (!isSeen) report.lines.push(`  ${side}: ${topics[side].name} has no records yet`);
    }
    return report;
  }

  /** Samples one fetch of each partition that has records. Returns whether it found any row. */
  private async sample(
    side: Side,
    partitions: TopicPartition[],
    layout: Layout,
    { report, signal }: { report: JoinReport; signal: AbortSignal },
  ): Promise<boolean> {
    const keyReader = this.context.keyReaders[side];
    const cursors = partitions
      .filter(({ low, high }) => high > low)
      .map((one) => ({ ...one, offset: Math.max(one.low, one.high - SAMPLE_OFFSETS) }));
    if (cursors.length === 0) return false;
    const pending = new Set(cursors.map(({ partition }) => partition));
    const [stopping, unlink] = linkedAbort(signal);
    let isSeen = false;
    try {
      for await (const { cursor, chunks } of this.context.topics[side].read(cursors, layout, stopping.signal)) {
        for (const chunk of chunks) {
          if ('damage' in chunk || chunk.spans.count === 0) continue;
          await keyReader.read(chunk, 1);
          this.context.inputCheck.note(side, keyReader, chunk);
          if (!isSeen) describeSample(side, keyReader, chunk.spans.count, report);
          isSeen = true;
        }
        pending.delete(cursor.partition);
        if (pending.size === 0) break;
      }
    } finally {
      stopping.abort();
      unlink();
    }
    return isSeen;
  }

  private async locate(to: Parameters<Source['locate']>[0]): Promise<Partition[]> {
    const { examples, topics } = this.context;
    const outcomes = (await topics.outcomes.describe()) ?? [];
    const own = await examples.locate(to);
    const early = this.context.early ? own.map(asEarlyPartition) : [];
    return [...own, ...early, ...outcomes.map((one) => asOutcomePartition(toPartition(one, 0)))];
  }

  private async acknowledge(watermarks: Map<string, Watermarks>, isLast: boolean, count?: number): Promise<void> {
    for (const [partition, { safe }] of watermarks) this.context.settled.set(partition, safe);
    this.session?.early?.acknowledge(watermarks);
    const ofTopic = new Map([...watermarks].filter(([name]) => !isEarlyName(name)));
    await this.context.examples.acknowledge?.(ofTopic, isLast, count);
  }

  private skip(): string | undefined {
    const partitions = this.session?.skip() ?? [];
    if (partitions.length === 0) return undefined;
    return `The examples in ${partitions.join(', ')} that were waiting for matching outcomes are rejected, and learning continues after them.`;
  }

  private figures(): JoinFigures {
    return { ...this.context.counts, heldOutcomes: 0, outcomeBytes: 0, ...this.session?.figures() };
  }

  private async close(): Promise<void> {
    const { examples, topics } = this.context;
    await Promise.all([examples, ...Object.values(topics)].map((one) => one.close()));
  }
}
